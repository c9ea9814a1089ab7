"""The fact for a value that is neither a live object nor a tensor."""

from __future__ import annotations

import torch

from fsdplint_rules.facts import Foreign, Sink
from fsdplint_runtime.plain import arrays, atoms, containers, trials
from fsdplint_runtime.plain.notes import NotPlain, type_name
from fsdplint_runtime.private import is_a


def foreign(value: object, sink: Sink) -> Foreign | None:
    """None if the sink's usual loader gives the value back."""
    fine = _converts(value) if sink is Sink.GUARD else _loads(value)
    if fine:
        return None
    # What a container holds is judged on its own.
    return Foreign(type_name(value), pickles=containers.opened(value) is not None or trials.pickles(value))


def _converts(value: object) -> bool:
    try:
        if arrays.is_array(value):
            arrays.flatten(value.ravel()[:0])  # type: ignore[attr-defined]
        elif containers.opened(value) is None:
            atoms.flatten(value)
    except NotPlain:
        return False
    return True


def _loads(value: object) -> bool:
    if arrays.is_array(value):
        return trials.loads_safely(value.flat[:1])  # type: ignore[attr-defined]
    if isinstance(value, set | bytearray | type | torch.layout) or callable(value) or is_a(value, "numpy:generic"):
        return not hasattr(value, "__self__") and trials.loads_safely(value)
    allowed = torch.serialization.get_safe_globals()
    return any(type(value) is (entry[0] if isinstance(entry, tuple) else entry) for entry in allowed)
