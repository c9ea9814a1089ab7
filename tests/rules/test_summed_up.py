"""Conditions that were too long to keep. Only large programs have them, so the facts are written out here."""

from fsdplint_rules.conditions import Rank, Test, holds, only
from fsdplint_rules.facts import At, Build, Collective, Facts, Optimizer, Scheduler, Step
from fsdplint_rules.judge import judge
from fsdplint_rules.places import Site

SITE = Site("train.py")


def codes(*events):
    return [finding.code for finding in judge(Facts(events)).findings]


def test_a_scheduler_drives_whichever_optimizer_was_chosen():
    chosen = holds(Test())
    summed_up = holds(Test(meaning=chosen))
    adam, sgd = Optimizer(1, site=SITE), Optimizer(2, site=SITE)
    on_adam, on_sgd = Scheduler(3, adam, site=SITE), Scheduler(3, sgd, site=SITE)
    events = [
        Build(At(SITE, order=1), adam),
        Build(At(SITE, ~summed_up, 2), sgd),
        Build(At(SITE, chosen, 3), on_adam),
        Step(At(SITE, ~summed_up, 5), sgd),
        Step(At(SITE, chosen, 6), on_adam),
    ]
    assert codes(*events) == ["FSDP402"]
    assert codes(*events, Build(At(SITE, ~chosen, 4), on_sgd)) == []


def test_a_rank_that_only_seems_to_reach_a_barrier_without_the_others():
    flag, other = holds(Test()), holds(Test())
    first, second = holds(Test(meaning=flag)), holds(Test(meaning=flag))

    def barrier(one, two):
        main = only(Rank.MAIN)
        return Collective(At(SITE, (main & one & ~two) | (~main & two & ~one)), "barrier")

    assert codes(barrier(flag, other)) == ["FSDP201"]
    assert codes(barrier(first, second)) == []
