"""Which names lead to a library call of interest. It goes by names alone, so it errs towards too many.

In a large library that would draw in everything: a thousand model files use one decorator, which reaches a call that
shares its name with a saver. So files are told apart by their words. A plain one, which shows no sign of a training
job, is followed into but is no place to start; and a name that many plain files call does not lead on from them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from fsdplint.syntax import ir
from fsdplint_rules.effects import EFFECTS
from fsdplint_rules.library import Library

INTERESTS = (1, 2)
_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
# Calls of these names say nothing about which function is meant.
_AMBIGUOUS = frozenset(
    {"__init__", "__call__", "forward", "get", "update", "pop", "append", "extend", "add", "items", "keys", "values"}
    | {"format", "join", "split", "replace", "copy", "to", "apply", "print", "log", "info", "warning", "debug", "main"}
    | {"wrapper", "wrapped", "inner", "decorator", "func", "fn", "encode", "decode", "reset", "clear", "next"}
)
_MANY_FILES = 24
_SIGNS_OF_A_JOB = (
    *("rank", "master", "main_proc", "is_main", "process_index", "global_zero", "is_primary", "is_leader"),
    *("optimizer", "trainer", "fabric", "accelerator", "ckpt", "resume", "save", "_checkpoint"),
)
_FALSE_SIGNS = ("lora_rank", "step_rank", "checkpointing", "saved_tensors", "save_for_backward")


@dataclass(eq=False)
class _File:
    outline: ir.Outline
    hints: frozenset[str]
    calls: frozenset[str]  # anywhere in it
    direct: dict[int, list[str]]  # by interest: its names that call the library themselves
    wrappers: list[str]  # its aliases of a wrapper
    rank_tests: list[str]  # its names that ask the library for the rank

    @cached_property
    def has_signs(self) -> bool:
        words = " ".join(self.outline.words).lower()
        for word in _FALSE_SIGNS:
            words = words.replace(word, "")
        return any(sign in words for sign in _SIGNS_OF_A_JOB)


class Reach:
    """It outlives a check: `update` redoes only the work of outlines that are new."""

    def __init__(self, library: Library) -> None:
        self.names: dict[int, frozenset[str]] = {}  # by interest
        # To mention one of these is as good as a call: `cls = FSDP if sharded else DDP`.
        self.wrappers: frozenset[str] = frozenset()
        self._library = library
        self._hints = frozenset[str]().union(*{row.hints for row in library.rows.values()})
        self._wrap_rows = frozenset(row.short for row in library.rows.values() if row.effect == "wrap")
        self._rank_rows = frozenset(row.short for row in library.rows.values() if row.effect in ("rank", "is_first"))
        self._rank_tests: set[str] = set()
        self._files: dict[str, _File] = {}
        self._callers: defaultdict[str, list[tuple[str, _File]]] = defaultdict(list)
        self._common: set[str] = set()  # the names that many plain files call
        self._seeds: dict[tuple[int, frozenset[str]], frozenset[str]] = {}

    def update(self, outlines: Mapping[str, ir.Outline]) -> None:
        for file in [file for file, known in self._files.items() if outlines.get(file) is not known.outline]:
            old = self._files.pop(file)
            for name, calls in _edges(old.outline):
                for called in calls:
                    self._callers[called].remove((name, old))
        for file in outlines.keys() - self._files.keys():
            self._files[file] = self._add(outlines[file])
        files = self._files.values()
        self.wrappers = self._wrap_rows.union(*(file.wrappers for file in files))
        wrapping = [name for file in files for name in self._mentioning(file.outline)]
        self._rank_tests, self._common = {name for file in files for name in file.rank_tests}, set()
        for interest in INTERESTS:
            direct = (name for file in files for name in file.direct[interest])
            self.names[interest] = self._closure({*wrapping, *direct})

    def hints(self, file: str) -> frozenset[str]:
        """The words in a file that say which libraries it can call."""
        return self._files[file].hints if file in self._files else frozenset()

    def leads(self, calls: frozenset[str], words: frozenset[str], file: str, interest: int) -> bool:
        return not (
            calls.isdisjoint(self.names[interest])
            and calls.isdisjoint(self._seeds_for(self.hints(file), interest))
            and words.isdisjoint(self.wrappers)
        )

    def leads_from(self, file: str) -> bool:
        """Whether a walk that starts in this file can find what no other does."""
        known = self._files.get(file)
        if known is None or not self.leads(known.calls, known.outline.words, file, 2):
            return False
        direct = not known.calls.isdisjoint(self._seeds_for(known.hints, 2))
        return (
            direct
            or not self.wrappers.isdisjoint(known.outline.words)
            or self._is_script(known)
            or not self._is_plain(known)
        )

    def _is_plain(self, file: _File) -> bool:
        return not file.has_signs and file.calls.isdisjoint(self._rank_tests)

    def _is_script(self, file: _File) -> bool:
        defined = {each.owner or each.name for each in file.outline.definitions}
        started = file.outline.calls - self._common
        return "main" in defined or not (started.isdisjoint(defined) and started.isdisjoint(self.names[2]))

    def _add(self, outline: ir.Outline) -> _File:
        hints, edges, callers = self._hints & outline.words, list(_edges(outline)), self._callers
        seeds = {interest: self._seeds_for(hints, interest) for interest in INTERESTS}
        file = _File(
            outline,
            hints,
            outline.calls.union(*(definition.calls for definition in outline.definitions)),
            {key: [name for name, calls in edges if not calls.isdisjoint(names)] for key, names in seeds.items()},
            [new for new, old in outline.aliases if old in self._wrap_rows and new not in _AMBIGUOUS],
            [name for name, calls in edges if not calls.isdisjoint(self._rank_rows)],
        )
        for name, calls in edges:
            caller = name, file
            for called in calls:
                callers[called].append(caller)
        return file

    def _mentioning(self, outline: ir.Outline) -> list[str]:
        if self.wrappers.isdisjoint(outline.words):
            return []
        names = (_name(each) for each in outline.definitions if not self.wrappers.isdisjoint(each.mentions))
        return [name for name in names if name not in _AMBIGUOUS]

    def _seeds_for(self, hints: frozenset[str], interest: int) -> frozenset[str]:
        if (interest, hints) not in self._seeds:
            self._seeds[interest, hints] = frozenset(
                row.short
                for row in self._library.rows.values()
                if EFFECTS[row.effect].interest >= interest
                and (row.anywhere or not row.hints or not row.hints.isdisjoint(hints))
            )
        return self._seeds[interest, hints]

    def _closure(self, names: set[str]) -> frozenset[str]:
        found = names
        while found:
            found = {caller for name in found for caller, _ in self._callers_of(name)} - names
            names |= found
        return frozenset(names)

    def _callers_of(self, name: str) -> list[tuple[str, _File]]:
        callers = self._callers.get(name, [])
        plain = set(filter(self._is_plain, {file for _, file in callers})) if len(callers) > _MANY_FILES else ()
        if len(plain) <= _MANY_FILES:
            return callers
        self._common.add(name)
        return [caller for caller in callers if caller[1] not in plain]


def _name(definition: ir.Definition) -> str:
    return (definition.owner or "") if definition.name in _CONSTRUCTORS else definition.name


def _edges(outline: ir.Outline) -> Iterator[tuple[str, frozenset[str]]]:
    """Each name that a file defines, with the names that a call of it goes on to call."""
    defined = [(_name(definition), definition.calls) for definition in outline.definitions]
    defined += [(new, frozenset((old,))) for new, old in outline.aliases]
    return (edge for edge in defined if edge[0] not in _AMBIGUOUS)
