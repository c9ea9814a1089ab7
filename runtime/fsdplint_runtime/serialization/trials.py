"""What pickle and the restricted loader really do with a value. Lists of types go out of date."""

from __future__ import annotations

import io
import pickle
import types

import torch

from fsdplint_runtime.private import is_a
from fsdplint_runtime.serialization import arrays


def serialized(value: object) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def loads_safely(value: object) -> bool:
    try:
        torch.load(io.BytesIO(serialized(value)), weights_only=True)
    except Exception:
        return False
    return True


def is_allowed(value: object) -> bool:
    """As `loads_safely`, but it pickles nothing that could be large."""
    if arrays.is_array(value):
        return loads_safely(value.flat[:1])  # type: ignore[attr-defined]
    if isinstance(value, set | bytearray | type | torch.layout) or callable(value) or is_a(value, "numpy:generic"):
        return not hasattr(value, "__self__") and loads_safely(value)
    allowed = torch.serialization.get_safe_globals()
    return any(type(value) is (entry[0] if isinstance(entry, tuple) else entry) for entry in allowed)


class _Shallow(pickle.Pickler):
    def persistent_id(self, value: object) -> int | None:
        return 0 if isinstance(value, torch.Tensor) or hasattr(type(value), "__array_interface__") else None


def pickles(value: object) -> bool:
    try:
        _Shallow(types.SimpleNamespace(write=len), protocol=2).dump(value)
    except Exception:
        return False
    return True
