"""How two events of one program relate."""

from __future__ import annotations

from fsdplint_rules.conditions import ALWAYS, Condition, spelled_out
from fsdplint_rules.facts import At, Build, Facts, How, Optimizer, Scheduler, Step, Thing, Use
from fsdplint_rules.places import Site


def one_run(*conditions: Condition) -> Condition:
    """The runs in which each of these holds, on whichever rank."""
    runs = ALWAYS
    for condition in conditions:
        runs &= condition.on_some_rank
    return runs


def together(*conditions: Condition) -> bool:
    return one_run(*conditions).possible


def surely_together(*conditions: Condition) -> bool:
    """As `together`, but it looks into the conditions that were summed up. One that is too long for that is a no."""
    runs = spelled_out(one_run(*conditions))
    return runs.possible and not any(test.rough for test in runs.tests)


def before(first: At, second: At) -> bool:
    """Whether some run does `first` and then `second`, within one pass of their loops."""
    return first.entry == second.entry and first.order < second.order and together(first.when, second.when)


def can_follow(first: At, second: At) -> bool:
    """As `before`, or in a later pass of a loop that holds both."""
    return before(first, second) or (shares_loop(first, second) and together(first.when, second.when))


def shares_loop(first: At, second: At) -> bool:
    return first.entry == second.entry and not set(first.loops).isdisjoint(second.loops)


def where_they_part(first: At, second: At) -> tuple[Site | None, Site | None]:
    """The two calls, in one function, through which the events are reached."""
    for one, other in zip((*first.chain, first.site), (*second.chain, second.site), strict=False):
        if one != other:
            return one, other
    return None, None


def built(facts: Facts, value: Optimizer | Scheduler, used: At) -> At | None:
    """Where an object was built, in a run that reaches `used`."""
    builds = (build.at for build in facts.of(Build) if same(build.value, value))
    return next((at for at in builds if together(at.when, used.when)), None)


def steps_of(facts: Facts, value: Optimizer | Scheduler) -> list[Step]:
    return [step for step in facts.of(Step) if same(step.value, value)]


def training_steps(facts: Facts, model_id: int) -> list[Step]:
    """The optimizer steps that change a model."""
    return [
        step
        for step in facts.of(Step)
        if isinstance(step.value, Optimizer) and step.value.model is not None and step.value.model.id == model_id
    ]


def escapes(facts: Facts, value: Thing) -> bool:
    """Whether code that the analysis does not follow gets hold of it."""
    return any(use.how is How.ESCAPE and same(use.value, value) for use in facts.of(Use))


def same(first: object, second: object) -> bool:
    """Whether two facts are about one object, perhaps at different moments."""
    identity = getattr(first, "id", None)
    return identity is not None and type(first) is type(second) and identity == getattr(second, "id", None)
