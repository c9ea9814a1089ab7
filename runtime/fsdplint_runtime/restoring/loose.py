"""Restores tensors and arrays that are in no module and no optimizer."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.capture import shards
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.payload import Role
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.restoring.tensors import Staged, Undo, stage
from fsdplint_runtime.serialization import arrays
from fsdplint_runtime.serialization.notes import Note
from fsdplint_runtime.storage.header import Stored


class LooseTensors:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._writes: dict[object, tuple[LocalShards, Staged]] = {}
        self._arrays: dict[int, tuple[Any, Any]] = {}

    def restore(self, saved: Stored, live: Any, note: Note, in_place: bool) -> Tensor:
        """The live tensor, to be written later, if it can take the saved one; else a new tensor."""
        if in_place and self._can_write(saved, live):
            target = _local_shards(live)
            staged = stage(saved, target)
            if not target.parts or self._writes.setdefault(target.memory, (target, staged))[1].equals(staged):
                return live  # type: ignore[no-any-return]
        like = (
            live
            if tensor_info.is_distributed(live)
            else self._sharded_like(saved, note)
            if note.get("sharded")
            else None
        )
        if like is not None:
            made = _blank(like, saved.dtype)
            stage(saved, _local_shards(made)).write(_local_shards(made))
            return made
        if note.get("replicated") and (other := next(iter(self._dtensors), None)) is not None:
            return type(other).from_local(saved.whole(), other.device_mesh)  # type: ignore[no-any-return]
        made = saved.whole().to(self._device(live, note))
        if note.get("parameter"):
            return nn.Parameter(made, note["requires_grad"])
        return made.requires_grad_() if note.get("requires_grad") else made

    def array(self, saved: Any, live: Any, in_place: bool) -> Any:
        fits = arrays.is_array(live) and (live.shape, live.dtype) == (saved.shape, saved.dtype) and live.flags.writeable
        if in_place and fits and self._arrays.setdefault(id(live), (live, saved))[1].tobytes() == saved.tobytes():
            return live
        return saved

    def apply(self, undo: Undo) -> None:
        for target, staged in self._writes.values():
            staged.write(target, undo)
        for live, saved in self._arrays.values():
            if undo is not None:
                undo.callback(live.__setitem__, ..., live.copy())
            live[...] = saved

    def _can_write(self, saved: Stored, live: Any) -> bool:
        if not isinstance(live, Tensor) or not (tensor_info.is_distributed(live) or tensor_info.is_dense(live)):
            return False
        if isinstance(live, nn.Parameter):  # an optimizer may hold it, so a misfit is an error
            return True
        if (live.size(), live.dtype) != (saved.shape, saved.dtype):
            return False
        if not tensor_info.is_distributed(live) and (live.is_meta or live.is_inference() or 0 in live.stride()):
            return False
        # A "best weights" entry may start as an alias of the model, and have been saved as a copy.
        return self._model_storages.isdisjoint(_storages(live))

    @functools.cached_property
    def _model_storages(self) -> set[int]:
        layouts = [layout for _, layout in self._survey.models]
        tensors = [weight.held for layout in layouts for weight in layout.weights]
        tensors += [buffer for layout in layouts for buffer in layout.root.buffers()]
        tensors = [tensor for tensor in tensors if not nn.parameter.is_lazy(tensor)]
        return {storage for tensor in tensors for storage in _storages(tensor)}

    def _sharded_like(self, saved: Stored, note: Note) -> Tensor | None:
        """For a tensor that was sharded and has no live twin, such as an average made at the first step."""
        alike = [each for each in self._dtensors if each.shape == saved.shape]
        return max(alike, key=lambda each: repr(each.placements) == note.get("placements"), default=None)

    @functools.cached_property
    def _dtensors(self) -> list[Any]:
        """The sharded parameters of every module and optimizer, also of those inside an object."""
        survey = self._survey
        layouts = (survey.inspection.layout(each.value) for each in survey.found if each.role is Role.MODULE)
        held = [weight.held for layout in layouts for weight in layout.weights]
        held += [parameter for optimizer in survey.optimizers for parameter in parameters(optimizer)]
        return [each for each in held if private.is_a(each, private.tensors.DTENSOR)]

    def _device(self, live: Any, note: Note) -> torch.device:
        if isinstance(live, Tensor) and not live.is_meta:
            return live.device
        accelerator = _accelerator() if note.get("device") else None
        if accelerator is None or accelerator.type != note["device"]:
            return torch.device("cpu")
        return next(iter(self._survey.devices), accelerator)


def _storages(tensor: Tensor) -> list[int]:
    held = (
        [data for _, data in private.tensors.local_chunks(tensor)] if tensor_info.is_distributed(tensor) else [tensor]
    )
    inner = [
        storage for each in held for one in private.tensors.inner_tensors(each).values() for storage in _storages(one)
    ]
    return [*inner, *(tensor_info.storage_id(each) for each in held if tensor_info.is_dense(each))]


def _blank(like: Any, dtype: torch.dtype) -> Tensor:
    if all(tensor_info.is_dense(part.data) for part in _local_shards(like).parts):
        return torch.empty_like(like, dtype=dtype)
    local = subclasses.twin(like.detach().to_local())
    made: Tensor = type(like).from_local(
        local, like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
    )
    return made


def _accelerator() -> torch.device | None:
    return torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None


def _local_shards(tensor: Tensor) -> LocalShards:
    return shards.distributed(tensor) if tensor_info.is_distributed(tensor) else shards.whole(tensor)
