"""What follows for collectives when some ranks leave a loop, or raise."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter.state import Guard
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Collective, How, Model, Step, Use, Wrapper

_NO_JOIN = "the loop is not inside DDP's `Join`"


def next_round(run: Trace, start: int, broke: Condition, guards: tuple[Guard, ...]) -> None:
    """Ranks that did not break make the body's first collective again, without those that did."""
    if broke.by_rank:
        events = (event for event in run.since(start) if isinstance(event, Collective) and not event.group)
        if event := next((event for event in events if not event.at.when.by_rank), None) or _backward(run, start):
            with run.under(run.pc, *(guard for guard in guards if guard not in run.guards)):
                at = run.at(event.at.site, event.at.when & ~broke)
            assumptions = (*at.assumptions, *([_NO_JOIN] if event.op == "backward" else []))
            at = replace(at, chain=event.at.chain, guarded=None, assumptions=assumptions)
            run.emit(replace(event, at=at, later_round=True))


def _backward(run: Trace, start: int) -> Collective | None:
    """DDP's gradients are reduced in a loop that calls the wrapper and steps."""
    events = [event for event in run.since(start) if not event.at.when.by_rank]
    if any(isinstance(event, Step) for event in events):
        for use in (event for event in events if isinstance(event, Use) and event.how is How.FORWARD):
            model = use.value
            if isinstance(model, Model) and model.wrapper is Wrapper.DDP and not (model.bypassed or model.child):
                return Collective(use.at, "backward", "the backward pass", model)
    return None


def release(run: Trace) -> None:
    """Mark the collectives on the way to a raise. Paths that raise are not kept apart, so no later call shows it."""
    for index in reversed(range(len(run.events))) if run.pc.by_rank else ():
        event = run.events[index]
        if not event.at.when.implies(run.pc):
            break
        if isinstance(event, Collective):
            run.amend(index, replace(event, before_raise=True))
