"""Gives memory to what is on the meta device, and sees to it that none of that memory is left as it came."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.capture import shards
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.private import hub, meta
from fsdplint_runtime.private.pretrained import MODEL
from fsdplint_runtime.restoring.initial import adapters_of, initial_values, is_garbage, tensors_of, unsaved_buffers
from fsdplint_runtime.restoring.modules import ModuleLoad


class Blanks:
    """Each tensor stays the object that it was, so ties hold, and so does an optimizer that was built before."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._swapped: dict[int, tuple[Tensor, Tensor]] = {}  # each live tensor, and its old self
        self._writes: list[tuple[Tensor, Tensor]] = []
        self._settled: list[nn.Module] = []
        self.remarks: list[str] = []

    def allocate(self) -> None:
        for _, layout in self._survey.models:
            blank = [each for each in tensors_of(layout).values() if each.is_meta and not nn.parameter.is_lazy(each)]
            device = _device(layout) if blank else None
            on_cpu = {id(each.held) for each in layout.weights if blank and _is_offloaded(each.unit)}
            for tensor in blank:
                if tensor.is_meta:
                    with torch.no_grad():
                        made = torch.empty_like(tensor, device="cpu" if id(tensor) in on_cpu else device)
                    made = nn.Parameter(made, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else made
                    vars(made).update(vars(tensor))
                    torch.utils.swap_tensors(tensor, made)  # type: ignore[no-untyped-call]
                    self._swapped[id(tensor)] = tensor, made
        if any(each.is_meta for optimizer in self._survey.optimizers for each in parameters(optimizer)):
            raise CheckpointError(
                "an optimizer holds parameters on the meta device that no module in the state has. If `to_empty` or a "
                "wrapper has replaced them, build the optimizer after that."
            )

    def undo(self) -> None:
        for tensor, old in self._swapped.values():
            with contextlib.suppress(RuntimeError):  # the error that led here says more
                torch.utils.swap_tensors(tensor, old)  # type: ignore[no-untyped-call]
        self._swapped.clear()

    def complete(self, loads: Mapping[Keys, ModuleLoad], seed: int) -> None:
        """Finds values for what the checkpoint does not fill. `seed` is the same on all ranks."""
        layouts = dict(self._survey.models)
        held = {keys: tensors_of(layout) for keys, layout in layouts.items()}
        loaded = {id(held[keys].get(name)) for keys in layouts.keys() & loads.keys() for name in loads[keys].loaded}
        for keys, layout in layouts.items():
            rest = {name: each for name, each in held[keys].items() if id(each) not in loaded}
            self._complete(keys, layout, rest, _new(layout, loads[keys]) if keys in loads else set(), seed)

    def _complete(self, keys: Keys, layout: ModuleLayout, rest: dict[str, Tensor], new: set[str], seed: int) -> None:
        blank = [name for name, each in rest.items() if id(each) in self._swapped]
        models = [node for node in layout.nodes if private.is_a(node.module, MODEL)]
        unready = [node.module for node in models if not hub.was_initialized(node.module)]
        inside = [name for name in rest if name not in blank and any(_is_in(name, node.name) for node in models)]
        unsaved = unsaved_buffers(layout)
        # These may hold what the job's own `to_empty` left there.
        suspects = [name for name in inside if name in unsaved and (unready or not _was_written(rest[name]))]
        wanted = {*suspects, *(name for name in blank if name in unsaved or name in new)}
        values, cause = {}, None
        try:
            values = initial_values(layout, wanted, seed) if wanted else {}
        except Exception as error:  # it is the model's own code, and an ordinary resume does not need it
            cause = error
        if lost := [name for name in blank if name not in values]:
            raise CheckpointError(
                f"{spell(keys)}: {listing(lost)} would be left without values, being on the meta device and not in "
                "the checkpoint. Load the base model first, if this is an adapter. Else call `to_empty` on the model, "
                "and initialise these yourself."
            ) from cause
        suspects = [name for name in suspects if name in values]
        garbage = {name for name in suspects if is_garbage(rest[name], values[name])}
        never_set = (name for name in suspects if garbage or (unready and not hub.was_initialized(unsaved[name])))
        chosen = {*blank, *garbage, *(name for name in never_set if not _was_written(rest[name]))}
        self._writes += [(rest[name], values[name]) for name in chosen]
        self._settled += unready
        unsure = [name for name in inside if name not in values and not _was_written(rest[name])]
        if unsure and (unready or garbage):
            self.remarks.append(
                f"{spell(keys)} was built without initial values, and the checkpoint has none for {listing(unsure)}. "
                "Unless you have set them, they hold whatever `to_empty` left there."
            )

    @torch.no_grad()
    def apply(self, undo: contextlib.ExitStack) -> None:
        for tensor, value in self._writes:
            target = shards.distributed(tensor) if tensor_info.is_distributed(tensor) else shards.whole(tensor)
            for part in target.parts:
                if id(tensor) not in self._swapped:
                    undo.callback(part.data.copy_, part.data.clone())
                part.data.copy_(part.of(value))

    @torch.no_grad()
    def settle(self) -> None:
        """Once nothing can fail."""
        for module in self._settled:
            hub.mark_initialized(module)
        weights = (weight for _, layout in self._survey.models for weight in layout.weights)
        for unit in dict.fromkeys(weight.unit for weight in weights if id(weight.held) in self._swapped):
            if private.is_a(unit, private.wrappers.FSDP2):
                meta.adopt_memory(unit)


def _new(layout: ModuleLayout, load: ModuleLoad) -> set[str]:
    """The entries that may start from initial values. The base weights under an adapter that is loaded may not."""
    adapters = adapters_of(layout)
    return {*load.missing, *(name for name in load.kept if not adapters or adapters.keys() & name.split("."))}


def _is_offloaded(unit: nn.Module | None) -> bool:
    return private.is_a(unit, private.wrappers.FSDP2) and meta.offloads(unit)


def _is_in(name: str, module: str) -> bool:
    return not module or name.startswith(f"{module}.")


def _was_written(tensor: Tensor) -> bool:
    """In place, since it was made. Of a parameter that says nothing, since wrappers copy it."""
    return not isinstance(tensor, nn.Parameter) and private.tensors.changes_of(tensor) > 0


def _device(layout: ModuleLayout) -> torch.device:
    """That of the mesh; else that of the module's other tensors; else torch's default."""
    held: list[Any] = list(tensors_of(layout).values())
    meshes = (
        torch.device(each.device_mesh.device_type) for each in held if private.is_a(each, private.tensors.DTENSOR)
    )
    weights = (each.held.device for each in layout.weights)
    devices = (*meshes, *weights, torch.get_default_device(), torch.device("cpu"))
    return next(device for device in devices if device.type != "meta")
