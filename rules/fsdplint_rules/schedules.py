"""How a scheduler gets back to its place after a resume."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.facts import At, Facts, Load, Optimizer, Restore, Scheduler, Sink
from fsdplint_rules.timeline import same, steps_of, together


def restores(facts: Facts, value: Optimizer | Scheduler) -> Iterator[At]:
    """Where an object gets saved state, by hand or from a loader that is given the object."""
    yield from (restore.at for restore in facts.of(Restore) if same(restore.target, value))
    for load in facts.of(Load):
        if load.sink is not Sink.TORCH and any(same(item.value, value) for item in load.items):
            yield load.at


def may_be_restored(facts: Facts, scheduler: Scheduler, resumed: At) -> bool:
    unknown = [restore.at for restore in facts.of(Restore) if restore.target is None and restore.load is not None]
    return any(together(at.when, resumed.when) for at in (*restores(facts, scheduler), *unknown))


def is_positioned(facts: Facts, scheduler: Scheduler) -> bool:
    """Whether the program tells it the step, or replays the steps in a loop of their own."""
    steps = steps_of(facts, scheduler)
    seen = [scheduler, *(step.value for step in steps)]
    if any(isinstance(value, Scheduler) and value.positioned is not False for value in seen):
        return True
    training = steps_of(facts, scheduler.optimizer) if scheduler.optimizer else []
    loops = {loop for step in training for loop in step.at.loops}
    return any(step.at.loops and step.at.loops[-1] not in loops for step in steps)
