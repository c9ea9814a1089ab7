"""Carries out rank 0's plan: all ranks gather a few tensors at a time, and rank 0 writes each file when it is full."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import importlib
import json
import math
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime.capture.gathering import gather
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.exporting import folder as names
from fsdplint_runtime.exporting.folder import Folder
from fsdplint_runtime.exporting.plan import Piece, Plan, packed
from fsdplint_runtime.exporting.weights import Weights
from fsdplint_runtime.live import tensor_info

Schedule = list[list[list[str]]]  # for each file and each batch of it, the entries to gather


def safetensors() -> Any:
    try:
        return importlib.import_module("safetensors.torch")
    except ImportError as error:
        raise CheckpointError(f"it needs safetensors; install fsdplint[runtime] ({error})") from error


def write(coordinator: Coordinator, weights: Weights, plan: Plan, folder: Folder, limit: float) -> list[str]:
    """Returns what deserves a warning."""
    writer = _Writer(weights, plan, folder, limit)
    try:
        schedule = coordinator.lead("preparing the folder", writer.begin)
        wanted = {name for file in schedule for batch in file for name in batch}
        coordinator.each("checking the weights", lambda: weights.require_unquantized(wanted))
        for file, batches in enumerate(schedule):
            for batch, entries in enumerate(batches):
                _gather(coordinator, weights, entries, functools.partial(writer.add, file, batch))
            coordinator.lead("writing a file", functools.partial(writer.flush, file))
        return coordinator.lead("putting the export in place", lambda: writer.finish() + weights.remarks(wanted))
    finally:
        if coordinator.leads:
            folder.leave()


def _gather(
    coordinator: Coordinator, weights: Weights, entries: list[str], use: Callable[[dict[str, Tensor]], None]
) -> None:
    _release_freed_memory()
    tensors = {name: weights.tensors[name] for name in entries}
    sharded = list(dict.fromkeys(tensor for tensor in tensors.values() if tensor.sharded))
    batch = dataclasses.replace(weights.snapshot, sharded=sharded)
    whole = gather(coordinator, batch, set(sharded) if coordinator.leads else set())
    coordinator.lead("converting", lambda: use({name: whole(tensor) for name, tensor in tensors.items()}))


def _release_freed_memory() -> None:
    """Glibc keeps the holes that tensors of under 32 MB leave in its heap, and they can add up to a second file."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class _Writer:
    """Rank 0's side."""

    def __init__(self, weights: Weights, plan: Plan, folder: Folder, limit: float) -> None:
        self._weights, self._plan, self._folder = weights, plan, folder
        self._limit = math.inf if plan.adapter else limit  # PEFT reads one file
        self._files: list[list[list[Piece]]] = []
        self._held: dict[str, Tensor] = {}
        self._weight_map: dict[str, str] = {}
        self._total_size = 0

    def begin(self) -> Schedule:
        pieces = self._plan.pieces
        if not pieces:
            raise CheckpointError("the model has no weights to write")
        for dtype, name in {dtype: name for piece in pieces for name, dtype in piece.sources.items()}.items():
            _require_storable(name, dtype)
        self._files = [self._batches(file) for file in packed(pieces, self._written_size, self._limit)]
        self._folder.prepare(self._plan.adapter)
        self._plan.save_configs(str(self._folder.staged))
        return [[[name for piece in batch for name in piece.sources] for batch in file] for file in self._files]

    def add(self, file: int, batch: int, gathered: dict[str, Tensor]) -> None:
        storages = set()
        for piece in self._files[file][batch]:
            cast = {name: _cast(name, gathered[name], dtype) for name, dtype in piece.sources.items()}
            for name, tensor in piece.convert(cast).items():
                # Safetensors takes no view, and no memory under two names.
                if tensor_info.storage_id(tensor) in storages or tensor_info.is_slice(tensor):
                    tensor = tensor.clone(memory_format=torch.contiguous_format)
                self._held[name] = tensor.cpu().contiguous()
                storages.add(tensor_info.storage_id(self._held[name]))

    def flush(self, file: int) -> None:
        name = names.ADAPTER if self._plan.adapter else names.part(file, len(self._files))
        path = self._folder.staged / name
        path.touch()
        mode = path.stat().st_mode  # safetensors writes a temporary file, which only its owner may read
        safetensors().save_file(self._held, path, metadata={"format": "pt"})
        if path.stat().st_mode != mode:
            path.chmod(mode)
        names.sync(path)
        self._weight_map |= dict.fromkeys(self._held, name)
        self._total_size += sum(tensor.nbytes for tensor in self._held.values())
        self._held = {}

    def finish(self) -> list[str]:
        if len(self._files) > 1:
            index = {"metadata": {"total_size": self._total_size}, "weight_map": self._weight_map}
            (self._folder.staged / names.INDEX).write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
        self._folder.commit()
        return self._plan.remarks

    def _batches(self, file: list[Piece]) -> list[list[Piece]]:
        """Each costs the ranks a few meetings, so each is as large as the room that the file has yet to fill allows.
        A tensor may be there twice: as it was gathered, and cast or converted."""
        batches = []
        while file:
            room = sum(map(self._written_size, file))
            batches.append(packed(file, lambda piece: self._gathered_size(piece) + self._written_size(piece), room)[0])
            file = file[len(batches[-1]) :]
        return batches

    def _gathered_size(self, piece: Piece) -> int:
        tensors = (self._weights.tensors[name] for name in piece.sources)
        return sum(tensor.shape.numel() * tensor.dtype.itemsize for tensor in tensors)

    def _written_size(self, piece: Piece) -> int:
        return sum(self._weights.tensors[name].shape.numel() * dtype.itemsize for name, dtype in piece.sources.items())


def _require_storable(name: str, dtype: torch.dtype) -> None:
    try:
        safetensors().save({name: torch.empty(1, dtype=dtype, device="cpu")})
    except ImportError:
        raise
    except Exception as error:
        raise CheckpointError(f"{name} is a tensor of {dtype}, which safetensors cannot hold") from error


def _cast(name: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """A mask may hold infinities of its own, so only new ones count. The extremes are one pass, with no memory."""
    cast = tensor.to(dtype)
    if cast is tensor or not cast.numel() or all(extreme.isfinite() for extreme in cast.aminmax()):
        return cast
    if (lost := tensor[cast.isinf() & tensor.isfinite()]).numel():
        raise CheckpointError(f"{name} holds {lost[0].item():g}, which overflows {dtype}; choose a wider dtype")
    return cast
