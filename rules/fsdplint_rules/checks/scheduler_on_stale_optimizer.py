from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import At, Build, Facts, Optimizer, Scheduler, State, Step
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import stored
from fsdplint_rules.timeline import before, built, can_follow, escapes, one_run, same, steps_of, together


def check(facts: Facts) -> Iterator[Hit]:
    stepping = [(step.value, step.at) for step in facts.of(Step) if isinstance(step.value, Optimizer)]
    for step in facts.of(Step):
        if isinstance(step.value, Scheduler):
            yield from _judge(facts, step.value, step.at, stepping)
    for entry in stored(facts, Scheduler):
        # In a live payload no step is in view, and the optimizers beside the scheduler are the ones in use.
        owners = [item.value.owner if isinstance(item.value, State) else item.value for item in entry.save.items]
        beside = [(owner, entry.at) for owner in owners if isinstance(owner, Optimizer)]
        if not facts.of(Build) and not any(same(other, entry.value.optimizer) for other, _ in beside):
            yield from (replace(hit, path=entry.item.path) for hit in _judge(facts, entry.value, entry.at, beside))


def _judge(facts: Facts, scheduler: Scheduler, at: At, in_use: list[tuple[Optimizer, At]]) -> Iterator[Hit]:
    driven = scheduler.optimizer
    if driven is None or escapes(facts, driven):
        return
    # The scheduler was built on whichever of several optimizers the run chose, and that one is stepped.
    builds = (build.value for build in facts.of(Build))
    choices = [driven, *(each.optimizer for each in builds if isinstance(each, Scheduler) and each.id == scheduler.id)]
    for rival, used in in_use:
        of_other_model = rival.model and driven.model and not same(rival.model, driven.model)
        if of_other_model or any(same(rival, choice) for choice in choices):
            continue
        first, replaced = built(facts, driven, at), built(facts, rival, used)
        if first and replaced and not (before(first, replaced) and can_follow(replaced, at)):
            continue
        alive = [step.at for step in steps_of(facts, driven) if not replaced or can_follow(replaced, step.at)]
        one_module = rival.model and driven.model and rival.model.site == driven.model.site
        if not one_module and any(together(step.when, used.when) for step in alive):
            continue  # both step, so they most likely hold different parameters
        runs = one_run(at.when, used.when) & ~any_of(step.when.on_some_rank for step in alive)
        if used.entry == at.entry and runs.possible:
            notes = ((rival.site, "this optimizer takes its place"), (at.site, "the scheduler is used here"))
            cause = ("scheduler", scheduler.site or scheduler.id)
            yield Hit("stale", replace(at, chain=()), site=scheduler.site, notes=notes, cause=cause)
