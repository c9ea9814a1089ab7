"""What is known of the whole project without parsing it: where modules are, and what each function may do."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from fsdplint.index.collected import holds_tests
from fsdplint.index.reach import Reach, Solution, module_name
from fsdplint.index.top_levels import TopLevel
from fsdplint.syntax import ir
from fsdplint_rules.library import Library
from fsdplint_rules.places import Site

_OF_PATHS = ("file\n", "top\n", "dotted\n")  # the questions whose answers follow from the list of files
_OF_REACH = ("bits\n", "name\n", "method\n")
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

    def __init__(
        self, sources: Sources, library: Library, previous: Index | None = None, solution: Solution | None = None
    ) -> None:
        """`previous`, of the same project and library, saves work and is of no use afterwards.

        So does the `solution` of an index of the same outlines.
        """
        self.sources = sources
        self.library = library
        self._files = frozenset(sources.files)
        self._outlines = {file: outline for file in sources.files if (outline := sources.outline(file))}
        self._answers: dict[str, str] = {}
        self._asked: dict[str, str] = {}
        self.sites: dict[ir.Expr | ir.Stmt, Site] = {}  # that walks have made, for the next
        self._parsed: dict[str, dict[str, int]] = {}
        self._top_levels: dict[str, TopLevel] = previous._top_levels if previous else {}
        same_files = previous is not None and previous._files == self._files
        self._packages: frozenset[str] = previous._packages if previous and same_files else self._importable()
        self._reach: Reach = previous._reach if previous else Reach(library, self._outlines, self._packages, solution)
        self.plain_calls = self._reach.plain_calls
        same_reach = self._reach.update(self._outlines, self._packages)
        if previous and same_files and len(previous._answers) < _MOST_ANSWERS:
            lasting: tuple[str, ...] = (*_OF_PATHS, *_OF_REACH) if same_reach else _OF_PATHS
            if self._same_methods(previous._outlines):
                lasting += ("methods\n",)
            self._answers = {key: answer for key, answer in previous._answers.items() if key.startswith(lasting)}

    @property
    def solution(self) -> Solution:
        return self._reach.solution

    def _same_methods(self, before: dict[str, ir.Outline]) -> bool:
        def defined(outline: ir.Outline) -> list[tuple[str, str | None]]:
            return [(each.name, each.owner) for each in outline.definitions]

        return before.keys() == self._outlines.keys() and all(
            outline is before[file] or defined(outline) == defined(before[file])
            for file, outline in self._outlines.items()
        )

    def _importable(self) -> frozenset[str]:
        """The names that an import of one of the project's modules can start with."""
        return frozenset(("", *map(os.path.basename, self._modules))) - sys.stdlib_module_names - {"torch"}

    def top_level(self, file: str) -> TopLevel | None:
        module = self.sources.module(file)
        if module is not None and (file not in self._top_levels or self._top_levels[file].module is not module):
            self._top_levels[file] = TopLevel(module)
        return self._top_levels[file] if module else None

    def take_asked(self) -> tuple[tuple[str, str], ...]:
        """The questions and answers since the last time."""
        asked, self._asked = self._asked, {}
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

    def reach(self, file: str, name: str) -> int:
        """What a `function`, a `Class.method`, any method of a `Class.`, may do, or the `TOP_LEVEL` does itself."""
        answer = self.ask("bits", file)
        if answer not in self._parsed:
            self._parsed[answer] = {key: int(bits) for key, bits in map(str.split, answer.splitlines())}
        return self._parsed[answer].get(name, 0)

    def name_reach(self, name: str) -> int:
        """What any function or method of this name may do."""
        return int(self.ask("name", name))

    def method_reach(self, name: str) -> int:
        """What a method of this name may do, unless common library objects have one too."""
        return int(self.ask("method", name))

    def is_unit(self, file: str, *, tests: bool) -> bool:
        outline = self._outlines.get(file)
        return outline is not None and self._reach.joins(file) and (tests or not self._tests(file))

    def importers(self, file: str) -> list[str]:
        """The files that may import this one."""
        name = module_name(file)
        holders = (other for other, outline in self._outlines.items() if name in outline.words and other != file)
        return [other for other in holders if any(name in t.split(".") for _, t in self._outlines[other].imports)]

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

    def _bits(self, file: str) -> str:
        return "\n".join(f"{name} {bits}" for name, bits in sorted(self._reach.of_file(file).items()))

    def _name(self, name: str) -> str:
        return str(self._reach.of_name(name))

    def _method(self, name: str) -> str:
        return str(self._reach.of_method(name))

    def _script(self, file: str) -> str:
        return "yes" if file in self._outlines and self._outlines[file].is_script else ""

    def _tests(self, file: str) -> str:
        return "yes" if file in self._outlines and holds_tests(file, self._outlines[file]) else ""

    @cached_property
    def _decorated(self) -> dict[str, list[str]]:
        """By a name in a decorator: the file and the name of each top-level definition that has it."""
        found: defaultdict[str, list[str]] = defaultdict(list)
        for file, outline in self._outlines.items():
            functions = [(each.name, each.decorators) for each in outline.definitions if not each.owner]
            classes = [(cls.name, cls.decorators) for cls in outline.classes]
            uses = [(word, name) for name, decorators in functions + classes for word in decorators]
            for word, name in uses if uses and not self._tests(file) else ():
                found[word].append(f"{file}\t{name}")
        return found

    def _registries(self, file: str) -> str:
        """Each variable or class of a file that decorators may fill, with the definitions that they are put on."""
        outline, lines = self._outlines.get(file), []
        if outline is None:
            return ""
        users = [each for each in outline.definitions if each.name in self._decorated and not each.owner]
        for name in (*(name for name, _ in outline.variables), *(cls.name for cls in outline.classes)):
            ways = (name, *(each.name for each in users if name in each.names))
            lines += [f"{name}\t{place}" for way in ways for place in self._decorated.get(way, ())]
        return "\n".join(sorted(set(lines)))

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
        found = ((file, each) for file in holders if not self._tests(file) for each in self._outlines[file].definitions)
        return "\n".join(f"{file}\t{each.owner}" for file, each in found if each.name == name and each.owner)

    def _builders(self, cls: str, keyword: str) -> str:
        """The files that may call a class with this keyword."""
        holders = (
            file for file, outline in self._outlines.items() if cls in outline.words and keyword in outline.words
        )
        return "\n".join(sorted(file for file in holders if not self._tests(file)))

    def _anywhere(self, word: str) -> str:
        return "yes" if any(word in outline.words for outline in self._outlines.values()) else ""
