"""What orders the file operations of different ranks."""

from __future__ import annotations

from fsdplint_rules.conditions import Rank
from fsdplint_rules.facts import At, Collective, Facts, Step, TrainerRun
from fsdplint_rules.timeline import together

CHANGES = ("write", "mkdir", "link", "rename", "delete")


def synchronized(facts: Facts, first: At, second: At) -> bool:
    """Whether the ranks may meet between two events. A training step counts, since it averages gradients."""
    return any(
        first.order < event.at.order < second.order and together(event.at.when, first.when, second.when)
        for event in (*facts.of(Collective), *facts.of(Step))
    )


def takes_turns(facts: Facts, at: At) -> bool:
    """Whether an event lies between the two barriers of "rank 0 goes first"."""
    halves = [
        event.at.order
        for event in facts.of(Collective)
        if event.op == "barrier" and event.at.entry == at.entry and event.at.when.by_rank
    ]
    return sum(order < at.order for order in halves) % 2 == 1 and any(order > at.order for order in halves)


def is_before_launch(facts: Facts, at: At) -> bool:
    """Whether a framework has yet to start the other ranks."""
    runs = {run.at.site for run in facts.of(TrainerRun)}
    own = (event for event in facts.of(Collective) if event.at.entry == at.entry)
    first = next((event for event in own if event.op in ("start", "launch") or event.at.site in runs), None)
    return first is not None and first.op != "start" and first.at.order > at.order


def meetings_around(facts: Facts, at: At) -> list[Collective]:
    """Collectives that show that several ranks get to an event.

    Most in a helper do not: such helpers also serve scripts of one process.
    """
    if is_before_launch(facts, at):
        return []
    collectives = [event for event in facts.of(Collective) if event.at.entry == at.entry and event.op != "?"]
    return [
        event
        for event in collectives
        if reaches_all(event.at) and _tells(event, at) and together(event.at.when, at.when)
    ]


def _tells(event: Collective, at: At) -> bool:
    depth = len(set(event.at.chain) - set(at.chain))
    if not at.whole and depth and len(set(at.chain) - set(event.at.chain)) > 1:
        return False  # two helpers of a function that may itself run in one process
    if event.op in ("start", "launch"):
        return at.whole or depth == 0 or event.at.order < at.order
    return event.op == "wrap" or event.model is not None or depth <= (2 if event.op in ("barrier", "evaluate") else 0)


def reaches_all(at: At) -> bool:
    """Whether the other ranks get there whenever rank 0 does. They may also when it has left early."""
    main = at.when.on(Rank.MAIN)
    return main.possible and main.implies(at.when.on(Rank.PEER))
