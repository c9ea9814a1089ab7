"""Which library calls a piece of code makes itself, judged by its names and its file's imports."""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable

from fsdplint_rules.effects import EFFECTS
from fsdplint_rules.library import Library, Row

# What code may do, as bits.
VALUE = 1  # make a value that the library models describe
CONTEXT = 2  # do something that bears on an event: touch a file, step an optimizer, read a clock
EVENT = 4  # wrap, save, load or communicate
RANK = 8  # ask which rank it is on
SETUP = 16  # wrap a model, or build what trains it

_PLAIN_PYTHON = ("builtin", "same", "partial", "exit", "progress", "copy", "tolerate", "exit_stack")
_OF_RANKS = ("rank", "is_first", "first_only", "environment")
_OF_SETUP = ("wrap", "optimizer", "scheduler", "setup", "prepare", "engine", "accelerator", "fabric", "instantiate")
# To mention one of these is as good as a call: `cls = FSDP if sharded else DDP`.
_BY_MENTION = ("wrap", "collective", "save", "save_sharded", "load", "load_sharded", "first_only")


def _bits(row: Row) -> int:
    if row.options.get("source") == "process":
        return 0
    interest = EFFECTS[row.effect].interest
    bits = (0 if row.effect in _PLAIN_PYTHON else VALUE, VALUE | CONTEXT, VALUE | CONTEXT | EVENT)[interest]
    return bits | (RANK if row.effect in _OF_RANKS else 0) | (SETUP if row.effect in _OF_SETUP else 0)


class Seeds:
    def __init__(self, library: Library) -> None:
        self.hints = frozenset[str]().union(*{row.hints for row in library.rows.values()})
        self._library = library
        self._rows: defaultdict[str, list[Row]] = defaultdict(list)
        self._patterns: defaultdict[str, list[tuple[re.Pattern[str], Row]]] = defaultdict(list)
        for row in filter(_bits, library.rows.values()):
            if "*" in row.short:
                self._patterns[_package(row)].append((re.compile(fnmatch.translate(row.short)), row))
            else:
                self._rows[row.short].append(row)
        self._tables: dict[tuple[frozenset[str], frozenset[str]], Table] = {}

    def table(self, hints: frozenset[str], packages: Iterable[str]) -> Table:
        """For code in a file with these hints, that uses imports from these packages."""
        key = hints, frozenset(packages)
        if key not in self._tables:
            self._tables[key] = Table(self, *key)
        return self._tables[key]

    def rows(self, name: str, hints: frozenset[str], packages: frozenset[str], *, imported: bool) -> list[Row]:
        """What a name may mean: as it is imported, or else as an attribute of an object."""
        library, found = self._library, []
        packages = frozenset(library.join("", package).partition(".")[0] for package in packages) | {"builtins"}
        for row in self._rows.get(name, ()):
            hinted = not row.hints.isdisjoint(hints) or row.name in library.user
            if imported:
                found += [row] if hinted or _package(row) in packages else []
            elif row.name in library.user or library.row(row.name.rpartition(".")[0]):
                found += [row] if (hinted or row.anywhere or not row.hints) and _bits(row) != VALUE else []
        for package in packages if imported else ():
            found += [row for pattern, row in self._patterns.get(package, ()) if pattern.match(name)]
        return found


class Table:
    def __init__(self, seeds: Seeds, hints: frozenset[str], packages: frozenset[str]) -> None:
        self._seeds, self._hints, self._packages = seeds, hints, packages
        self._known: dict[bool, dict[str, tuple[int, int]]] = {True: {}, False: {}}

    def bits(self, names: Iterable[str], called: frozenset[str], *, imported: bool) -> int:
        known, bits = self._known[imported], 0
        for name in names:
            if name not in known:
                mentioned = when_called = 0
                for row in self._seeds.rows(name, self._hints, self._packages, imported=imported):
                    when_called |= _bits(row)
                    mentioned |= _bits(row) if row.attribute or (imported and row.effect in _BY_MENTION) else 0
                known[name] = mentioned, when_called
            bits |= known[name][name in called]
        return bits


def _package(row: Row) -> str:
    return row.name.partition(".")[0]
