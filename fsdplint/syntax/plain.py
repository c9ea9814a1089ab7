"""The lowered tree as JSON data, for the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any

from fsdplint.syntax import ir

# A list starts with a tag: one of these, or an index into _CLASSES.
_TUPLE, _BYTES, _FUNCTION, _CUT = -1, -2, -3, -4
_CLASSES: list[type] = [kind for kind in vars(ir).values() if isinstance(kind, type) and is_dataclass(kind)]
_SHAPES = {
    kind: (tag, tuple(attrgetter(field.name) for field in fields(kind)))
    for tag, kind in enumerate(_CLASSES)
    if kind is not ir.Function
}
_ATOMS = frozenset({str, int, float, bool, type(None)})


def to_plain(value: Any) -> Any:
    """A function that is parsed apart is stored as its key."""
    kind = type(value)
    if kind in _ATOMS:
        return value
    if kind is tuple:
        return [_TUPLE, *map(to_plain, value)]
    if kind in _SHAPES:
        tag, getters = _SHAPES[kind]
        return [tag, *[to_plain(get(value)) for get in getters]]
    if kind is bytes:
        return [_BYTES, value.hex()]
    if kind is ir.Function:
        return [_FUNCTION, value.name, sorted(value.words), sorted(value.calls), value.lines, to_plain(value.code())]
    return [_CUT, value.key]


def from_plain(data: Any, function_for: Callable[[int], ir.Function]) -> Any:
    def build(data: list[Any]) -> Any:
        tag = data[0]
        if tag >= _TUPLE:
            parts = [build(part) if type(part) is list else part for part in data[1:]]
            return tuple(parts) if tag == _TUPLE else _CLASSES[tag](*parts)
        if tag == _FUNCTION:
            code = build(data[5])
            return ir.Function(data[1], frozenset(data[2]), frozenset(data[3]), data[4], lambda: code)
        return bytes.fromhex(data[1]) if tag == _BYTES else function_for(data[1])

    return build(data)
