"""Puts an object's memory back after a failed load.

Handing it its old state would run its loader once more, and one that cuts a log back to the given step would erase it.
"""

from __future__ import annotations

import collections
import contextlib
import types
from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import Dataset

from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.payload import attributes_of
from fsdplint_runtime.serialization import arrays, atoms, containers, statefuls

_MOST_COPIED = 1 << 24  # elements; a copy of more might not fit on the device
_NOT_ENTERED = (nn.Module, type, types.ModuleType, types.FunctionType, types.MethodType)
_CONTAINERS = (dict, list, set, collections.deque)


def remember(target: object, undo: contextlib.ExitStack) -> None:
    """It follows containers, objects that have a state, and the helpers that those hold directly."""
    pending, seen, data = [(target, True)], set[int](), list[Any]()
    while pending:
        value, owned = pending.pop()
        if id(value) not in seen and not isinstance(value, _NOT_ENTERED):
            seen.add(id(value))
            # What cannot be read, such as the state of `SystemRandom`, is no reason to refuse the load.
            with contextlib.suppress(Exception):
                if isinstance(value, Tensor) or arrays.is_array(value):
                    data.append((value.numel() if isinstance(value, Tensor) else value.size, value))  # type: ignore[attr-defined]
                else:
                    pending += _note(value, owned, undo)
    room = _MOST_COPIED
    for size, value in sorted(data, key=lambda pair: pair[0]):
        if (room := room - size) >= 0:
            _note_data(value, undo)


def _note(value: Any, owned: bool, undo: contextlib.ExitStack) -> Iterator[tuple[object, bool]]:
    """Yields what it holds. A value is `owned` if an object with a state holds it, through containers alone."""
    access = statefuls.access(value)
    if access and statefuls.generator_kind(value):
        undo.callback(access.set, access.get())
        return
    if isinstance(value, _CONTAINERS):
        contents = dict(value) if isinstance(value, dict) else set(value) if isinstance(value, set) else list(value)
        undo.callback(containers.refill, value, contents)
        yield from _mutable(contents.values() if isinstance(contents, dict) else contents, owned)
    elif isinstance(value, tuple):
        yield from _mutable(value, owned)
    if (access or owned) and type(value) not in containers.PLAIN:
        held = attributes_of(value)
        undo.callback(_put_back, value, dict(held))
        if isinstance(value, Optimizer):  # a load replaces its moments, and the weights are not its own
            del held["state"], held["param_groups"]
            undo.callback(value.state.update, dict(value.state))
            for group in value.param_groups:
                undo.callback(group.update, dict(group))
        if access or not isinstance(value, Dataset):
            yield from _mutable(held.values(), bool(access) or containers.has_fields(value))


def _mutable(values: Iterable[object], owned: bool) -> Iterator[tuple[object, bool]]:
    return ((each, owned) for each in values if not atoms.is_plain(each))


def _note_data(value: Any, undo: contextlib.ExitStack) -> None:
    if not isinstance(value, Tensor):
        undo.callback(value.__setitem__, ..., value.copy())
    elif private.is_a(value, private.tensors.DTENSOR):
        undo.callback(value.detach().copy_, value.detach().clone())
    elif not nn.parameter.is_lazy(value) and tensor_info.is_dense(value) and value.untyped_storage().nbytes():
        # FSDP frees the storage of a gathered weight, and reading that would crash the process.
        undo.callback(value.detach().copy_, value.detach().clone())
        undo.callback(setattr, value, "data", value.detach())


def _put_back(value: object, held: dict[str, Any]) -> None:
    for name in attributes_of(value).keys() - held.keys():
        object.__delattr__(value, name)
    for name, old in held.items():
        if name in getattr(value, "__dict__", ()):
            vars(value)[name] = old
        else:
            object.__setattr__(value, name, old)
