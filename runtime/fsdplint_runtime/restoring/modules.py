"""Restores a module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.layout import Layout
from fsdplint_runtime.restoring.tensors import Staged, stage
from fsdplint_runtime.storage.header import Stored
from fsdplint_runtime.taking.exposure import Exposure
from fsdplint_runtime.taking.spread import Spread

Decode = Callable[[Any, Any, str], Any]  # a saved entry, the live one and its name, to a new value


class ModuleLoad:
    def __init__(self, layout: Layout, saved: Any, decode: Decode) -> None:
        self._units = [unit for unit in (*layout.outer_units, *layout.units) if private.is_a(unit, private.FSDP1)]
        if any(map(private.is_summoned, self._units)):
            raise CheckpointError("it is inside `summon_full_params`, which would undo the load")
        if not isinstance(saved, dict):
            raise CheckpointError(f"it is a module, but the checkpoint has a {type(saved).__name__}")
        self._exposure = Exposure(layout)
        self._state = self._exposure.state_dict()
        self._writes: dict[object, tuple[str, Spread, Staged]] = {}
        _require_keys(self._state, saved)
        for name, live in list(self._state.items()):
            try:
                self._stage(name, saved[name], live, decode)
            except CheckpointError as error:
                raise CheckpointError(f"{name}: {error}") from error

    def _stage(self, name: str, saved: Any, live: Any, decode: Decode) -> None:
        if nn.parameter.is_lazy(live) and saved is None:
            return
        target = None if self._is_open(name, saved, live) else self._exposure.spread(live)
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
        return module is not None and not is_parameter and private.resizes_on_load(module)

    def apply(self) -> None:
        for unit in self._units:
            private.drop_gathered_copy(unit)
        for _, target, staged in self._writes.values():
            staged.write(target)
        # Most entries are the live tensors themselves. This is for hooks, extra state and entries that are copies.
        self._exposure.load_state_dict(self._state)


def _require_keys(live: dict[str, Any], saved: dict[str, Any]) -> None:
    missing, extra = [name for name in live if name not in saved], [name for name in saved if name not in live]
    faults = [
        f"{text} {listing(names)}"
        for text, names in (("the checkpoint lacks", missing), ("the module has no place for", extra))
        if names
    ]
    if faults:
        raise CheckpointError("; ".join(faults))
