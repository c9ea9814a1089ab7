"""Finds the job's live objects from the stack, under the job's own names. It runs none of their code."""

from __future__ import annotations

import argparse
import itertools
import random
import re
import sys
import types
from collections import deque
from collections.abc import Iterable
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
    found, seen, collections = Found(), set[int](), dict[int, list[Tensor]]()
    stack = [f for f in frames.outwards(sys._getframe()) if frames.module_of(f).partition(".")[0] not in _UNSEARCHED]
    users = [frame for frame in stack if frames.is_users(frame)]
    for frame in users:
        epochs = (v for name, v in frame.f_locals.items() if type(v) is int and _EPOCH.fullmatch(name))
        found.epoch = next(epochs, None) if found.epoch is None else found.epoch
    # An object is named after the user's variables if they lead to it, and last by way of private attributes.
    hidden: deque[tuple[str, object, int]] = deque()
    libraries = [frame for frame in stack if frame not in users]
    for queue in (_variables(users, with_globals=True), _variables(libraries, with_globals=False), hidden):
        most = len(seen) + _MOST_OBJECTS
        while queue and len(seen) < most:
            name, value, depth = queue.popleft()
            if id(value) in collections:  # a loaded checkpoint may still hold it, in the resumed run only
                _file(found.collections, name, collections[id(value)])
            elif id(value) not in seen and not issubclass(type(value), _PLAIN):
                seen.add(id(value))
                if tensors := _tensors(value):
                    _file(found.collections, name, collections.setdefault(id(value), tensors))
                for path, inner in _visit(name, value, found) if depth <= _DEEPEST and not tensors else ():
                    is_private = path.startswith("._", len(name))
                    (hidden if is_private else queue).append((path, inner, depth + 1))
    return found


def attributes(value: object) -> dict[str, Any]:
    try:
        own = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return dict(own) if type(own) is dict else {}


def _variables(stack: list[types.FrameType], with_globals: bool) -> deque[tuple[str, object, int]]:
    scopes = [frame.f_locals for frame in reversed(stack)] + [frame.f_globals for frame in stack if with_globals]
    return deque(
        (name, scope[name], 0)
        for scope in {id(scope): scope for scope in scopes}.values()
        for name in sorted(filter(str.isidentifier, map(str, scope)))  # the path that resumes assigns in another order
        if name[:2] != "__" and name != "_"
    )


def _tensors(value: Any) -> list[Tensor]:
    """The items of a list or a dict that holds only tensors."""
    items = dict.values(value) if issubclass(type(value), dict) else value if type(value) in (list, tuple) else ()
    return list(items) if all(issubclass(type(item), Tensor) for item in items) else []


def _visit(name: str, value: Any, found: Found) -> Iterable[tuple[str, object]]:
    """Files a value under its role, and returns what lies within it."""
    kind = type(value)
    if issubclass(kind, dict | list | tuple):
        plain = list if issubclass(kind, list) else tuple
        items = dict.items(value) if issubclass(kind, dict) else enumerate(plain.__iter__(value))
        first = itertools.islice(items, _MOST_ITEMS)
        return [(f"{name}[{key!r}]", item) for key, item in first if isinstance(key, str | int)]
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


def _file(table: dict[str, Any], name: str, value: object) -> None:
    while name in table:  # two functions may each have a variable of one name
        name += "'"
    table[name] = value
