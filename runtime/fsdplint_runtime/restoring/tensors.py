"""Saved tensors, read into CPU copies that wait to be written to live memory."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.capture.digests import digest
from fsdplint_runtime.capture.shards import LocalShards, Shard
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.storage.header import Stored, in_memory

Undo = ExitStack | None  # takes what would reverse a change, when something after it may still fail


@dataclass(frozen=True)
class Staged:
    parts: list[dict[str, Tensor]]  # the leaves of each

    def write(self, target: LocalShards, undo: Undo = None) -> None:
        """Only once: each copy is given up as it is written, so that keeping the old values takes no more memory."""
        for part, staged in zip(target.parts, self.parts, strict=True):
            for name, live in subclasses.leaves(part.data).items():
                if undo is not None:
                    undo.callback(live.copy_, live.to("cpu", copy=True))
                live.copy_(staged.pop(name))

    def equals(self, other: Staged) -> bool:
        return self is other or self._digests() == other._digests()

    def _digests(self) -> list[int]:
        return [digest(leaf) for part in self.parts for leaf in part.values()]


def stage(saved: Any, target: LocalShards) -> Staged:
    saved = as_stored(saved)
    if not isinstance(saved, Stored):
        raise CheckpointError(f"it is a tensor, but the checkpoint has a {type(saved).__name__}")
    if saved.shape != target.shape:
        raise CheckpointError(f"its shape is {tuple(target.shape)}, but {tuple(saved.shape)} in the checkpoint")
    if not castable(saved.dtype, target.dtype):
        raise CheckpointError(f"its dtype is {target.dtype}, but {saved.dtype} in the checkpoint")
    if all(tensor_info.is_dense(part.data) for part in target.parts):
        return Staged([{"": part.data} for part in saved.read(target.parts)])
    return Staged([_quantized(saved, part) for part in target.parts])


def as_stored(saved: Any) -> Any:
    """A quantized tensor that was saved whole, as its values, for a job that shards it."""
    quantized = isinstance(saved, Tensor) and private.tensors.inner_tensors(saved)
    return in_memory(subclasses.values(saved)) if quantized else saved


def castable(saved: torch.dtype, live: torch.dtype) -> bool:
    """A change of precision is the user's choice. Turning floats into integers is a mistake."""
    return saved == live or (saved.is_floating_point and live.is_floating_point)


@torch.no_grad()
def _quantized(saved: Stored, part: Shard) -> dict[str, Tensor]:
    """This rank's own codes and scales. A part that was cut another way is quantized anew, from the values."""
    own = saved.own.get(part.box, {})
    if _outline(own) == _outline(subclasses.leaves(part.data)):
        return dict(own)
    twin = subclasses.twin(part.data)
    twin.copy_(saved.read([part])[0].data.to(twin.device, twin.dtype))
    return {name: leaf.cpu() for name, leaf in subclasses.leaves(twin).items()}


def _outline(leaves: Mapping[str, Tensor]) -> dict[str, object]:
    return {name: (leaf.shape, leaf.dtype) for name, leaf in leaves.items()}
