"""Finds the job's live objects from the stack, under the job's own names. It runs none of their code."""

from __future__ import annotations

import argparse
import random
import re
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.watch import frames

_DEEPEST, _MOST_OBJECTS, _MOST_ITEMS = 5, 5000, 64
_PLAIN = (type(None), bool, int, float, str, bytes, type, types.ModuleType, types.FunctionType, Tensor)
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_UNSEARCHED = sys.stdlib_module_names | {"fsdplint_runtime", "omegaconf", "rich", "torch", "torchmetrics", "tqdm"}
_GENERATORS = ("torch._C:Generator", "numpy.random:Generator", "numpy.random:RandomState")
_EPOCH = re.compile(r"(current_|cur_)?(epoch|ep)(_idx|_i|_id|_num|_index)?")


@dataclass
class Found:
    modules: dict[str, nn.Module] = field(default_factory=dict)
    optimizers: dict[str, torch.optim.Optimizer] = field(default_factory=dict)
    schedulers: dict[str, Any] = field(default_factory=dict)
    scalers: dict[str, Any] = field(default_factory=dict)
    generators: dict[str, Any] = field(default_factory=dict)
    collections: dict[str, list[Tensor]] = field(default_factory=dict)  # lists and dicts of tensors
    statefuls: dict[str, object] = field(default_factory=dict)  # any other object with a `state_dict`
    epoch: int | None = None


def find() -> Found:
    found, seen = Found(), set[int]()
    stack = [f for f in frames.outwards(sys._getframe()) if frames.module_of(f).partition(".")[0] not in _UNSEARCHED]
    users = [frame for frame in stack if frames.is_users(frame)]
    for frame in users:
        epochs = (v for name, v in frame.f_locals.items() if type(v) is int and _EPOCH.fullmatch(name))
        found.epoch = next(epochs, None) if found.epoch is None else found.epoch
    # What the user's variables lead to is named after those, even if a framework's frame is nearer to it.
    for group in (users, [frame for frame in stack if frame not in users]):
        queue = deque((name, value, 0) for name, value in _variables(group, with_globals=group is users))
        while queue and len(seen) < _MOST_OBJECTS * (1 if group is users else 2):
            name, value, depth = queue.popleft()
            if id(value) not in seen and not issubclass(type(value), _PLAIN):
                seen.add(id(value))
                inner = _visit(name, value, found)
                queue.extend((*each, depth + 1) for each in inner if depth < _DEEPEST)
    return found


def attributes(value: object) -> dict[str, Any]:
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return dict(own) if type(own) is dict else {}


def _variables(stack: list[types.FrameType], with_globals: bool) -> Iterator[tuple[str, object]]:
    scopes = [frame.f_locals for frame in reversed(stack)] + [frame.f_globals for frame in stack if with_globals]
    for scope in scopes:
        # Sorted, since the order of assignment differs on the path that resumes.
        yield from sorted((name, value) for name, value in scope.items() if str(name)[:2] != "__" and name != "_")


def _visit(name: str, value: Any, found: Found) -> Iterable[tuple[str, object]]:
    """Files a value under its role, and returns what lies within it."""
    kind = type(value)
    if issubclass(kind, dict):
        return _within(name, {key: item for key, item in dict.items(value) if isinstance(key, str | int)}, found)
    if issubclass(kind, list | tuple):
        return _within(name, dict(enumerate((list if issubclass(kind, list) else tuple).__iter__(value))), found)
    own = attributes(value)
    if issubclass(kind, nn.Module):
        _file(found.modules, name, value)
        own = {key: item for key, item in own.items() if key not in private.rehearsing.module_internals()}
        if kind.__module__.startswith("torch."):
            return [(name, inner[0])] if (inner := private.wrappers.peel(value)) else ()
    elif issubclass(kind, torch.optim.Optimizer):
        _file(found.optimizers, name, value)
        own = {key: item for key, item in own.items() if key not in ("defaults", "param_groups", "state")}
    elif issubclass(kind, torch.GradScaler):
        _file(found.scalers, name, value)
        return ()
    elif "last_epoch" in own and "optimizer" in own:
        _file(found.schedulers, name, value)
        return ()
    elif issubclass(kind, random.Random) or any(private.is_a(value, each) for each in _GENERATORS):
        _file(found.generators, name, value)
        return ()
    elif issubclass(kind, torch.utils.data.DataLoader):
        own = {"generator": own.get("generator")}
    elif kind.__module__.partition(".")[0] in _UNSEARCHED and not issubclass(kind, _RECORDS):
        return ()
    elif any("state_dict" in vars(base) for base in kind.__mro__):
        _file(found.statefuls, name, value)
    return [(f"{name}.{key}", item) for key, item in own.items()]


def _within(name: str, items: dict[Any, Any], found: Found) -> list[tuple[str, object]]:
    if items and all(issubclass(type(item), Tensor) for item in items.values()):
        _file(found.collections, name, list(items.values()))
        return []
    return [(f"{name}[{key!r}]", item) for key, item in list(items.items())[:_MOST_ITEMS]]


def _file(table: dict[str, Any], name: str, value: object) -> None:
    while name in table:  # two functions may each have a variable of one name
        name += "'"
    table[name] = value
