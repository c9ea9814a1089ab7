"""Saved tensors, read into CPU copies that wait to be written to live memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage.header import Stored
from fsdplint_runtime.taking.outline import digest
from fsdplint_runtime.taking.spread import Part, Spread


@dataclass(frozen=True)
class Staged:
    parts: list[Part]

    def write(self, target: Spread) -> None:
        for live, staged in zip(target.parts, self.parts, strict=True):
            live.data.copy_(staged.data)

    def equals(self, other: Staged) -> bool:
        return self is other or [digest(part.data) for part in self.parts] == [
            digest(part.data) for part in other.parts
        ]


def stage(saved: Any, target: Spread) -> Staged:
    if not isinstance(saved, Stored):
        raise CheckpointError(f"it is a tensor, but the checkpoint has a {type(saved).__name__}")
    if saved.shape != target.shape:
        raise CheckpointError(f"its shape is {tuple(target.shape)}, but {tuple(saved.shape)} in the checkpoint")
    if not castable(saved.dtype, target.dtype):
        raise CheckpointError(f"its dtype is {target.dtype}, but {saved.dtype} in the checkpoint")
    return Staged(saved.read(target.parts))


def castable(saved: torch.dtype, live: torch.dtype) -> bool:
    """A change of precision is the user's choice. Turning floats into integers is a mistake."""
    return saved == live or (saved.is_floating_point and live.is_floating_point)
