"""What pickle and the restricted loader really do with a value. Lists of types go out of date."""

from __future__ import annotations

import io
import pickle
import types

import torch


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


class _Shallow(pickle.Pickler):
    def persistent_id(self, value: object) -> int | None:
        return 0 if isinstance(value, torch.Tensor) or hasattr(type(value), "__array_interface__") else None


def pickles(value: object) -> bool:
    try:
        _Shallow(types.SimpleNamespace(write=len), protocol=2).dump(value)
    except Exception:
        return False
    return True
