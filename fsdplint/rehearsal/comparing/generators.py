"""Random generators. One that is not restored is a fault only if the training draws from it."""

from __future__ import annotations

from fsdplint.rehearsal.comparing.pairing import Pair, differing
from fsdplint.rehearsal.outcome import Fault
from fsdplint_rules.rehearsal import GPU

INEXACT, SAVED_ONCE = "FSDP314", "FSDP110"
DRAWN = ", and the training draws from it"


def compare(pair: Pair) -> None:
    for name in sorted(_drawn(pair, "forward") | _drawn(pair, "elsewhere") | _drawn(pair, "loader")):
        if pair.steps:
            pair.compared("rng", name)
    if not pair.steps or pair.steps[0][0].gradients == pair.steps[0][1].gradients:
        return
    names = lost(pair, "forward")
    # Where a loader gives the batches, a draw on the GPU is noise. Elsewhere it may be what picks the batches.
    if pair.steps[0][0].batch and GPU in lost(pair, "elsewhere") and pair.wrong_batches == 0:
        names.append(GPU)
    pair.result.faults += faults(pair, list(dict.fromkeys(names)))


def lost(pair: Pair, stretch: str, offset: int = 0) -> list[str]:
    """Those that differ before and after a step, and are drawn from in that stretch of the job."""
    if offset >= len(pair.steps):
        return []
    want, got = pair.steps[offset]
    return [
        wanted.name
        for wanted, has in pair.parts("generator", offset)
        if differing(wanted, has)
        and wanted.name in _drawn(pair, stretch)
        and want.generators.get(wanted.name, "") != got.generators.get(wanted.name)
    ]


def faults(pair: Pair, names: list[str], offset: int = 0) -> list[Fault]:
    found = []
    for want, got in pair.parts("generator", offset):
        origin = pair.origin(want, got, ["state"], offset) if want.name in names else None
        # A job that seeds each step from its number has the generator of the step that it repeats.
        if want.name in names and not (origin and origin[1] and origin == (pair.rank, pair.replayed)):
            code = SAVED_ONCE if origin and origin[0] != pair.rank and origin[1] else INEXACT
            message = f"{want.name} {pair.describe(origin)}{DRAWN}"
            found.append(pair.fault("rng", code, message, offset))
    return found


def hint(pair: Pair) -> str:
    """For wrong batches, which any of these may have picked."""
    offset = pair.wrong_batches or 0
    names = [name for stretch in ("elsewhere", "loader") for name in lost(pair, stretch, offset)]
    names = [name for name in dict.fromkeys(names) if name not in lost(pair, "forward")][:3]
    return f"; {' and '.join(names)} {'are' if len(names) > 1 else 'is'} in another state" if names else ""


def _drawn(pair: Pair, stretch: str) -> set[str]:
    """Where the job's own generator objects are drawn from is not known."""
    steps = pair.unbroken.steps[pair.rank]
    names = {name for step in steps[1:] for name, stretches in step.draws.items() if stretch in stretches}
    own = [part for part in steps[-1].parts if part.role == "generator" and part.kind and stretch == "elsewhere"]
    return names | {part.name for part in own if pair.changes(part, ["state"])}
