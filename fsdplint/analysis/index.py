"""What is known of the whole project without parsing it: where modules are, and which names may matter."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from fsdplint.syntax import ir
from fsdplint_rules.effects import EFFECTS
from fsdplint_rules.library import Library

# Calls of these names say nothing about which function is meant.
_AMBIGUOUS = frozenset(
    {"__init__", "__call__", "forward", "get", "update", "pop", "append", "extend", "add", "items", "keys", "values"}
    | {"format", "join", "split", "replace", "copy", "to", "apply", "print", "log", "info", "warning", "debug", "main"}
    | {"wrapper", "wrapped", "inner", "decorator", "func", "fn", "encode", "decode", "reset", "clear", "next"}
)


class Sources(Protocol):
    @property
    def root(self) -> str: ...
    @property
    def files(self) -> Sequence[str]: ...
    def outline(self, file: str) -> ir.Outline | None: ...
    def module(self, file: str) -> ir.Module | None: ...


class Index:
    """Answers are strings, so that a cache can ask again and see whether an outcome still holds."""

    def __init__(self, sources: Sources, library: Library) -> None:
        self._sources = sources
        self._library = library
        self._files = frozenset(sources.files)
        self._answers: dict[str, str] = {}
        self._seeds: dict[tuple[int, frozenset[str]], frozenset[str]] = {}
        self._asked: dict[str, str] = {}
        self._consulted: set[str] = set()

    def take_asked(self) -> tuple[tuple[str, str], ...]:
        """The questions and answers since the last time."""
        self.ask("names", " ".join(sorted(self._consulted)))
        asked, self._asked, self._consulted = self._asked, {}, set()
        return tuple(asked.items())

    def ask(self, *question: str) -> str:
        text = "\n".join(question)
        answer = self._asked[text] = self.answer(text)
        return answer

    def answer(self, question: str) -> str:
        if question not in self._answers:
            kind, *parts = question.split("\n")
            self._answers[question] = getattr(self, f"_{kind}")(*parts)
        return self._answers[question]

    def matters(self, calls: frozenset[str], file: str, interest: int) -> bool:
        """Whether code in `file` that calls these names may reach a library call of this interest."""
        self._consulted |= calls
        return self._matters(calls, file, interest)

    def _matters(self, calls: frozenset[str], file: str, interest: int) -> bool:
        return not (calls.isdisjoint(self._reaching[interest]) and calls.isdisjoint(self._seeds_of(file, interest)))

    def name_matters(self, name: str, interest: int) -> bool:
        self._consulted.add(name)
        return name in self._reaching[interest]

    def is_unit(self, file: str) -> bool:
        outline = self._sources.outline(file)
        if outline is None:
            return False
        return any(self._matters(part.calls, file, 2) for part in (outline, *outline.definitions))

    def _seeds_of(self, file: str, interest: int) -> frozenset[str]:
        hints = self._hints_by_file.get(file, frozenset())
        if (interest, hints) not in self._seeds:
            self._seeds[interest, hints] = frozenset(
                row.short
                for row in self._library.rows.values()
                if EFFECTS[row.effect].interest >= interest
                and (row.anywhere or not row.hints or not row.hints.isdisjoint(hints))
            )
        return self._seeds[interest, hints]

    @cached_property
    def _outlines(self) -> dict[str, ir.Outline]:
        return {file: outline for file in self._sources.files if (outline := self._sources.outline(file))}

    @cached_property
    def _hints_by_file(self) -> dict[str, frozenset[str]]:
        hints = frozenset().union(*{row.hints for row in self._library.rows.values()})
        return {file: hints & outline.words for file, outline in self._outlines.items()}

    @cached_property
    def _reaching(self) -> dict[int, frozenset[str]]:
        callers: defaultdict[str, set[str]] = defaultdict(set)
        direct: dict[int, set[str]] = {1: set(), 2: set()}
        for file, outline in self._outlines.items():
            seeds = [(names, self._seeds_of(file, interest)) for interest, names in direct.items()]
            for definition in outline.definitions:
                builds = definition.name in ("__init__", "__post_init__", "__new__")
                name = (definition.owner or "") if builds else definition.name
                if name not in _AMBIGUOUS:
                    for called in definition.calls:
                        callers[called].add(name)
                    for names, called_names in seeds:
                        if not definition.calls.isdisjoint(called_names):
                            names.add(name)
        return {interest: _closure(names, callers) for interest, names in direct.items()}

    @cached_property
    def _modules(self) -> dict[str, str]:
        """From a module's path, without its ending, to its file; a folder with no `__init__.py` has none."""
        modules: dict[str, str] = {}
        for file in self._files:
            folder = os.path.dirname(file)
            while folder not in modules and len(folder) >= len(self._sources.root) > 1:
                modules[folder] = ""
                folder = os.path.dirname(folder)
        for file in sorted(self._files, key=lambda file: file.endswith("__init__.py")):
            if file.endswith(".py"):
                modules[file.removesuffix(".py").removesuffix(os.sep + "__init__")] = file
        return modules

    @cached_property
    def _top_packages(self) -> dict[str, list[str]]:
        found: defaultdict[str, list[str]] = defaultdict(list)
        for path, file in self._modules.items():
            if file.endswith("__init__.py") and not self._modules.get(os.path.dirname(path)):
                found[os.path.basename(path)].append(path)
        return found

    def _names(self, words: str) -> str:
        names = [sorted(self._reaching[interest].intersection(words.split())) for interest in (1, 2)]
        return hashlib.sha256(repr(names).encode()).hexdigest()

    def _hints(self, file: str) -> str:
        return " ".join(sorted(self._hints_by_file.get(file, ())))

    def _file(self, path: str) -> str:
        """A module's file; "-" for a bare folder; nothing if there is no such module."""
        return self._modules.get(path, "") or ("-" if path in self._modules else "")

    def _top(self, name: str, folder: str) -> str:
        """The path of the top-level module that `import name` finds from a file in this folder."""
        library = name in self._library.packages
        while len(folder) >= len(self._sources.root) and folder != os.path.dirname(folder):
            for path in (os.path.join(folder, name), os.path.join(folder, "src", name)):
                in_package = bool(self._modules.get(os.path.dirname(path), "").endswith("__init__.py"))
                if path in self._modules and not (library and (in_package or not self._modules[path])):
                    # Inside a package, a sibling is found only by a script; a real top-level package goes first.
                    return self._top_packages[name][0] if in_package and self._is_unique(name) else path
            folder = os.path.dirname(folder)
        if os.path.basename(self._sources.root) == name and self._modules.get(self._sources.root):
            return self._sources.root
        return self._top_packages[name][0] if self._is_unique(name) and not library else ""

    def _is_unique(self, name: str) -> bool:
        return len(self._top_packages.get(name, ())) == 1

    def _dotted(self, file: str) -> str:
        path = os.path.splitext(file)[0].removesuffix(os.sep + "__init__")
        top = os.path.dirname(path)
        while self._modules.get(top, "").endswith("__init__.py"):
            top = os.path.dirname(top)
        return os.path.relpath(path, top).replace(os.sep, ".")

    def _word(self, word: str, file: str) -> str:
        return "yes" if file in self._outlines and word in self._outlines[file].words else ""

    def _anywhere(self, word: str) -> str:
        return "yes" if any(word in outline.words for outline in self._outlines.values()) else ""


def _closure(names: set[str], callers: dict[str, set[str]]) -> frozenset[str]:
    pending = list(names)
    while pending:
        found = callers.get(pending.pop(), set()) - names
        names |= found
        pending.extend(found)
    return frozenset(names)
