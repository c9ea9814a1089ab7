"""Puts an object's memory back after a failed load.

Handing it its old state would run its loader once more, and one that cuts a log back to the given step would erase it.
"""

from __future__ import annotations

import collections
import contextlib
from typing import Any

from torch import Tensor, nn
from torch.utils.data import Dataset

from fsdplint_runtime import private
from fsdplint_runtime.live import shards
from fsdplint_runtime.live.payload import attributes_of
from fsdplint_runtime.plain import arrays, atoms, containers, statefuls

_MOST_COPIED = 1 << 24  # elements; a copy of more might not fit on the device


def remember(target: object, undo: contextlib.ExitStack) -> None:
    """It follows attributes and containers, but only into objects that have a state, and into no module."""
    pending, seen, room = collections.deque([target]), set[int](), _MOST_COPIED
    while pending:
        value: Any = pending.popleft()
        if atoms.is_plain(value) or id(value) in seen or isinstance(value, nn.Module | nn.Parameter):
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            if (shards.is_dense(value) or private.is_a(value, private.tensors.DTENSOR)) and value.numel() <= room:
                room -= value.numel()
                undo.callback(value.detach().copy_, value.detach().clone())
        elif arrays.is_array(value):
            if value.size <= room:
                room -= value.size
                undo.callback(value.__setitem__, ..., value.copy())
        elif statefuls.generator_kind(value) and (access := statefuls.access(value)):
            undo.callback(access.set, access.get())
        elif isinstance(value, dict | list | set | collections.deque):
            contents = dict(value) if isinstance(value, dict) else set(value) if isinstance(value, set) else list(value)
            undo.callback(containers.refill, value, contents)
            pending += contents.values() if isinstance(contents, dict) else contents
        elif isinstance(value, tuple):
            pending += value
        elif statefuls.access(value) or containers.has_fields(value):
            undo.callback(_put_back, value, held := attributes_of(value))
            pending += () if isinstance(value, Dataset) else held.values()


def _put_back(value: object, held: dict[str, Any]) -> None:
    for name in attributes_of(value).keys() - held.keys():
        object.__delattr__(value, name)
    for name, old in held.items():
        if name in getattr(value, "__dict__", ()):
            vars(value)[name] = old
        else:
            object.__setattr__(value, name, old)
