"""Restores a module."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.capture.exposure import Exposure
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.errors import CheckpointError, Damaged, listing
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.restoring.tensors import Staged, Undo, stage
from fsdplint_runtime.storage.header import KEPT, Stored

Decode = Callable[[Any, Any, str], Any]  # a saved entry, the live one and its name, to a new value


class ModuleLoad:
    def __init__(self, layout: ModuleLayout, saved: Any, decode: Decode, strict: bool = True) -> None:
        self._units = [
            unit for unit in (*layout.outer_units, *layout.units) if private.is_a(unit, private.wrappers.FSDP1)
        ]
        if any(map(private.fsdp.is_summoned, self._units)):
            raise CheckpointError("it is inside `summon_full_params`, which would undo the load")
        if not isinstance(saved, dict):
            raise CheckpointError(f"it is a module, but the checkpoint has a {type(saved).__name__}")
        self._exposure = Exposure(layout)
        self._state = self._exposure.state_dict()
        self._writes: dict[object, tuple[str, LocalShards, Staged]] = {}
        self._needing_a_loader = set(self._exposure.needing_a_loader(self._state))
        self._scales = {
            module: self._take_scales(prefix, module, saved, decode) for prefix, module in self._exposure.packed.items()
        }
        saved = {name: held for name, held in saved.items() if not str(name).startswith(tuple(self._exposure.packed))}
        self.loaded = [name for name in self._state if saved.get(name, KEPT) is not KEPT]
        self.kept = [name for name in self._state if saved.get(name) is KEPT]
        self.unexpected = [name for name in saved if name not in self._state and saved[name] is not KEPT]
        tied = {name for each in layout.weights if any(name in saved for name in each.names) for name in each.names}
        self.missing = [name for name in self._state if name not in saved and (strict or name not in tied)]
        if strict or (self.missing and not self.loaded):
            _require_none(self.missing, self.unexpected)
        self._before = copy.copy(self._state)
        modules = [node.module for node in layout.nodes]
        self.may_fail = any(
            private.modules.has_own_loader(each) or "_extra_state" in private.modules.stock_entries(each)
            for each in modules
        )
        for name in self.loaded:
            try:
                self._stage(name, saved[name], self._state[name], decode)
            except Damaged:
                raise
            except CheckpointError as error:
                raise CheckpointError(f"{name}: {error}") from error

    def _take_scales(self, prefix: str, module: nn.Module, saved: dict[str, Any], decode: Decode) -> Any:
        live = {name: self._state.pop(name) for name in list(self._state) if name.startswith(prefix)}
        theirs = {name: held for name, held in saved.items() if name.startswith(prefix)}
        current = private.quantized.quantization(module)
        if not theirs:  # format 1 has none for a layer under FSDP
            return current
        _require_none([name for name in live if name not in theirs], [name for name in theirs if name not in live])
        entries = {name.removeprefix(prefix): decode(held, None, name) for name, held in theirs.items()}
        return type(current).from_dict(entries, current.absmax.device)

    def _stage(self, name: str, saved: Any, live: Any, decode: Decode) -> None:
        if nn.parameter.is_lazy(live) and saved is None:
            return
        target = None if self._is_open(name, saved, live) else self._exposure.local_shards(live)
        if target is None:
            self._state[name] = decode(saved, None if nn.parameter.is_lazy(live) else live, name)
            return
        staged = stage(saved, target)
        if target.parts and target.shape.numel():
            first, _, earlier = self._writes.setdefault(target.memory, (name, target, staged))
            if not earlier.equals(staged):
                raise CheckpointError(f"it is tied to {first}, but the checkpoint has other values for the two")

    def _is_open(self, name: str, saved: Any, live: Any) -> bool:
        """Whether the module itself deals with whatever is saved here: extra state, or a buffer that it resizes."""
        owner, _, attribute = name.rpartition(".")
        if attribute == "_extra_state":
            return True
        if not isinstance(live, Tensor) or not isinstance(saved, Stored) or nn.parameter.is_lazy(live):
            return False
        if saved.shape == live.size():
            return False
        layout = self._exposure.layout
        module = next((node.module for node in layout.nodes if node.name == owner), None)
        is_parameter = any(name in weight.names for weight in layout.weights)
        return module is not None and not is_parameter and private.modules.resizes_on_load(module)

    def apply(self, undo: Undo) -> None:
        if undo is not None:
            extra = {name: copy.deepcopy(held) for name, held in self._before.items() if name.endswith("_extra_state")}
            self._before.update(extra)
            undo.callback(self._exposure.load_state_dict, self._before)
        for unit in self._units:
            private.fsdp.drop_gathered_copy(unit)
        for _, target, staged in self._writes.values():
            staged.write(target, undo)
        for weight in self._exposure.layout.weights:
            private.quantized.forget_scale(weight.held)
        for module, scales in self._scales.items():
            if undo is not None:
                undo.callback(private.quantized.set_quantization, module, private.quantized.quantization(module))
            private.quantized.set_quantization(module, scales)
        # Most entries are the live tensors themselves. This is for hooks, extra state and entries that are copies.
        self._run_loaders(self._state)

    def rehearse(self) -> None:
        """Hand the module the state that it has, to see whether its own code takes it."""
        if any(private.modules.has_own_loader(node.module) for node in self._exposure.layout.nodes):
            self._run_loaders(self._before)

    def _run_loaders(self, state: dict[str, Any]) -> None:
        if lost := self._needing_a_loader.intersection(self._exposure.load_state_dict(state)):
            raise CheckpointError(f"it saves {listing(sorted(lost))}, and does not load that again")


def _require_none(missing: list[str], extra: list[str]) -> None:
    faults = [
        f"{text} {listing(names)}"
        for text, names in (("the checkpoint lacks", missing), ("the module has no place for", extra))
        if names
    ]
    if faults:
        raise CheckpointError("; ".join(faults))
