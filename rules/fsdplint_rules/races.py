"""What orders the file operations of different ranks."""

from __future__ import annotations

from fsdplint_rules import heuristics
from fsdplint_rules.conditions import Rank
from fsdplint_rules.facts import At, Collective, Facts, How, Step, TrainerRun, Use
from fsdplint_rules.timeline import together

CHANGES = ("write", "mkdir", "link", "rename", "delete")


def synchronized(facts: Facts, first: At, second: At) -> bool:
    """Whether the ranks may meet between two events. A training step counts, since it averages gradients."""
    return any(_is_between(first, event.at, second) for event in (*facts.of(Collective), *facts.of(Step)))


def holds_back(facts: Facts, first: At, second: At) -> bool:
    """As `synchronized`, but by something that stops the host too. NCCL's reductions only queue work on the device."""
    events = [event for event in facts.events if _is_between(first, event.at, second)]
    if any(isinstance(event, Collective) and event.blocks_host for event in events):
        return True
    forward = any(isinstance(event, Use) and event.how is How.FORWARD for event in events)
    rounds = (event for event in events if isinstance(event, Collective | Step))
    return heuristics.TRAINING_WAITS(any(event.at.loops or (forward and isinstance(event, Step)) for event in rounds))


def _is_between(first: At, at: At, second: At) -> bool:
    return first.order < at.order < second.order and together(at.when, first.when, second.when)


def takes_turns(facts: Facts, at: At) -> bool:
    """Whether an event lies between a barrier at which the others wait, and the one with which rank 0 releases them."""
    halves = [
        event.at
        for event in facts.of(Collective)
        if event.op == "barrier" and event.at.entry == at.entry and event.at.when.by_rank
    ]
    waiting = [half.when for half in halves if half.order < at.order][-1:]
    releasing = [half.when for half in halves if half.order > at.order][:1]
    return any(
        Rank.PEER in wait.ranks and Rank.MAIN in release.ranks and not wait.meets(release)
        for wait in waiting
        for release in releasing
    )


def is_before_launch(facts: Facts, at: At) -> bool:
    """Whether a framework has yet to start the other ranks."""
    runs = {run.at.site for run in facts.of(TrainerRun)}
    own = (event for event in facts.of(Collective) if event.at.entry == at.entry)
    first = next((event for event in own if event.op in ("start", "launch") or event.at.site in runs), None)
    return first is not None and first.op != "start" and first.at.order > at.order


def is_controller(facts: Facts, at: At) -> bool:
    """Whether a remote process joins no group, and has collectives by a guess: it calls its workers through proxies."""
    if at.entry >= 0 or not at.whole:
        return False
    own = [event for event in facts.of(Collective) if event.at.entry == at.entry and event.op != "?"]
    return any(event.at.assumptions for event in own) and not any(event.op in ("start", "launch") for event in own)


def meetings_around(facts: Facts, at: At) -> list[Collective]:
    """Collectives that show that several ranks get to an event."""
    if is_before_launch(facts, at) or is_controller(facts, at):
        return []
    collectives = [event for event in facts.of(Collective) if event.at.entry == at.entry and event.op != "?"]
    return [
        event
        for event in collectives
        if reaches_all(event.at) and _tells(event, at) and together(event.at.when, at.when)
    ]


def _tells(event: Collective, at: At) -> bool:
    depth = len(set(event.at.chain) - set(at.chain))
    if event.op in ("start", "launch"):
        return not heuristics.LATE_START_IS_APART(not at.whole and depth and event.at.order > at.order)
    # A whole program that is never seen to wrap its model may gather it in one process.
    if event.op == "wrap" or (event.model is not None and (event.model.wrapper is not None or not at.whole)):
        return True
    return not heuristics.HELPER_SERVES_ONE_PROCESS(depth > (2 if event.op in ("barrier", "evaluate") else 0))


def reaches_all(at: At) -> bool:
    """Whether the other ranks get there whenever rank 0 does. They may also when it has left early."""
    main = at.when.on(Rank.MAIN)
    return main.possible and main.implies(at.when.on(Rank.PEER))
