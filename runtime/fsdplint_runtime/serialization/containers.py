"""Values that hold other values, each seen as a dict, a list or a tuple."""

from __future__ import annotations

import argparse
import collections
import copy
import dataclasses
import types
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence
from typing import Any

import torch

from fsdplint_runtime.serialization.notes import Note, UnknownClass, class_note, noted_class

PLAIN = (dict, list, tuple, collections.OrderedDict, collections.Counter)
KINDS = ("defaultdict", "deque", "namespace", "simple namespace", "dataclass", "named tuple", "mapping", "sequence")
_FACTORIES = {kind.__name__: kind for kind in (list, dict, set, int, float, str, bool, collections.Counter)}
_NAMESPACES = (argparse.Namespace, types.SimpleNamespace)

Container = dict[Any, Any] | list[Any] | tuple[Any, ...]


def opened(value: Any) -> tuple[Container, Note | None] | None:
    """The contents of a container, one level deep; None for anything else."""
    if type(value) in PLAIN:
        return value, None
    if isinstance(value, _NAMESPACES):
        return dict(vars(value)), {"kind": "namespace" if isinstance(value, argparse.Namespace) else "simple namespace"}
    if has_fields(value):
        names = (field.name for field in dataclasses.fields(value))
        fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
        return {**fields, **_extra_attributes(value)}, class_note("dataclass", value)
    if isinstance(value, collections.defaultdict):
        name = next((name for name, kind in _FACTORIES.items() if value.default_factory is kind), None)
        return dict(value), {"kind": "defaultdict", "factory": name}
    if isinstance(value, Mapping):
        return dict(value.items()), class_note("mapping", value)
    if isinstance(value, collections.deque):
        return list(value), {"kind": "deque", "maxlen": value.maxlen}
    if isinstance(value, tuple) and not isinstance(value, torch.Size):
        return tuple(value), class_note("named tuple", value)
    if isinstance(value, MutableSequence) and not isinstance(value, bytearray):
        return list(value), class_note("sequence", value)
    return None


def _extra_attributes(value: object) -> dict[str, Any]:
    """What `__post_init__` or later code added to a dataclass."""
    return {name: held for name, held in getattr(value, "__dict__", {}).items() if not name.startswith("__")}


def has_fields(value: object) -> bool:
    return isinstance(value, _NAMESPACES) or (dataclasses.is_dataclass(type(value)) and not isinstance(value, type))


def entries(container: Container) -> Iterable[tuple[Any, Any]]:
    return container.items() if isinstance(container, dict) else enumerate(container)


def rebuilt(container: Container, pairs: Iterable[tuple[Any, Any]]) -> Container:
    """A container of the same plain type with these entries."""
    if isinstance(container, dict):
        return type(container)(dict(pairs))
    return type(container)(value for _, value in pairs)


def can_refill(live: object, contents: Container) -> bool:
    if isinstance(contents, dict):
        frozen = getattr(getattr(type(live), "__dataclass_params__", None), "frozen", False)
        return not frozen if has_fields(live) else isinstance(live, MutableMapping) and not _read_only(live)
    return isinstance(contents, list) and isinstance(live, MutableSequence) and not isinstance(live, bytearray)


def _read_only(mapping: MutableMapping[Any, Any]) -> bool:
    """Some configuration classes pass for mutable, and then refuse. Trying on a copy shows which."""
    if type(mapping) in PLAIN:
        return False
    try:
        copy.copy(mapping).update(dict(mapping.items()))
    except Exception:
        return True
    return False


def refill(live: Any, contents: Container | set[Any]) -> None:
    """Give a live container the saved contents. An object keeps the fields that it has gained since."""
    if isinstance(contents, dict) and has_fields(live):
        for name, value in contents.items():
            object.__setattr__(live, name, value)
    elif isinstance(contents, dict):
        # A mapping of another class may forbid deletion, so it is emptied only if it must be.
        if list(live) != list(contents)[: len(live)]:
            live.clear()
        for key, value in contents.items():
            live[key] = value
    else:
        live.clear()
        (live.update if isinstance(contents, set) else live.extend)(contents)


def revive(contents: Any, note: Note | None, like: Any) -> Any:
    """A new container of the noted kind. No constructor of a class that the checkpoint names is run."""
    kind = note and note["kind"]
    if note is None or kind not in KINDS:
        return contents
    if kind == "namespace":
        return argparse.Namespace(**contents)
    if kind == "simple namespace":
        return types.SimpleNamespace(**contents)
    if kind == "deque":
        return collections.deque(contents, note["maxlen"])
    if kind == "defaultdict":
        return collections.defaultdict(getattr(like, "default_factory", _FACTORIES.get(note["factory"])), contents)
    return _instance(noted_class(note, like), contents, like)


def _instance(kind: Any, contents: Any, like: Any) -> Any:
    if issubclass(kind, tuple) and len(getattr(kind, "_fields", ())) == len(contents):
        return tuple.__new__(kind, contents)
    if dataclasses.is_dataclass(kind):
        made = copy.copy(like) if type(like) is kind else object.__new__(kind)  # type: ignore[arg-type]
    elif type(like) is kind and can_refill(like, contents):
        made = copy.copy(like)
    else:
        raise UnknownClass(kind.__qualname__)
    refill(made, contents)
    return made
