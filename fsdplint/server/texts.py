"""Positions as the linter counts them and as an editor does, and the differences between two texts."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence

from lsprotocol import types

from fsdplint.project.text import split_lines
from fsdplint_rules.places import Span

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_BOM = "\ufeff"
_Block = tuple[str, int, int, int, int]  # as `difflib` gives them


class Text:
    """A text as the editor has it. pygls would also end lines at form feeds, which editors do not."""

    def __init__(self, text: str, encoding: str, *, analysed: str | None = None) -> None:
        """`analysed` is the older text that spans refer to, when this one does not parse."""
        self._codec, self._unit = _CODECS[encoding]
        self._mark = _BOM if text.startswith(_BOM) else ""
        self.lines = split_lines(text.removeprefix(_BOM))
        self._moves = [] if analysed is None else _blocks(split_lines(analysed.removeprefix(_BOM)), self.lines)

    def range(self, span: Span) -> types.Range:
        start = self._position(self._moved(span.row - 1), span.column - 1)
        return types.Range(start, max(start, self._position(self._moved(span.end_row - 1), span.end_column - 1)))

    def edits_to(self, text: str) -> Iterator[types.TextEdit]:
        """Whole lines, but only those that differ, so that the cursor and the editor's marks stay."""
        lines = split_lines(text)
        for tag, first, last, new_first, new_last in _blocks(self.lines, lines):
            if tag != "equal":
                yield types.TextEdit(self.range(Span(first + 1, 1, last + 1, 1)), "".join(lines[new_first:new_last]))

    def before(self, position: types.Position) -> tuple[str, int]:
        """The line of `position`, and how many of its characters precede it."""
        line = self.lines[position.line] if position.line < len(self.lines) else ""
        head = line.encode(self._codec, "replace")[: position.character * self._unit]
        return line, len(head.decode(self._codec, "ignore"))

    def _position(self, line: int, column: int) -> types.Position:
        if line >= len(self.lines):
            if not self.lines or self.lines[-1].endswith(("\n", "\r")):
                return types.Position(len(self.lines), 0)
            line, column = len(self.lines) - 1, len(self.lines[-1])
        line = max(line, 0)
        head = ("" if line else self._mark) + self.lines[line].rstrip("\r\n")[: max(column, 0)]
        return types.Position(line, len(head.encode(self._codec, "replace")) // self._unit)

    def _moved(self, line: int) -> int:
        for _, first, last, new_first, new_last in self._moves:
            if first <= line < last:
                return min(new_first + line - first, max(new_first, new_last - 1))
        return line


def _blocks(old: Sequence[str], new: Sequence[str]) -> list[_Block]:
    # Most edits are in one place, and `difflib` is slow on long texts.
    same = min(len(old), len(new))
    head = next((index for index in range(same) if old[index] != new[index]), same)
    tail = next((index for index in range(same - head) if old[-1 - index] != new[-1 - index]), same - head)
    middle = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail]).get_opcodes()
    return [
        ("equal", 0, head, 0, head),
        *((tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in middle),
        ("equal", len(old) - tail, len(old), len(new) - tail, len(new)),
    ]
