"""Restores an optimizer, fresh or not. Its state takes its shape from the checkpoint, so nothing is stepped."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from fsdplint_runtime import private
from fsdplint_runtime.capture import shards
from fsdplint_runtime.capture.members import Member
from fsdplint_runtime.capture.optimizer_state import is_ordinary
from fsdplint_runtime.capture.shards import LocalShards, Shard
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.restoring.pairing import pair, pair_some
from fsdplint_runtime.restoring.tensors import Staged, Undo, as_stored, stage
from fsdplint_runtime.serialization.notes import Note
from fsdplint_runtime.storage.header import Stored

Decode = Callable[[Any, Any, Keys], Any]  # a saved value, the live one and its keys in the optimizer, to a new value


@dataclass(frozen=True)
class _Later:
    """A tensor that is made on the device only once the old state is freed."""

    make: Callable[[], Tensor]


class OptimizerLoad:
    def __init__(
        self,
        optimizer: Optimizer,
        groups: list[list[Member]],
        saved: Any,
        note: Note | None,
        decode: Decode,
        strict: bool = True,
    ) -> None:
        if not is_ordinary(saved):
            raise CheckpointError("it is an optimizer, but the checkpoint has no optimizer state there")
        self._optimizer, self._saved, self._decode = optimizer, saved, decode
        self._require_kind(note or {})
        self._scalars = (note or {}).get("scalars", ())
        self._names = (pair if strict else pair_some)(groups, saved, note or {})
        homes = {name: index for index, group in enumerate(saved["param_groups"]) for name in group["params"]}
        self.missing = [member.name for group in groups for member in group if member.name not in self._names]
        self.unexpected = sorted(homes.keys() - set(self._names.values()), key=str)
        self.matches = bool(self._names) or not self.missing
        self.may_fail = private.modules.has_own_loader(optimizer)
        self._boxes: dict[int, list[Shard]] = {}
        self._indexes: dict[int, int] = {}  # by id, as torch numbers them: a subclass's loader may rely on that
        for index, parameter in enumerate(parameters(optimizer)):
            self._indexes.setdefault(id(parameter), index)
        sharing: dict[int, list[Member]] = {}
        for member in (member for group in groups for member in group):
            sharing.setdefault(self._indexes[id(member.held)], []).append(member)
        self._entries = {index: entry for index, members in sharing.items() if (entry := self._entry(members))}
        dtypes = (note or {}).get("dtypes", {})
        self._saved_dtypes = {index: dtypes.get(self._names.get(each[0].name)) for index, each in sharing.items()}
        loose = {key: value for key, value in saved["state"].items() if key not in homes}
        self._rest = {key: decode(value, None, (key,)) for key, value in saved.items() if key not in _OWN_KEYS}
        self._rest["state"] = {key: decode(value, None, ("state", key)) for key, value in loose.items()}
        self._rest["param_groups"] = []
        for index, group in enumerate(groups):
            origins = {homes[self._names[member.name]] for member in group if member.name in self._names}
            if len(origins) > 1:
                raise CheckpointError(f"the parameters of its group {index} were saved in several groups")
            same_place = index if not group and index < len(saved["param_groups"]) else None
            self._rest["param_groups"].append(self._group(index, next(iter(origins), same_place)))

    def _require_kind(self, note: Note) -> None:
        kind, settings = type(self._optimizer).__name__, set(self._optimizer.defaults)
        if note.get("class", kind) != kind and any(settings - group.keys() for group in self._saved["param_groups"]):
            raise CheckpointError(f"it is {kind}, but the checkpoint has the state of {note['class']}")

    def _group(self, index: int, origin: int | None) -> dict[str, Any]:
        """A group that has no saved one keeps its settings."""
        live = self._optimizer.param_groups[index]
        saved = live if origin is None else self._saved["param_groups"][origin]
        group = {key: value for key, value in saved.items() if key not in ("params", "param_names")}
        for key, value in group.items() if origin is not None else ():
            group[key] = self._decode(value, live.get(key), ("param_groups", origin, key))
        return {**group, "params": [self._indexes[id(parameter)] for parameter in live["params"]]}

    def _entry(self, members: list[Member]) -> Any:
        """The state of one of the optimizer's parameters."""
        states = [
            (each, self._saved["state"].get(self._names[each.name])) for each in members if each.name in self._names
        ]
        if not states:
            return self._optimizer.state.get(members[0].held)
        present = [(member, state) for member, state in states if state]
        if not present:
            return None
        member, state = present[0]
        if member.flat and member.flat.original and member.flat.count == 0:
            return None
        if not isinstance(state, dict):
            return self._decode(state, None, ("state", self._names[member.name]))
        if member.flat:
            return {key: self._flat_value(key, present) for key in state}
        return {key: self._value(member, key, value) for key, value in state.items()}

    def _plain_value(self, member: Member, key: str, value: Any) -> Any:
        return self._decode(value, None, ("state", self._names[member.name], key))

    def _value(self, member: Member, key: str, value: Any) -> Any:
        parameter: Any = member.held
        sharded, remake = (
            private.is_a(parameter, private.tensors.DTENSOR),
            private.quantized.moment_maker(self._optimizer),
        )
        value = as_stored(value) if sharded else value
        is_scalar = sharded and key in self._scalars and isinstance(value, Stored)
        if not is_scalar and not (_is_moment(key, value) and (sharded or remake)):
            return self._plain_value(member, key, value)
        if value.shape != parameter.shape:  # a factored moment, or a running norm
            if not sharded:
                return self._plain_value(member, key, value)
            whole = value.whole()
            return _Later(lambda: type(parameter).from_local(whole, parameter.device_mesh))
        dtype = value.dtype

        def blank() -> Tensor:
            return remake(parameter.detach(), key) if remake else torch.zeros_like(parameter, dtype=dtype)

        staged = stage(value, _local_shards(blank()) if remake else self._as_values(parameter, dtype))

        def make() -> Tensor:
            if not remake and (made := _adopted(staged, parameter)) is not None:
                return made
            staged.write(_local_shards(made := blank()))
            return made

        return _Later(make)

    def _as_values(self, parameter: Tensor, dtype: torch.dtype) -> LocalShards:
        """The boxes of a parameter, for a moment that is an ordinary tensor whatever the parameter is."""
        if id(parameter) not in self._boxes:
            held = shards.distributed(parameter).parts
            self._boxes[id(parameter)] = [
                Shard(each.offsets, torch.empty(each.data.shape, device="meta")) for each in held
            ]
        return LocalShards(parameter.shape, dtype, self._boxes[id(parameter)])

    def _flat_value(self, key: str, present: list[tuple[Member, dict[str, Any]]]) -> Any:
        """Parameters of one flat parameter that have no saved state get zeros, as under FSDP1 they would have."""
        first, flat = present[0][0], present[0][0].flat
        if any(state.keys() != present[0][1].keys() for _, state in present):
            raise CheckpointError(
                f"the parameters flattened with {first.name} were saved with different kinds of state"
            )
        if not _is_moment(key, present[0][1][key]):
            values = [self._plain_value(member, key, state[key]) for member, state in present]
            if len({repr(value.tolist() if isinstance(value, Tensor) else value) for value in values}) > 1:
                raise CheckpointError(
                    f"the parameters flattened with {first.name} were saved with different values of `{key}`, "
                    "and a flat parameter has only one; use use_orig_params=True"
                )
            return values[0]
        assert flat is not None
        run = torch.zeros(
            (flat.data if flat.original else flat.shard).shape, dtype=present[0][1][key].dtype, device="cpu"
        )
        for member, state in present:
            assert member.weight is not None and member.flat is not None
            if state[key].shape != member.weight.shape:
                raise CheckpointError(
                    f"the saved `{key}` of {member.name} is not shaped like it, so FSDP1 cannot slice it"
                )
            start = 0 if flat.original else member.flat.offset
            state[key].fill(shards.flat(member.weight, run[start : start + member.flat.count]).parts)
        return run

    @contextlib.contextmanager
    def keeping_settings(self) -> Iterator[None]:
        """The saved rates stand, also where a scheduler's loader replays its steps on top of them."""
        before = [dict(group) for group in self._optimizer.param_groups]
        rates = [(held, held.clone()) for group in before for held in group.values() if isinstance(held, Tensor)]
        yield
        for group, settings in zip(self._optimizer.param_groups, before, strict=False):
            group.update(settings, params=group["params"])
        for held, value in rates:
            held.detach().copy_(value)

    def apply(self, undo: Undo) -> None:
        optimizer = self._optimizer
        if undo is not None:
            undo.callback(vars(optimizer).update, state=copy.copy(optimizer.state), param_groups=optimizer.param_groups)
        optimizer.state.clear()
        entries = {index: _made(entry) for index, entry in self._entries.items()}
        optimizer.load_state_dict({**self._rest, "state": {**self._rest["state"], **entries}})
        for index, parameter in enumerate(parameters(optimizer)):
            if isinstance(entry := entries.get(index), dict):
                _undo_casts(optimizer.state[parameter], entry, self._saved_dtypes[index])


