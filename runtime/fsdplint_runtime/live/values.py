"""The fact for a value that is neither a live object nor a tensor."""

from __future__ import annotations

import torch

from fsdplint_rules.facts import Foreign, Sink
from fsdplint_runtime.serialization import arrays, atoms, containers, trials
from fsdplint_runtime.serialization.notes import NotPlain, type_name


def foreign(value: object, sink: Sink) -> Foreign | None:
    """None if the sink's usual loader gives the value back."""
    fine = _converts(value) if sink is Sink.GUARD else trials.is_allowed(value)
    if fine:
        return None
    # What a container holds is judged on its own.
    return Foreign(type_name(value), pickles=containers.opened(value) is not None or trials.pickles(value))


def is_rng_state(value: object) -> bool:
    is_bytes = type(value) is torch.Tensor and value.dtype == torch.uint8
    return is_bytes and value.shape == torch.get_rng_state().shape  # type: ignore[attr-defined]


def _converts(value: object) -> bool:
    try:
        if arrays.is_array(value):
            arrays.flatten(value.ravel()[:0])  # type: ignore[attr-defined]
        elif containers.opened(value) is None:
            atoms.flatten(value)
    except NotPlain:
        return False
    return True
