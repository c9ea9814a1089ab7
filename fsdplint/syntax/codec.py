"""Dataclasses, enums and collections as JSON text, for the cache. Unlike a pickle, the text cannot name code to run.

Anything but a number, a string, a bool or None is a list: a tag, then the parts.
"""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

Tag = int | str
Parts = Callable[[Any], Iterable[Any]]


class Form(NamedTuple):
    """How to store a class that is not just its fields."""

    tag: Tag
    parts: Parts
    build: Callable[..., Any]  # from the parts


_ATOMS = frozenset({str, int, float, bool, type(None)})
_TUPLE = "("
_FORMS = {
    "tuple": Form(_TUPLE, iter, lambda *parts: parts),
    "list": Form("[", iter, lambda *parts: list(parts)),
    "frozenset": Form("{", lambda value: sorted(value, key=repr), lambda *parts: frozenset(parts)),
    "dict": Form(":", dict.items, lambda *pairs: dict(pairs)),
    "bytes": Form("b", lambda value: (value.hex(),), bytes.fromhex),
}


class Codec:
    """`class_of` undoes `tag_of`, and raises ValueError for a class that must not be built. `forms` go by name."""

    def __init__(
        self, tag_of: Callable[[type], Tag], class_of: Callable[[Any], Any], forms: Mapping[str, Form]
    ) -> None:
        self._tag_of, self._class_of = tag_of, class_of
        self._forms = {**_FORMS, **forms}
        self._writers: dict[type, tuple[Tag, Parts]] = {}
        self._builders = {form.tag: form.build for form in self._forms.values()}

    def dumps(self, value: object) -> str:
        writers = self._writers

        def plain(value: Any) -> list[Any]:
            tag, parts = writers.get(type(value)) or self._writer(type(value))
            data: list[Any] = [tag]
            for part in parts(value):
                data.append(part if type(part) in _ATOMS else plain(part))
            return data

        return json.dumps(value if type(value) in _ATOMS else plain(value), separators=(",", ":"), check_circular=False)

    def loads(self, text: str) -> Any:
        builders = self._builders

        def build(data: list[Any]) -> Any:
            tag = data.pop(0)
            for index, part in enumerate(data):
                if type(part) is list:
                    data[index] = build(part)
            return tuple(data) if tag == _TUPLE else (builders.get(tag) or self._builder(tag))(*data)

        data = json.loads(text)
        return build(data) if type(data) is list else data

    def _writer(self, kind: Any) -> tuple[Tag, Parts]:
        if form := self._forms.get(kind.__name__):
            return self._writers.setdefault(kind, (form.tag, form.parts))
        names = ["name"] if type(kind) is enum.EnumMeta else [field.name for field in dataclasses.fields(kind)]
        parts: Parts = attrgetter(*names) if len(names) > 1 else lambda value: [getattr(value, name) for name in names]
        return self._writers.setdefault(kind, (self._tag_of(kind), parts))

    def _builder(self, tag: Tag) -> Callable[..., Any]:
        kind = self._class_of(tag)
        return self._builders.setdefault(tag, kind.__members__.__getitem__ if isinstance(kind, enum.EnumMeta) else kind)
