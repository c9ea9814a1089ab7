"""Schedulers, and the rates that each update uses."""

from __future__ import annotations

import math
from collections.abc import Iterator

from fsdplint.rehearsal.comparing.pairing import Pair, differing, shown
from fsdplint_rules.rehearsal import Step

RESTARTS = "FSDP303"
_NAMES = {"lr": "the learning rate", "betas": "the first beta", "weight_decay": "the weight decay"}


def compare(pair: Pair) -> None:
    if not pair.steps:
        return
    schedulers = list(pair.parts("scheduler"))
    for name in [f"`{want.name}`" for want, _ in schedulers] + ["the rates of each step"]:
        pair.compared("schedule", name)
    wrong = next(((offset, each) for offset, steps in enumerate(pair.steps) for each in _wrong_rates(*steps)), None)
    effect = f"at step {pair.number(wrong[0])} {wrong[1]}" if wrong else ""
    behind = [
        (want, got, keys) for want, got in schedulers if (keys := differing(want, got)) and pair.lasts(want, keys)
    ]
    # A scheduler that is built for the remaining steps counts otherwise, and gives the same rates.
    if behind and (wrong or len({rate(want) for want, _ in pair.steps}) == 1):
        want, got, keys = behind[0]
        key = "last_epoch" if "last_epoch" in keys else keys[0]
        counts = f"its `{key}` is {shown(got.values[key])}, not {shown(want.values[key])}"
        state = pair.describe(pair.origin(want, got, keys))
        if key == "last_epoch" and isinstance(count := got.values[key], float) and count + 1 == want.values[key]:
            state = "is one step behind, as when it is not restored, or is stepped after the save"
        message = f"`{want.name}` {state}: {counts}"
        pair.result.faults.append(
            pair.fault("schedule", RESTARTS, message + (effect and f", so {effect}"), certain=True)
        )
    elif wrong and not _follows(pair, wrong[0], bool(schedulers)):
        pair.result.faults.append(pair.fault("schedule", RESTARTS, effect, wrong[0]))


def rate(step: Step) -> float | None:
    return next((group.get("lr") for update in step.updates for group in update.rates), None)


def _follows(pair: Pair, offset: int, has_scheduler: bool) -> bool:
    """Whether wrong rates come from a fault that is already named."""
    if has_scheduler and pair.result.has("optimizer"):  # the optimizer's state holds the current rates
        return True
    if has_scheduler and offset and pair.result.has("data", "scaler"):  # it is stepped at other moments
        return True
    if pair.replayed is None or pair.wrong_batches is None or has_scheduler:
        return False
    # The rate and the batch are both taken from one wrong count of steps.
    repeated = pair.unbroken.steps[pair.rank][pair.replayed :]
    resumed = [got for _, got in pair.steps[pair.wrong_batches :]]
    return not any(any(_wrong_rates(*steps)) for steps in zip(repeated, resumed, strict=False))


def _wrong_rates(want: Step, got: Step) -> Iterator[str]:
    for wanted, update in zip(want.updates, got.updates, strict=False):
        for group, other in zip(wanted.rates, update.rates, strict=False):
            for key in sorted(group.keys() & other.keys(), key=lambda key: key != "lr"):
                # A schedule's closed form and its recursive one round differently.
                if not math.isclose(group[key], other[key], rel_tol=1e-9):
                    digits = next(n for n in range(4, 18) if f"{other[key]:.{n}g}" != f"{group[key]:.{n}g}")
                    yield f"{_NAMES.get(key, f'the {key}')} is {other[key]:.{digits}g}, not {group[key]:.{digits}g}"
