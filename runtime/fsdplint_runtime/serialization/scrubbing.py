"""Makes part of another library's checkpoint plain. Nothing will convert it back, so each change is recorded."""

from __future__ import annotations

import enum
import itertools
import operator
from pathlib import PurePath
from typing import Any

from torch import Tensor

from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.live.payload import role_of
from fsdplint_runtime.private import is_a
from fsdplint_runtime.serialization import arrays, atoms, containers, trials
from fsdplint_runtime.serialization.notes import NotPlain, type_name


class Scrubber:
    def __init__(self) -> None:
        self.converted: dict[Keys, str] = {}  # each with the name of its type
        self.removed: dict[Keys, str] = {}
        self.kept: dict[Keys, str] = {}
        self.changed: list[Keys] = []  # removed, or converted to something that code could tell from what it was
        self._open: set[int] = set()

    def spare(self, value: Any, keys: Keys) -> Any:
        """For state that a resume hands back to its owner, which would go on with a list in place of its deque.

        Only those of NumPy's numbers that compute as Python's do are converted.
        """
        if atoms.is_plain(value) or isinstance(value, Tensor) or id(value) in self._open:
            return value
        if any(is_a(value, f"numpy:{kind}") for kind in ("float64", "int64", "bool_")):
            self.converted[keys] = type_name(value)
            return value.item()
        if type(value) not in containers.PLAIN:
            if not trials.is_allowed(value):
                self.kept[keys] = type_name(value)
            return value
        self._open.add(id(value))
        old = list(containers.entries(value))
        new = [(self.spare(key, (*keys, key)), self.spare(child, (*keys, key))) for key, child in old]
        self._open.remove(id(value))
        same = all(map(operator.is_, itertools.chain(*old), itertools.chain(*new)))
        return value if same else containers.rebuilt(value, new)

    def scrub(self, value: Any, keys: Keys) -> Any:
        """A plain copy, without the entries that have no plain form. Raises `NotPlain` if it has none itself."""
        if atoms.is_plain(value) or isinstance(value, Tensor):
            return value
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
                plain = self._contents(opened[0], keys)
            finally:
                self._open.remove(id(value))
        if type(plain) is not type(value):
            self.converted[keys] = type_name(value)
            if opened or not _stands_for(plain, value):
                self.changed.append(keys)
        return plain

    def _contents(self, contents: containers.Container, keys: Keys) -> containers.Container:
        pairs = []
        for key, child in containers.entries(contents):
            try:
                if not _stands_for(plain := atoms.flatten(key)[0], key):
                    self.changed.append((*keys, key))
                pairs.append((plain, self.scrub(child, (*keys, key))))
            except NotPlain:
                # A list with a gap would shift its members, so all of it goes.
                if not isinstance(contents, dict):
                    raise
                self.removed[(*keys, key)] = type_name(child)
                self.changed.append((*keys, key))
        return containers.rebuilt(contents, pairs)


def _stands_for(plain: object, value: object) -> bool:
    """As a float does for NumPy's, and text for a path. An enum's member is compared by identity."""
    return plain is value or isinstance(value, PurePath) or (not isinstance(value, enum.Enum) and plain == value)
