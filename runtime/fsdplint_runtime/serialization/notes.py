"""Notes on converted values, and the classes that they name."""

from __future__ import annotations

import sys
from typing import Any

Note = dict[str, Any]


class NotPlain(Exception):
    """A value has no plain form."""

    def __init__(self, value: object) -> None:
        super().__init__(type_name(value))
        self.value = value


class UnknownClass(Exception):
    """A note names a class that this process has not defined."""


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def class_note(kind: str, value: object) -> Note:
    return {"kind": kind, "module": type(value).__module__, "class": type(value).__qualname__}


def noted_class(note: Note, like: object) -> Any:
    """The class of `like` if the note names it, else one that is loaded already. A checkpoint imports nothing."""
    if type(like).__qualname__ == note["class"]:
        return type(like)
    found: object = sys.modules.get(note["module"])
    for step in note["class"].split("."):
        found = getattr(found, "__dict__", {}).get(step)
    if not isinstance(found, type):
        raise UnknownClass(note["class"])
    return found
