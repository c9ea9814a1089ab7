"""Values that hold no tensors and no live objects: numbers, names, keys and sets."""

from __future__ import annotations

import datetime
import enum
import pathlib
import sys
from collections.abc import Callable
from typing import Any

import torch

from fsdplint_runtime.private import is_a
from fsdplint_runtime.serialization.notes import Note, NotPlain, UnknownClass, class_note, noted_class

_AS_IS = frozenset({type(None), bool, float, complex, str, torch.dtype, torch.device, torch.Size})
_LONGEST_INT = 2000  # bits; the restricted unpickler lacks the opcode for more than 255 bytes
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_REVIVERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda text: int(text, 16),
    "empty bytes": lambda _: b"",
    "bytearray": lambda data: bytearray(data or b""),
    "range": lambda bounds: range(*bounds),
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "path": pathlib.Path,
    "posix path": pathlib.PurePosixPath,
    "windows path": pathlib.PureWindowsPath,
}


def is_plain(value: object) -> bool:
    kind = type(value)
    return (
        kind in _AS_IS
        or (isinstance(value, int) and kind is int and value.bit_length() <= _LONGEST_INT)
        or (kind is bytes and value != b"")
    )


def flatten(value: Any) -> tuple[Any, Note | None]:
    """The plain form of a value, which is hashable if the value is."""
    if is_plain(value):
        return value, None
    if isinstance(value, enum.Enum):
        return _flatten_member(value)
    if is_a(value, "numpy:generic"):
        if value.dtype.kind not in "biufcU" or is_a(value.item(), "numpy:generic"):
            raise NotPlain(value)
        return value.item(), {"kind": "numpy scalar", "dtype": value.dtype.str}
    if is_a(value, "numpy:dtype") and value.names is None:
        return value.str, {"kind": "numpy dtype"}
    if isinstance(value, tuple | set | frozenset):
        return _flatten_collection(value)
    plain, kind = _flatten_standard(value)
    return plain, {"kind": kind} if kind else None


def _flatten_standard(value: object) -> tuple[Any, str | None]:
    match value:
        case str():
            return str.__str__(value), None
        case float():
            return float(value), None
        case int():
            return (int(value), None) if value.bit_length() <= _LONGEST_INT else (hex(value), "int")
        case bytes():
            return (bytes(value), None) if value else ("", "empty bytes")
        case bytearray():
            return bytes(value) or "", "bytearray"
        case range():
            return (value.start, value.stop, value.step), "range"
        case datetime.datetime():
            return value.isoformat(), "datetime"
        case datetime.date():
            return value.isoformat(), "date"
        case datetime.timedelta():
            return (value.days, value.seconds, value.microseconds), "timedelta"
        case pathlib.Path():
            return str(value), "path"
        case pathlib.PurePath():
            return str(value), "posix path" if isinstance(value, pathlib.PurePosixPath) else "windows path"
    raise NotPlain(value)


def _flatten_member(member: enum.Enum) -> tuple[Any, Note]:
    note = {**class_note("enum", member), "name": member.name}
    try:
        return flatten(member.value)[0], note
    except NotPlain:
        return member.name, note


def _flatten_collection(value: tuple[Any, ...] | set[Any] | frozenset[Any]) -> tuple[Any, Note | None]:
    kind = "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set) else "frozenset"
    # Sets iterate in an order that differs from process to process, and ranks compare what they save.
    pairs = list(map(flatten, value)) if kind == "tuple" else sorted(map(flatten, value), key=repr)
    members = tuple(plain for plain, _ in pairs)
    if kind != "frozenset" and not any(note for _, note in pairs):
        return _COLLECTIONS[kind](members), None
    return members, {"kind": kind, "members": [note for _, note in pairs]}


def revive(plain: Any, note: Note | None, like: object = None) -> Any:
    """The inverse of `flatten`. `like` is the live value in its place, if there is one."""
    if note is None:
        return plain
    kind = note["kind"]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](revive(*pair) for pair in zip(plain, note["members"], strict=True))
    if kind == "enum":
        return _revive_member(plain, note, like)
    if kind == "numpy scalar":
        return numpy().dtype(note["dtype"]).type(plain)
    if kind == "numpy dtype":
        return numpy().dtype(plain)
    return _REVIVERS[kind](plain)


def _revive_member(plain: Any, note: Note, like: object) -> enum.Enum:
    kind = noted_class(note, like)
    if issubclass(kind, enum.Enum) and note["name"] in kind.__members__:
        return kind.__members__[note["name"]]  # type: ignore[no-any-return]
    if issubclass(kind, enum.Flag):  # a combination has no name of its own
        return kind(plain)  # type: ignore[no-any-return]
    raise UnknownClass(f"{note['class']}.{note['name']}")


def numpy() -> Any:
    """Torch imports NumPy if it is installed."""
    if "numpy" not in sys.modules:
        raise UnknownClass("numpy")
    return sys.modules["numpy"]
