"""Which library calls a piece of code makes itself, judged by its names and its file's imports."""

from __future__ import annotations

import builtins
import fnmatch
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from fsdplint_rules.effects import EFFECTS
from fsdplint_rules.library import Library, Row

# What code may do, as bits.
VALUE = 1  # make a value that the library models describe
CONTEXT = 2  # do something that bears on an event: touch a file, step an optimizer, read a clock
EVENT = 4  # wrap, save, load or communicate
ASKS_RANK = 8  # ask which rank it is on
SETUP = 16  # wrap a model, or build what trains it
MAYBE = 32  # make an event, if an object of unknown class is of one of the project's
STORES = 256  # take, save, load or restore a state

_BUILT_IN = frozenset(dir(builtins))
_PLAIN_PYTHON = ("builtin", "same", "partial", "exit", "progress", "copy", "replace", "tolerate", "exit_stack")
_OF_RANKS = ("rank", "is_first", "first_only")
_OF_SETUP = ("wrap", "optimizer", "scheduler", "setup", "prepare", "engine", "accelerator", "fabric", "instantiate")
# To mention one of these is as good as a call: `cls = FSDP if sharded else DDP`.
_BY_MENTION = ("wrap", "collective", "save", "save_sharded", "load", "load_sharded", "first_only")


def _bits(row: Row) -> int:
    if row.options.get("source") == "process":
        return 0
    interest = EFFECTS[row.effect].interest
    bits = (0 if row.effect in _PLAIN_PYTHON else VALUE, VALUE | CONTEXT, VALUE | CONTEXT | EVENT)[interest]
    bits |= STORES if not {"save", "load", "state"}.isdisjoint(row.effect.split("_")) else 0
    return bits | (ASKS_RANK if row.effect in _OF_RANKS else 0) | (SETUP if row.effect in _OF_SETUP else 0)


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
        self.modules = self.hints | {_module(row) for row in library.rows.values()}  # words that tell which is meant
        self._names = frozenset(self._rows)
        # Each of these gives the bits for a mention and for a call, and is asked the same for most functions.
        self._target, self._matching = cache(self._of_target), cache(self._of_patterns)
        self._member, self._method = cache(self._of_member), cache(self._of_method)

    def of_imported(
        self, names: frozenset[str], called: frozenset[str], targets: Mapping[str, str], packages: frozenset[str]
    ) -> int:
        """`targets` are the imports that the code uses, by their last names."""
        bits = 0
        for name, target in targets.items():
            bits |= self._target(target)[name in called]
        packages = frozenset([self._library.join("", package).partition(".")[0] for package in packages])
        listed = names & self._names
        modules = (names | packages) & self.modules
        for package in packages.intersection(self._patterns):
            for name in (listed | (names & called)) - _BUILT_IN:
                bits |= self._matching(package, name, modules)[name in called]
        for name in listed:
            bits |= self._member(name, modules, packages)[name in called]
        return bits

    def of_attributes(self, names: frozenset[str], called: frozenset[str], hints: frozenset[str]) -> int:
        bits = 0
        for name in names & self._names:
            bits |= self._method(name, hints)[name in called]
        return bits

    def _of_target(self, target: str) -> tuple[int, int]:
        row = self._library.row(self._library.canonical(target))
        return _both([row] if row else [])

    def _of_patterns(self, package: str, name: str, modules: frozenset[str]) -> tuple[int, int]:
        """`torch.optim.[A-Z]*` fits only in code that mentions `optim`."""
        patterns = self._patterns[package]
        return _both([row for pattern, row in patterns if _module(row) in modules and pattern.match(name)])

    def _of_member(self, name: str, modules: frozenset[str], packages: frozenset[str]) -> tuple[int, int]:
        """What a name may mean that is read off a module. The project's own modules may pass on a library's."""
        found = []
        for row in self._rows[name]:
            near = _module(row) in modules or _module(row) == "builtins" or not row.hints.isdisjoint(modules)
            if near or row.name in self._library.user or (name[0].isupper() and _package(row) in packages):
                found.append(row)
        return _both(found)

    def _of_method(self, name: str, hints: frozenset[str]) -> tuple[int, int]:
        library = self._library
        rows = (row for row in self._rows[name] if row.name in library.user or library.row(row.name.rpartition(".")[0]))
        likely = (row for row in rows if row.anywhere or not row.hints or not row.hints.isdisjoint(hints))
        return _both([row for row in likely if _bits(row) != VALUE])


def _both(rows: list[Row]) -> tuple[int, int]:
    """The bits for a mention, and for a call."""
    mentioned = called = 0
    for row in rows:
        called |= _bits(row)
        is_function = not row.name.rpartition(".")[0].rpartition(".")[2][:1].isupper()
        mentioned |= _bits(row) if row.attribute or (is_function and row.effect in _BY_MENTION) else 0
    return mentioned, called


def _module(row: Row) -> str:
    return row.name.split(".")[-2]


def _package(row: Row) -> str:
    return row.name.partition(".")[0]
