"""An optimizer's state, by parameter name. Unlike torch's getter, this never steps the optimizer."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from fsdplint_runtime import private
from fsdplint_runtime.capture import shards, trees
from fsdplint_runtime.capture.members import Member
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.paths import Keys

Entries = dict[Any, Any]


def is_ordinary(state: Any, optimizer: Optimizer | None = None) -> bool:
    """Whether a state dict has the form that `Optimizer` itself gives, with this optimizer's parameters."""
    groups = state.get("param_groups") if isinstance(state, dict) and isinstance(state.get("state"), dict) else None
    if not isinstance(groups, list) or not all(isinstance(group, dict) and "params" in group for group in groups):
        return False
    sizes = [len(group["params"]) for group in groups]
    return optimizer is None or sizes == [len(group["params"]) for group in optimizer.param_groups]


class OptimizerState:
    def __init__(
        self,
        optimizer: Optimizer,
        state: dict[str, Any],
        groups: list[list[Member]],
        keys: Keys,
        add: Callable[[Any, Keys], Any],
    ) -> None:
        self._keys, self._add = keys, add
        self._scalars: set[str] = set()  # the keys of state that is a DTensor of one number
        self._remakes = private.quantized.moment_maker(optimizer) is not None
        self._members = [member for group in groups for member in group]
        # Said before the first step, when there are no moments yet to show it.
        if private.quantized.quantizes_moments(optimizer) and any(member.flat for member in self._members):
            raise CheckpointError(
                "its moments are kept in blocks, which do not follow the parameters in FSDP1's flat shards"
            )
        packed = zip(optimizer.param_groups, state["param_groups"], strict=True)
        index = {id(p): i for live, group in packed for p, i in zip(live["params"], group["params"], strict=True)}
        entries: Entries = {}
        for member in self._members:
            entry = state["state"].get(index[id(member.held)])
            # With `use_orig_params`, a rank that holds none of a parameter does not step it either.
            if entry and not (member.flat and member.flat.original and member.flat.count == 0):
                entries[member.name] = self._entry(member, entry)
        numbers = set(index.values())
        entries |= {key: add(held, (*keys, "state", key)) for key, held in state["state"].items() if key not in numbers}
        settings = [_named_group(*pair) for pair in zip(state["param_groups"], groups, strict=True)]
        rest = {**state, "state": {}, "param_groups": settings}
        self.tree = {key: entries if key == "state" else add(held, (*keys, key)) for key, held in rest.items()}
        dtypes = {each.name: (each.flat.data if each.flat else each.held).dtype for each in self._members}
        shapes = {each.name: each.shape for each in self._members}
        aliases = {each.name: each.alias for each in self._members if each.alias}
        kind = type(optimizer).__name__
        self.note = {"kind": "optimizer", "class": kind, "dtypes": dtypes, "shapes": shapes, "aliases": aliases}
        self.note["scalars"] = sorted(self._scalars, key=str)

    def _entry(self, member: Member, entry: Any) -> Any:
        keys = (*self._keys, "state", member.name)
        if not isinstance(entry, Mapping):
            return self._add(entry, keys)
        return {key: self._value(member, key, value, (*keys, key)) for key, value in entry.items()}

    def _value(self, member: Member, key: str, value: Any, keys: Keys) -> Any:
        weight, flat = member.weight, member.flat
        if weight and flat and isinstance(value, Tensor) and value.dim() and key != "step":
            if value.shape != (flat.data.shape if flat.original else flat.shard.shape):
                raise CheckpointError(f"`{key}` of {member.name} is not shaped like FSDP1's shard, so it has no whole")
            return shards.flat(weight, value.detach() if flat.original else value.detach()[flat.offset :][: flat.count])
        if flat and not isinstance(value, Tensor) and trees.holds(value, Tensor):
            raise CheckpointError(f"`{key}` of {member.name} nests tensors of FSDP1's shard, so it has no whole")
        if isinstance(value, Tensor) and tensor_info.is_distributed(value):
            moment = shards.distributed(value)
            if not moment.shape:
                self._scalars.add(key)
            if not self._remakes and not all(tensor_info.is_dense(part.data) for part in moment.parts):
                raise CheckpointError(f"`{key}` of {member.name} is of a tensor class that `load` could not make again")
            return moment
        if isinstance(value, Tensor) and tensor_info.is_dense(value):
            return shards.whole(value)
        return self._add(value, keys)

    def offer(self) -> Entries:
        """What ranks that hold none of a parameter need to know of its state."""
        sliced = (member.name for member in self._members if member.flat and member.flat.original)
        state = self.tree["state"]
        return {name: trees.mapped(state[name], LocalShards, _portable) for name in sliced if name in state}

    def complete(self, offers: Entries) -> None:
        state = self.tree["state"]
        for member in self._members:
            if member.name in offers and member.name not in state:
                state[member.name] = {key: _adopted(member, value) for key, value in offers[member.name].items()}
        in_order = {member.name: state[member.name] for member in self._members if member.name in state}
        self.tree["state"] = in_order | state


def _named_group(group: dict[str, Any], members: list[Member]) -> dict[str, Any]:
    names = [member.name for member in members]
    return {key: list(names) if key in ("params", "param_names") else value for key, value in group.items()}


def _portable(tensor: LocalShards) -> LocalShards:
    return replace(tensor, parts=[]) if tensor.sharded else shards.whole(tensor.copy())


def _adopted(member: Member, value: Any) -> Any:
    if isinstance(value, LocalShards) and value.sharded and member.weight and member.flat:
        return shards.flat(member.weight, torch.zeros(member.flat.count, dtype=value.dtype, device="cpu"))
    return value
