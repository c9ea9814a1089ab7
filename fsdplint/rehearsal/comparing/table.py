"""Both runs step by step, around their first difference."""

from __future__ import annotations

from fsdplint.rehearsal.comparing import batches, schedules, state
from fsdplint.rehearsal.comparing.pairing import Comparison, Pair, differing
from fsdplint.rehearsal.outcome import Row, Table
from fsdplint.rehearsal.runs import Run
from fsdplint_rules.rehearsal import Step

_BEFORE, _ROWS = 1, 5


def tabulate(unbroken: Run, resumed: Run, result: Comparison) -> Table | None:
    first = min(result.faults, key=lambda fault: fault.step)
    pair = Pair(unbroken, resumed, result.at, first.ranks[0], result)
    # Of the updates that share a step's number, the first.
    offsets = {pair.number(offset): offset for offset in reversed(range(len(pair.steps)))}
    start = min(first.step, max(offsets, default=0)) - _BEFORE
    shown = [offset for step, offset in sorted(offsets.items()) if step >= start][:_ROWS]
    return Table(pair.rank, tuple(_row(pair, each) for each in shown)) if shown else None


def _row(pair: Pair, offset: int) -> Row:
    want, got = pair.steps[offset]
    given = "same"
    if not batches.is_same(want, got):
        given = "same, other inputs" if want.batch and want.batch == got.batch else "other"
        if found := batches.source(pair, offset):
            given = f"of step {pair.unbroken.number(found[1] + 1)}" + (f", rank {found[0]}" * (found[0] != pair.rank))
    moved = any(differing(a, state.renamed(a, b)) for a, b in pair.parts("weights", offset))
    rates = schedules.rate(want), schedules.rate(got)
    return Row(pair.number(offset), given, "other" if moved else "same", rates, (_loss(want), _loss(got)))


def _loss(step: Step) -> float | None:
    scale = next((part.values["scale"] for part in step.parts if part.role == "scaler" and part.values), None)
    return step.loss / scale if step.loss is not None and isinstance(scale, float) and scale else step.loss
