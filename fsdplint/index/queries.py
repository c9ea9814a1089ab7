"""What is known of the whole project without parsing it: where modules are, and which names may matter."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from fsdplint.index.reach import INTERESTS, Reach
from fsdplint.syntax import ir
from fsdplint_rules.library import Library

_OF_PATHS = ("file\n", "top\n", "dotted\n")  # the questions whose answers follow from the list of files
_MOST_ANSWERS = 50_000  # that are handed on, lest a long-lived process grow


class Sources(Protocol):
    @property
    def root(self) -> str: ...
    @property
    def files(self) -> Sequence[str]: ...
    def outline(self, file: str) -> ir.Outline | None: ...
    def module(self, file: str) -> ir.Module | None: ...


class Index:
    """Answers are strings, so that a cache can ask again and see whether an outcome still holds."""

    def __init__(self, sources: Sources, library: Library, previous: Index | None = None) -> None:
        """`previous`, of the same project and library, saves work and is of no use afterwards."""
        self.sources = sources
        self.library = library
        self._files = frozenset(sources.files)
        self._outlines = {file: outline for file in sources.files if (outline := sources.outline(file))}
        self._reach: Reach = previous._reach if previous else Reach(library)
        self._answers: dict[str, str] = {}
        self._asked: dict[str, str] = {}
        self._consulted: set[str] = set()
        names = dict(self._reach.names)
        self._reach.update(self._outlines)
        if previous and previous._files == self._files and len(previous._answers) < _MOST_ANSWERS:
            lasting: tuple[str, ...] = (*_OF_PATHS, "names\n") if names == self._reach.names else _OF_PATHS
            if self._same_methods(previous._outlines):
                lasting += ("methods\n",)
            self._answers = {key: answer for key, answer in previous._answers.items() if key.startswith(lasting)}

    def _same_methods(self, before: dict[str, ir.Outline]) -> bool:
        def defined(outline: ir.Outline) -> list[tuple[str, str | None]]:
            return [(each.name, each.owner) for each in outline.definitions]

        return before.keys() == self._outlines.keys() and all(
            outline is before[file] or defined(outline) == defined(before[file])
            for file, outline in self._outlines.items()
        )

    def module(self, file: str) -> ir.Module | None:
        return self.sources.module(file)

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

    def matters(self, function: ir.Function, file: str, interest: int) -> bool:
        """Whether this function of `file` may reach a library call of this interest."""
        calls = function.calls
        self._consulted |= calls
        return self._reach.leads(calls, function.words, file, interest)

    def name_matters(self, name: str, interest: int) -> bool:
        self._consulted.add(name)
        return name in self._reach.names[interest]

    def is_unit(self, file: str) -> bool:
        return self._reach.leads_from(file)

    @cached_property
    def _modules(self) -> dict[str, str]:
        """From a module's path, without its ending, to its file; a folder with no `__init__.py` has none."""
        modules: dict[str, str] = {}
        for file in self._files:
            folder = os.path.dirname(file)
            while folder not in modules and len(folder) >= len(self.sources.root) > 1:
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
        names = [sorted(self._reach.names[interest].intersection(words.split())) for interest in INTERESTS]
        return hashlib.sha256(repr(names).encode()).hexdigest()

    def _hints(self, file: str) -> str:
        words = self._outlines[file].words if file in self._outlines else ()
        return " ".join([*sorted(self._reach.hints(file)), "&", *sorted(self._reach.wrappers.intersection(words))])

    def _file(self, path: str) -> str:
        """A module's file; "-" for a bare folder; nothing if there is no such module."""
        return self._modules.get(path, "") or ("-" if path in self._modules else "")

    def _top(self, name: str, folder: str) -> str:
        """The path of the top-level module that `import name` finds from a file in this folder."""
        library = name in self.library.packages
        while len(folder) >= len(self.sources.root) and folder != os.path.dirname(folder):
            for path in (os.path.join(folder, name), os.path.join(folder, "src", name)):
                in_package = bool(self._modules.get(os.path.dirname(path), "").endswith("__init__.py"))
                if path in self._modules and not (library and (in_package or not self._modules[path])):
                    # Inside a package, a sibling is found only by a script; a real top-level package goes first.
                    return self._top_packages[name][0] if in_package and self._is_unique(name) else path
            folder = os.path.dirname(folder)
        if os.path.basename(self.sources.root) == name and self._modules.get(self.sources.root):
            return self.sources.root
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

    def _methods(self, name: str) -> str:
        """The file and class of each method of this name."""
        holders = sorted(file for file, outline in self._outlines.items() if name in outline.words)
        found = ((file, each) for file in holders for each in self._outlines[file].definitions)
        return "\n".join(f"{file}\t{each.owner}" for file, each in found if each.name == name and each.owner)

    def _anywhere(self, word: str) -> str:
        return "yes" if any(word in outline.words for outline in self._outlines.values()) else ""
