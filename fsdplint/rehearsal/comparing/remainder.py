"""Explains a difference in the training for which no fault is named yet."""

from __future__ import annotations

import math

from fsdplint.rehearsal.comparing import generators, state
from fsdplint.rehearsal.comparing.pairing import Pair, differing


def explain(pairs: list[Pair]) -> None:
    """One rank's cause reaches the gradients of all, so the ranks are taken together."""
    result = pairs[0].result
    offset = min((each for pair in pairs if (each := _first_difference(pair)) is not None), default=None)
    # Neither the optimizer nor the schedule has had an effect on the first step's gradients.
    explaining = [f for f in result.faults if offset or f.kind not in ("optimizer", "schedule")]
    other_inputs = [pair for pair in pairs if pair.other_inputs == 0]
    # Ranks that differ in their statistics or their averages go on to differ.
    if offset is None and not result.suspects and not result.has("module"):
        result.faults += filter(None, (state.drifting(pair, len(pair.steps) - 1) for pair in pairs if pair.steps))
    if offset is None:
        idle = [each for pair in pairs for each in generators.faults(pair, generators.lost(pair, "elsewhere"))]
        told = [each.message.removesuffix(generators.DRAWN) for each in (*result.suspects[:1], *idle[:1])]
        result.notes += [f"With no effect on the steps compared, {message}." for message in told]
    elif not any(fault.step <= pairs[0].number(offset) for fault in explaining):
        _blame(pairs, offset)
    elif not result.has("rng"):  # noise in the inputs is apart from the weights, and from another rank's batch
        result.faults += [
            f for pair in other_inputs for f in generators.faults(pair, generators.lost(pair, "elsewhere"))
        ]


def _first_difference(pair: Pair) -> int | None:
    for offset, (want, got) in enumerate(pair.steps):
        moved = any(differing(a, state.renamed(a, b)) for a, b in pair.parts("weights", offset))
        if moved or want.gradients != got.gradients or offset == pair.other_inputs:
            return offset
    return None


def _blame(pairs: list[Pair], offset: int) -> None:
    result, step = pairs[0].result, pairs[0].number(offset)
    steps = [pair.steps[offset] for pair in pairs if offset < len(pair.steps)]
    if offset and any(differing(a, state.renamed(a, b)) for pair in pairs for a, b in pair.parts("weights", offset)):
        message = f"step {step - 1} has the right gradients and rates, but leaves other weights. The optimizer, or code"
        message += " that runs between steps, keeps state that is not restored"
        result.faults += [pair.fault("optimizer", state.NOT_RESTORED, message, offset - 1) for pair in pairs]
        return
    # DDP sums in another order in its first step than in later ones, which shows on more than two ranks.
    if all(a.loss == b.loss and math.isclose(a.magnitude, b.magnitude, rel_tol=1e-6) for a, b in steps):
        result.notes.append(f"From step {step} on the gradients differ in rounding, so the weights were not compared.")
        return
    drawn = [
        fault
        for pair in pairs
        for stretch in ("forward", "elsewhere")
        for fault in generators.faults(pair, generators.lost(pair, stretch, offset), offset)
    ]
    if drawn or result.suspects:
        result.faults += drawn or result.suspects
        return
    for pair in pairs:
        what = "inputs from the right batch" if pair.other_inputs == offset else "gradients"
        if flags := state.attributes(pair):
            message = f"step {step} gives other {what}, and {', and '.join(flags[:2])}"
            result.faults.append(pair.fault("module", state.NOT_RESTORED, message, offset))
        else:
            message = f"all recorded state is restored, yet step {step} gives other {what}. Look for a counter, a cache"
            message += " or a running value in the job's own variables"
            kind = "data" if pair.other_inputs == offset else "weights"
            result.faults.append(pair.fault(kind, state.NOT_RESTORED, message, offset))
