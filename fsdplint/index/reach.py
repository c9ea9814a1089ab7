"""The project's call graph, and what each function may do through it. It errs towards too many edges.

A name leads to the file's own definition, or else to every top-level one of that name in a file that is imported. An
attribute leads to the methods of that name in the classes that the file mentions, and in their bases and subclasses.
Any other method of that name only `MAYBE` is meant. A name that Python's or torch's own objects have, such as `to` or
`update`, counts one step less in both cases.
"""

from __future__ import annotations

import builtins
import functools
import io
import logging
import operator
import os
import pathlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import TypedDict

from fsdplint.index.seeds import ASKS_RANK, CONTEXT, EVENT, MAYBE, SETUP, VALUE, Seeds
from fsdplint.syntax import ir
from fsdplint_rules.library import Library

FOREIGN = 64  # it uses a package that has no model, or tensors; this bit alone does not pass to callers
STARTS = 128  # it is worth a walk of its own
TOP_LEVEL = "<module>"

_CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
_COMMON_TYPES = (dict, list, set, str, pathlib.PurePath, io.TextIOWrapper, logging.Logger, type)
_ENVIRONMENT = frozenset(("environ", "getenv"))
_DOES = EVENT | MAYBE | SETUP | ASKS_RANK
_BITS = (VALUE, CONTEXT, EVENT, ASKS_RANK, SETUP, MAYBE)
_NOTHING = frozenset[str]()


@dataclass(slots=True, eq=False)
class _Node:
    """A function, a method, a class as it is constructed, a top-level variable, or a file's top level."""

    name: str
    owner: str | None
    own: frozenset[str]  # the file's own top-level names that it uses
    imported: frozenset[str]  # those of other files, as they are named there
    attributes: frozenset[str]
    called: frozenset[str]
    direct: int
    bits: int = 0


class _File:
    def __init__(self, outline: ir.Outline, seeds: Seeds, library: Library, packages: frozenset[str]) -> None:
        self.outline = outline
        self.top: dict[str, int] = {}  # the bits of its top-level names
        self._hints = seeds.hints & outline.words
        self._seeds, self._library, self._project = seeds, library, packages
        self._reads_rank = any(word.endswith("RANK") for word in outline.words) or not outline.words.isdisjoint(
            library.environment
        )
        ranks = {name for name, meaning in library.guesses.items() if meaning in ("global", "local", "first")}
        self._rank_names = ranks & outline.words
        self.names_a_rank = bool(self._rank_names)
        self._imports = dict(outline.imports)
        self._defined = {each.name for each in outline.definitions if not each.owner}
        self._defined |= {each.name for each in outline.classes} | {name for name, _ in outline.variables}
        self.imported_modules = frozenset(part for _, target in outline.imports for part in target.split("."))
        self.properties = {
            each.name for each in outline.definitions if any("property" in word for word in each.decorators)
        }
        self.in_view = _NOTHING  # the classes that it mentions, with their bases and subclasses
        self.exports = False  # another file may import it
        self.nodes = list(self._nodes())
        classes = {cls.name for cls in outline.classes}
        self.classes = {node.name: (node,) for node in self.nodes if node.owner is None and node.name in classes}

    def _nodes(self) -> Iterator[_Node]:
        outline = self.outline
        yield self._node(TOP_LEVEL, None, outline.names, outline.attributes, outline.calls)
        for each in outline.definitions:
            yield self._node(each.name, each.owner, each.names, each.attributes, each.calls)
            if each.owner and each.name in _CONSTRUCTORS:
                yield self._node(each.owner, None, each.names, each.attributes, each.calls)
        for cls in outline.classes:
            node = self._node(cls.name, None, frozenset(cls.bases), _NOTHING, frozenset(cls.bases))
            node.direct |= VALUE if cls.bases else 0  # a base may be a library's
            yield node
        for name, names in outline.variables:
            if names:
                yield self._node(name, None, names, _NOTHING, names)  # `save = torch.save` is called in its place
        for name, target in self._imports.items():
            if name != "*" and name != target.rpartition(".")[2] and not target.startswith(f"{name}."):
                yield self._node(name, None, frozenset((name,)), _NOTHING, frozenset((name,)))

    def _node(
        self, name: str, owner: str | None, names: frozenset[str], attributes: frozenset[str], calls: frozenset[str]
    ) -> _Node:
        targets = {bound: self._imports[bound] for bound in names & self._imports.keys()}
        packages = {target.partition(".")[0] for target in targets.values()}
        originals = {bound: target.rpartition(".")[2] for bound, target in targets.items()}
        others = names.union(originals.values())  # `torch.save` and a `save` of the file's own are both in `names`
        called = calls.union(original for bound, original in originals.items() if bound in calls)
        inside = packages & self._project
        outside = {originals[bound]: target for bound, target in targets.items()}
        direct = self._seeds.of_imported(others, called, outside, frozenset(packages))
        direct |= self._seeds.of_attributes(attributes, calls, self._hints)
        direct |= ASKS_RANK if self._reads_rank and not _ENVIRONMENT.isdisjoint(others) else 0
        direct |= ASKS_RANK if not self._rank_names.isdisjoint(attributes) else 0
        direct |= FOREIGN if not (packages - inside) <= sys.stdlib_module_names else 0
        imported = others if inside or "*" in self._imports else _NOTHING
        return _Node(name, owner, names & self._defined, imported, attributes, called, direct)