_OWN_KEYS = ("state", "param_groups")


def _local_shards(moment: Tensor) -> LocalShards:
    if tensor_info.is_distributed(moment):
        return shards.distributed(moment)
    return LocalShards(moment.shape, moment.dtype, [Shard(torch.Size([0] * moment.dim()), moment)])


def _adopted(staged: Staged, parameter: Any) -> Tensor | None:
    """A moment that is made of the very copy that was read, where that is all of an ordinary shard."""
    local, mesh = parameter.to_local(), parameter.device_mesh
    ordinary = tensor_info.is_dense(local) and local.is_contiguous() and local.device.type == mesh.device_type
    if not ordinary or [part[""].shape for part in staged.parts] != [local.shape]:
        return None
    data = staged.parts[0].pop("").to(local.device)
    made: Tensor = type(parameter).from_local(
        data, mesh, parameter.placements, shape=parameter.shape, stride=parameter.stride()
    )
    return made


def _is_moment(key: str, value: Any) -> bool:
    return isinstance(value, Stored) and len(value.shape) > 0 and key != "step"


def _made(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return {key: value.make() if isinstance(value, _Later) else value for key, value in entry.items()}


def _undo_casts(loaded: dict[str, Any], given: dict[str, Any], parameter_dtype: torch.dtype | None) -> None:
    """Torch casts all state to the parameter's dtype, also fp32 moments of bf16 weights, and garbles strings."""
    for key, value in given.items():
        now = loaded.get(key)
        own_dtype = isinstance(value, Tensor) and key != "step" and parameter_dtype not in (None, value.dtype)
        if isinstance(value, str):
            loaded[key] = value
        elif own_dtype and isinstance(now, Tensor) and now.dtype != value.dtype:
            loaded[key] = value.to(now.device)
