"""The edits of one fix while it is being built."""

from __future__ import annotations

import enum
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import libcst as cst

from fsdplint.diagnostics import Edit
from fsdplint.fixing import text
from fsdplint.fixing.nodes import Unfit, require
from fsdplint.fixing.tree import Tree
from fsdplint.project.text import split_lines
from fsdplint.syntax.lower import checked_layout
from fsdplint.syntax.source import Source, SourceError
from fsdplint_rules.places import Site, Span

if TYPE_CHECKING:
    from fsdplint.fixing.hoistable import Lift


class Slot(enum.IntEnum):
    """The order of texts that are put at one offset."""

    AFTER = enum.auto()
    IMPORT = enum.auto()
    COMMENT = enum.auto()
    BEFORE = enum.auto()
    HEADER = enum.auto()
    INDENT = enum.auto()
    INLINE = enum.auto()


@dataclass(frozen=True)
class _Splice:
    start: int
    end: int
    text: str
    slot: Slot = Slot.INLINE
    depth: int = 0  # of new statements: those that end an inner block go first


@dataclass(frozen=True)
class Move:
    """Statements that change places with others."""

    tree: Tree
    subject: cst.CSTNode  # the small statement that the intent names
    moving: Sequence[cst.CSTNode]
    passed: Sequence[cst.CSTNode]
    expected: Sequence[cst.CSTNode] = ()  # the calls that it is meant to pass
    flattens: bool = False


class Draft:
    def __init__(self, tree_of: Callable[[str], Tree]) -> None:
        # What the edits do, for the preconditions to judge.
        self.lifts: list[Lift] = []
        self.delayed: list[Lift] = []  # those that stay below guarded work, and are no barrier
        self.doubts: list[str] = []  # what the builders could not show
        self.moves: list[Move] = []
        self.replaced: list[cst.CSTNode] = []
        self.names: set[str] = set()  # the variables that this fix brings in
        self._tree_of = tree_of
        self._splices: dict[Tree, list[_Splice]] = {}

    def find(self, site: Site) -> tuple[Tree, cst.CSTNode]:
        require(site.node >= 0)
        try:
            tree = self._tree_of(site.file)
        except SourceError:
            raise Unfit from None
        return tree, tree.located.cst(site.node)

    def put(self, tree: Tree, start: int, end: int, new: str, slot: Slot = Slot.INLINE, depth: int = 0) -> None:
        """Saying the same twice has no further effect."""
        splices = self._splices.setdefault(tree, [])
        if (splice := _Splice(start, end, new, slot, depth)) not in splices and tree.text[start:end] != new:
            splices.append(splice)

    def replace(self, tree: Tree, node: cst.CSTNode, new: str) -> None:
        """Old text that stays is not edited, which leaves room for other edits inside it."""
        self.replaced.append(node)
        start, end = tree.bounds(node)
        kept = re.search(rf"(?<![\w.]){re.escape(tree.text[start:end])}(?!\w)", new)
        if kept:
            self.put(tree, start, start, new[: kept.start()])
            self.put(tree, end, end, new[kept.end() :])
        else:
            self.put(tree, start, end, new)

    def insert_before(self, tree: Tree, statement: cst.CSTNode, lines: str, *, above_remarks: bool = True) -> None:
        start, _ = tree.lines(statement, remarks=above_remarks)
        self.put(tree, start, start, lines, Slot.BEFORE)

    def insert_after(self, tree: Tree, statement: cst.CSTNode, lines: str) -> None:
        _, end = tree.lines(statement)
        self.put(tree, end, end, lines, Slot.AFTER, len(text.margin(lines)))

    def indent(self, tree: Tree, start: int, end: int, old: str) -> None:
        """Move whole lines, indented by `old`, one level in."""
        for offset, line, _ in text.lines(tree.text[start:end]):
            if line.strip() and line.startswith(old):
                self.put(tree, start + offset + len(old), start + offset + len(old), tree.unit, Slot.INDENT)

    def remove(self, tree: Tree, statements: Collection[cst.CSTNode]) -> None:
        """With the comments above them. A block that would be left empty gets a `pass`."""
        for statement in statements:
            block = tree.block(statement)
            empty = statement is block[-1] and all(each in statements for each in block)
            self.put(tree, *tree.lines(statement, remarks=True), tree.indent(statement) + "pass\n" if empty else "")

    def edits(self) -> Iterator[Edit]:
        for tree, splices in self._splices.items():
            merged = _merged([*splices, *_lost_comments(tree, _merged(splices))])
            _check_syntax(tree, _spliced(tree, merged))
            lines = split_lines(tree.located.source.text)
            yield from (_edit(tree, lines, splice) for splice in merged)


def line_break(lines: list[str], row: int) -> str:
    """That of the row, or else of the nearest one above."""
    ends = (line[len(line.rstrip("\r\n")) :] for line in reversed(lines[:row]))
    return next(filter(None, ends), "\n")


def _merged(splices: list[_Splice]) -> list[_Splice]:
    merged: list[_Splice] = []
    for splice in sorted(splices, key=lambda each: (each.start, each.end, each.slot, -each.depth)):
        require(not merged or merged[-1].end <= splice.start)
        if merged and merged[-1].end == splice.start:
            merged[-1] = replace(merged[-1], end=splice.end, text=merged[-1].text + splice.text)
        else:
            merged.append(splice)
    return merged


def _spliced(tree: Tree, merged: list[_Splice]) -> str:
    starts = [0, *(splice.end for splice in merged)]
    kept = (tree.text[start : splice.start] + splice.text for start, splice in zip(starts, merged, strict=False))
    return "".join(kept) + tree.text[starts[-1] :]


def _lost_comments(tree: Tree, merged: list[_Splice]) -> Iterator[_Splice]:
    """A comment whose code goes away gets a line of its own where the code was."""
    if not any("#" in tree.text[splice.start : splice.end] for splice in merged):
        return
    before = text.comments(tree.text)
    lost = Counter(each for _, each in before) - Counter(each for _, each in text.comments(_spliced(tree, merged)))
    for splice in merged:
        home = tree.masked.rfind("\n", 0, splice.start) + 1
        for offset, comment in before:
            if home <= offset < splice.end and lost[comment]:
                lost[comment] -= 1
                yield _Splice(home, home, f"{text.margin(tree.text[home : splice.end])}{comment}\n", Slot.COMMENT)


def _check_syntax(tree: Tree, new: str) -> None:
    try:
        if tree.located.mixes_indents:
            raise Unfit
        new.encode(tree.located.source.encoding)
        checked_layout(Source.of_text(tree.file, new))
    except (SourceError, UnicodeError):
        raise Unfit from None


def _edit(tree: Tree, lines: list[str], splice: _Splice) -> Edit:
    start, end, new = splice.start, splice.end, splice.text
    if end == len(tree.text) and not lines[-1].endswith(("\n", "\r")):
        # The file has no last line break, and gets none.
        end, new = end - 1, new.removesuffix("\n")
        if start > end or (start and not splice.text):
            start, new = start - 1, new and "\n" + new
    position = tree.located.source.position
    span = Span(*position(start), *position(end))
    return Edit(tree.file, span, new.replace("\n", line_break(lines, span.row)))