class Solution(TypedDict):
    """Plain data, for the cache."""

    bits: dict[str, dict[str, int]]  # by file, as in `Reach.of_file`
    joins: dict[str, bool]
    top: dict[str, int]
    any_method: dict[str, int]
    # With `top`, the names to which an edge leads somewhere.
    methods: list[str]
    holders: list[str]
    classes: list[str]


class Reach:
    """It outlives a check: `update` does little unless an edit changes an edge that leads somewhere.

    `solution` is that of an earlier process, for these outlines and packages.
    """

    def __init__(
        self,
        library: Library,
        outlines: Mapping[str, ir.Outline],
        packages: frozenset[str],
        solution: Solution | None = None,
    ) -> None:
        self._library = library
        self._seeds = Seeds(library)
        of_modules = (row.short for name, row in library.rows.items() if name.startswith("torch.nn.Module."))
        self._common = frozenset(of_modules).union(*map(dir, _COMMON_TYPES))
        self.plain_calls = frozenset(dir(builtins)).union(*map(dir, (dict, list, set, str)))
        self._outlines, self._packages = outlines, packages
        self._files: dict[str, _File] = {}
        self.solution = solution or self._solve()

    def update(self, outlines: Mapping[str, ir.Outline], packages: frozenset[str]) -> bool:
        """`packages` are the first parts of the imports that may stay in the project. True if nothing has changed."""
        old, self._outlines = self._outlines, outlines
        if packages != self._packages:
            old, self._files, self._packages = {}, {}, packages
        same = old.keys() == outlines.keys() and all(
            outline is old[path] or self._edges(self._file(path, old[path])) == self._edges(self._file(path, outline))
            for path, outline in outlines.items()
        )
        if not same:
            self.solution = self._solve()
        return same

    def of_file(self, path: str) -> dict[str, int]:
        """By `function`, `Class.method`, or `Class.` for all of a class's methods."""
        return self.solution["bits"].get(path, {})

    def of_name(self, name: str) -> int:
        """What any function or method of this name may do."""
        return self.solution["top"].get(name, 0) | self.of_method(name)

    def of_method(self, name: str) -> int:
        return self.solution["any_method"].get(name, 0)

    def joins(self, path: str) -> bool:
        """Whether a walk that starts in this file can find what those in the files that it calls do not."""
        return self.solution["joins"][path]

    def _file(self, path: str, outline: ir.Outline) -> _File:
        if path not in self._files or self._files[path].outline is not outline:
            self._files[path] = _File(outline, self._seeds, self._library, self._packages)
        return self._files[path]

    def _solve(self) -> Solution:
        self._files = {path: self._file(path, outline) for path, outline in self._outlines.items()}
        return _Solver(self._files, self._common).solution()

    def _edges(self, file: _File) -> list[object]:
        """All of a file that the solution rests on."""
        solution, outline = self.solution, file.outline
        top, methods, holders = set(solution["top"]), set(solution["methods"]), set(solution["holders"])
        found: list[object] = [(cls.name, cls.bases) for cls in outline.classes]
        found += [file.imported_modules & self._packages, file.properties, file.names_a_rank, outline.is_script]
        found += [outline.words.intersection(solution["classes"]), "super" in outline.words]
        for node in file.nodes:
            found += [node.name, node.owner, node.direct, node.own, node.imported & top, node.imported & holders]
            found += [node.attributes & methods, node.called & top, node.called & methods, node.called & node.own]
        return found


