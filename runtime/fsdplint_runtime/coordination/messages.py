"""What ranks send each other, as bytes that `pickle.loads` reads."""

from __future__ import annotations

import io
import pickle
from typing import Any

import torch

from fsdplint_runtime.serialization.trials import serialized


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """A tensor's own pickle does not load if its dtype is newer than torch's storage classes, as float8 is."""
        return (_tensor, (serialized(value),)) if isinstance(value, torch.Tensor) else NotImplemented


def encoded(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def _tensor(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), weights_only=True)
