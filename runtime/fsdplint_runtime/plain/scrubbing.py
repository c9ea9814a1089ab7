"""Makes part of another library's checkpoint plain. Nothing will convert it back, so each change is recorded."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.live.payload import role_of
from fsdplint_runtime.plain import arrays, atoms, containers, trials
from fsdplint_runtime.plain.notes import NotPlain, type_name


class Scrubber:
    """With `strict`, an entry that has no plain form is taken out. Otherwise it stays as it is."""

    def __init__(self) -> None:
        self.converted: dict[Keys, str] = {}  # each with the name of its type
        self.removed: dict[Keys, str] = {}
        self.kept: dict[Keys, str] = {}
        self._open: set[int] = set()

    def scrub(self, value: Any, keys: Keys, strict: bool) -> Any:
        """A plain copy, or the value itself if it is plain. Raises `NotPlain` only with `strict`."""
        if atoms.is_plain(value) or isinstance(value, Tensor):
            return value
        try:
            return self._convert(value, keys, strict)
        except NotPlain:
            if strict:
                raise
            self.kept[keys] = type_name(value)
            return value

    def _convert(self, value: Any, keys: Keys, strict: bool) -> Any:
        if role_of(value) or id(value) in self._open:
            raise NotPlain(value)
        opened = (arrays.flatten(value)[0], True) if arrays.is_array(value) else containers.opened(value)
        if opened is None:
            if trials.is_allowed(value):
                return value
            plain = atoms.flatten(value)[0]
        elif isinstance(opened[0], Tensor):
            plain = opened[0]
        else:
            self._open.add(id(value))
            try:
                plain = self._contents(opened[0], keys, strict)
            finally:
                self._open.remove(id(value))
        if type(plain) is not type(value):
            self.converted[keys] = type_name(value)
        return plain

    def _contents(self, contents: containers.Container, keys: Keys, strict: bool) -> containers.Container:
        pairs = []
        for key, child in containers.entries(contents):
            try:
                pairs.append((atoms.flatten(key)[0], self.scrub(child, (*keys, key), strict)))
            except NotPlain:
                # A list with a gap would shift its members, so all of it goes.
                if not (strict and isinstance(contents, dict)):
                    raise
                self.removed[(*keys, key)] = type_name(child)
        return containers.rebuilt(contents, pairs)
