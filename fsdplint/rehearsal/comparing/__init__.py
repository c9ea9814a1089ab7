"""Compares a resumed run with the unbroken one.

State is judged at the first resumed step, where one loss has not yet spread to the rest. After that only batches and
rates are. Each wrong value is looked up in the whole unbroken run, which shows what the job has in its place.
"""

from __future__ import annotations

from dataclasses import replace

from fsdplint.rehearsal.comparing import batches, generators, remainder, schedules, state
from fsdplint.rehearsal.comparing.pairing import Comparison, Pair
from fsdplint.rehearsal.outcome import KINDS, Fault
from fsdplint.rehearsal.runs import Run

AFRESH = "FSDP309"


def compare(unbroken: Run, resumed: Run, at: int, may_train_longer: bool) -> Comparison:
    """With the resumed run's first step in the place of the unbroken run's step `at`, counted from 0."""
    result = Comparison(at, unbroken.number(at) + 1)
    pairs = [Pair(unbroken, resumed, at, rank, result) for rank in sorted(unbroken.steps.keys() & resumed.steps.keys())]
    for judge in (state.weights, state.optimizers, state.scalers, state.modules, batches.compare):
        for pair in pairs:
            judge(pair)
    if all(map(state.starts_afresh, pairs)):
        message = "the resumed run starts afresh: it loaded nothing"
        result.faults = [
            Fault("weights", AFRESH, tuple(pair.rank for pair in pairs), result.step, message, certain=True)
        ]
        return result
    batches.compare_ends(pairs[0], may_train_longer)
    for judge in (schedules.compare, generators.compare):
        for pair in pairs:
            judge(pair)
    remainder.explain(pairs)
    result.faults = _joined(result.faults)
    return result


def _joined(faults: list[Fault]) -> list[Fault]:
    """What several ranks have in common is one fault."""
    joined: dict[tuple[str, str], Fault] = {}
    for fault in faults:
        first = joined.setdefault((fault.kind, fault.message), fault)
        joined[fault.kind, fault.message] = replace(first, ranks=tuple(sorted({*first.ranks, *fault.ranks})))
    return sorted(joined.values(), key=lambda fault: KINDS.index(fault.kind))
