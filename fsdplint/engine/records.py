"""Findings and diagnostics as JSON text, and back. Reading builds nothing but fsdplint's own dataclasses and enums."""

from __future__ import annotations

import dataclasses
import enum
import json
from functools import cache
from importlib import import_module
from typing import Any

_HOMES = ("fsdplint_rules.", "fsdplint.engine.", "fsdplint.diagnostics")
_ATOMS = frozenset({str, int, float, bool, type(None)})
_COLLECTIONS: dict[str, Any] = {"(": tuple, "[": list, "{": frozenset, ":": dict}


def dumps(value: object) -> str:
    return json.dumps(_plain(value), separators=(",", ":"), check_circular=False)


def loads(text: str) -> Any:
    return _built(json.loads(text))


def _plain(value: Any) -> Any:
    kind: Any = type(value)
    if kind in _ATOMS:
        return value
    if kind is tuple or kind is list:
        return ["(" if kind is tuple else "[", *map(_plain, value)]
    if kind is frozenset:
        return ["{", *sorted(map(_plain, value), key=repr)]
    if kind is dict:
        return [":", *map(_plain, value.items())]
    if isinstance(value, enum.Enum):
        return [_tag(kind), value.name]
    if kind.__name__ == "Condition":  # its tests mean nothing outside the analysis that made them
        return ["?", *map(_plain, value.ranks)]
    return [_tag(kind), *[_plain(getattr(value, name)) for name in _fields(kind)]]


def _built(data: Any) -> Any:
    if type(data) is not list:
        return data
    tag, parts = data[0], [_built(part) if type(part) is list else part for part in data[1:]]
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](parts)
    if tag == "?":
        from fsdplint_rules.conditions import only

        return only(*parts)
    kind = _class(tag)
    return kind[parts[0]] if isinstance(kind, enum.EnumMeta) else kind(*parts)


@cache
def _tag(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


@cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


@cache
def _class(tag: str) -> Any:
    module, _, name = tag.rpartition(".")
    if module.startswith(_HOMES) and not module.endswith("__main__"):
        kind = getattr(import_module(module), name, None)
        if isinstance(kind, enum.EnumMeta) or (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
            return kind
    raise ValueError(f"{tag} is not a class that the cache holds")