class _Solver:
    def __init__(self, files: Mapping[str, _File], common: frozenset[str]) -> None:
        self._files = files
        self._common = common
        self._top: dict[str, int] = {}
        self._methods: dict[str, dict[int, set[str]]] = {}  # by name, then by bit: the classes whose method has it
        self._any_method: dict[str, int] = {}
        self._properties = {name for file in files.values() for name in file.properties}
        self._holders: set[str] = set()  # the classes that have an event in a method with a common name
        self._families: dict[str, frozenset[str]] = {}
        self._bases: defaultdict[str, set[str]] = defaultdict(set)
        self._subclasses: defaultdict[str, set[str]] = defaultdict(set)

    def solution(self) -> Solution:
        self._solve()
        return Solution(
            bits={path: self._table(file) for path, file in self._files.items()},
            joins={path: any(self._joins(file, node) for node in file.nodes) for path, file in self._files.items()},
            top=self._top,
            any_method=self._any_method,
            methods=list(self._methods),
            holders=list(self._holders),
            classes=[*self._bases, *self._subclasses],
        )

    def _table(self, file: _File) -> dict[str, int]:
        found: defaultdict[str, int] = defaultdict(int)
        for node in file.nodes:
            bits = node.direct if node.name == TOP_LEVEL else node.bits | node.direct
            bits |= STARTS if node.bits & EVENT or (node.bits and self._joins(file, node)) else 0
            if bits:
                found[f"{node.owner}.{node.name}" if node.owner else node.name] |= bits
                if node.owner:
                    found[f"{node.owner}."] |= bits & ~FOREIGN
        return dict(found)

    def _joins(self, file: _File, node: _Node) -> bool:
        starts = file.outline.is_script or (node.name == TOP_LEVEL and not file.exports)
        if node.direct & EVENT or (starts and node.bits & EVENT):
            return True
        if node.direct & ASKS_RANK and not self._holders.isdisjoint(node.own | node.imported):
            return True
        if not node.bits & (EVENT | MAYBE) or (node.name == TOP_LEVEL and not starts):
            return False
        callees = self._callees(file, node)
        if node.direct & ASKS_RANK or file.names_a_rank or any(bits & _DOES == ASKS_RANK for bits in callees):
            return True
        events = [bits for bits in callees if bits & EVENT]
        others = (bits for bits in callees if len(events) > 1 or not bits & EVENT)
        return bool(events) and bool(node.direct & CONTEXT or any(bits & (ASKS_RANK | SETUP) for bits in others))

    def _solve(self) -> None:
        changed: set[str] = set()
        modules = frozenset[str]().union(*(file.imported_modules for file in self._files.values()))
        for path, file in self._files.items():
            file.top, file.exports = {}, module_name(path) in modules
            for cls in file.outline.classes:
                self._bases[cls.name].update(cls.bases)
                for base in cls.bases:
                    self._subclasses[base].add(cls.name)
            for node in file.nodes:
                node.bits = 0
        for file in self._files.values():
            file.in_view = _NOTHING.union(*map(self._family, file.outline.words & self._bases.keys()))
            for node in file.nodes:
                self._raise(file, node, node.direct & ~FOREIGN, changed)
        while changed:
            names, changed = changed, set()
            for file in self._files.values():
                if used := names & file.outline.words:
                    for node in file.nodes:
                        own, imported, attributes = used & node.own, used & node.imported, used & node.attributes
                        if own or imported or attributes:
                            callees = self._among(file, node, own, imported, attributes)
                            self._raise(file, node, functools.reduce(operator.or_, callees, 0), changed)

    def _raise(self, file: _File, node: _Node, bits: int, changed: set[str]) -> None:
        if bits & ~node.bits:
            node.bits |= bits
            changed.add(node.name)
            if node.name == TOP_LEVEL:
                return
            if node.owner is None:
                tables = file.top, self._top if file.exports else {}
            else:
                by_bit = self._methods.setdefault(node.name, {})
                for bit in _BITS:
                    if bits & bit:
                        by_bit.setdefault(bit, set()).add(node.owner)
                for cls in file.classes.get(node.owner, ()) if bits & EVENT else ():
                    self._raise(file, cls, VALUE, changed)  # so that what builds one is followed
                if bits & EVENT and node.name in self._common and not node.name.startswith("__"):
                    self._holders.add(node.owner)
                tables = {}, {} if node.name in self._common else self._any_method
            for table in tables:
                table[node.name] = table.get(node.name, 0) | bits

    def _callees(self, file: _File, node: _Node) -> list[int]:
        return self._among(file, node, node.own, node.imported, node.attributes)

    def _among(self, file: _File, node: _Node, own: Set[str], imported: Set[str], attributes: Set[str]) -> list[int]:
        """The bits of the callees that a node reaches by these of its names."""
        found = [_through(node, name, file.top[name]) for name in own if name in file.top]
        found += [_through(node, name, self._top[name]) for name in imported if name in self._top]
        for name in attributes:
            if name in self._methods and name != "__init__":
                bits = self._in_any(file.in_view, name)
                sure = name in self._properties or (name in node.called and name not in self._common)
                found.append(bits if sure else _doubted(bits))
                found += [MAYBE] if name in node.called and self._any_method.get(name, 0) & EVENT else []
        if node.owner and "super" in file.outline.words and node.name in attributes:
            bases = _closure(node.owner, self._bases) - {node.owner} if node.name in self._methods else ()
            found += [self._in_any({base}, node.name) for base in bases]
        return found

    def _in_any(self, classes: Set[str], method: str) -> int:
        bits = 0
        for bit, holders in self._methods[method].items():
            if not holders.isdisjoint(classes):
                bits |= bit
        return bits

    def _family(self, cls: str) -> frozenset[str]:
        if cls not in self._families:
            related = _closure(cls, self._bases) | _closure(cls, self._subclasses)
            self._families[cls] = frozenset(related & self._bases.keys())
        return self._families[cls]


def _through(node: _Node, name: str, bits: int) -> int:
    """What is only mentioned may be called later, under another name."""
    return bits if name in node.called else _doubted(bits)


def _doubted(bits: int) -> int:
    return (MAYBE if bits & (EVENT | MAYBE) else 0) | (bits & VALUE)


def module_name(path: str) -> str:
    return os.path.basename(os.path.splitext(path)[0].removesuffix(os.sep + "__init__"))


def _closure(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
