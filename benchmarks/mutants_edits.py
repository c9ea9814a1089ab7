"""The edits that make a mutant. Each names a row of the original file, where a statement starts.

[guard, row, test]          put the statement under `if test:`
[unguard, row]              replace an `if` by its first branch
[test, row, test]           give an `if` another test
[set, row, code]            replace the statement
[drop, row]                 replace it by `pass`
[insert, row, code]         put code above it
[move, row, above, last]    move the statements from `row` to `last`, which is optional, above another
[swap, row, old, new]       replace text within any row, also of a file that is not Python
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Line:
    text: str
    row: int | None = None  # in the original
    touched: bool = True


class Mutation:
    def __init__(self, text: str, *, python: bool) -> None:
        self.lines = [Line(line, row, False) for row, line in enumerate(text.split("\n"), 1)]
        nodes = ast.walk(ast.parse(text)) if python else ()
        self._statements = [node for node in nodes if isinstance(node, ast.stmt)]

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    def apply(self, edit: Sequence[Any]) -> None:
        getattr(self, f"_{edit[0]}")(*edit[1:])

    def touch(self, row: int) -> None:
        """Mark the statement that holds a row; of a compound statement, its header."""
        around = [node for node in self._statements if node.lineno <= row <= (node.end_lineno or 0)]
        node = max(around, key=lambda node: node.lineno, default=None)
        body = getattr(node, "body", None)
        first, last = (node.lineno, body[0].lineno - 1 if body else node.end_lineno or row) if node else (row, row)
        self.lines = [replace(line, touched=True) if first <= (line.row or 0) <= last else line for line in self.lines]

    def _statement(self, row: int) -> Any:
        return next(node for node in self._statements if node.lineno == row)

    def _range(self, first: int, last: int) -> slice:
        rows = [line.row for line in self.lines]
        return slice(rows.index(first), rows.index(last) + 1)

    def _whole(self, row: int) -> slice:
        return self._range(row, self._statement(row).end_lineno)

    def _new(self, code: str, row: int) -> list[Line]:
        return [Line(" " * self._statement(row).col_offset + line) for line in code.split("\n")]

    def _guard(self, row: int, test: str) -> None:
        part = self._whole(row)
        self.lines[part] = self._new(f"if {test}:", row) + _shifted(self.lines[part], 4)

    def _unguard(self, row: int) -> None:
        node = self._statement(row)
        body = self.lines[self._range(node.body[0].lineno, node.body[-1].end_lineno)]
        self.lines[self._whole(row)] = _shifted(body, node.col_offset - node.body[0].col_offset)

    def _test(self, row: int, test: str) -> None:
        node, part = self._statement(row), self._whole(row)
        header = self._range(row, node.test.end_lineno)
        self.lines[part] = _shifted(self.lines[part], 0)
        self.lines[header] = self._new(f"{self.lines[header][0].text.split()[0]} {test}:", row)

    def _set(self, row: int, code: str) -> None:
        self.lines[self._whole(row)] = self._new(code, row)

    def _drop(self, row: int) -> None:
        self._set(row, "pass")

    def _insert(self, row: int, code: str) -> None:
        at = self._range(row, row).start
        self.lines[at:at] = self._new(code, row)

    def _move(self, row: int, above: int, last: int | None = None) -> None:
        part = self._range(row, self._statement(last or row).end_lineno)
        moved = _shifted(self.lines[part], self._statement(above).col_offset - self._statement(row).col_offset)
        self.lines[part] = [replace(line, touched=False) for line in self._new("pass", row)]
        at = self._range(above, above).start
        self.lines[at:at] = moved

    def _swap(self, row: int, old: str, new: str) -> None:
        at = self._range(row, row).start
        if old not in self.lines[at].text:
            raise ValueError(f"row {row} does not hold {old!r}")
        self.lines[at] = replace(self.lines[at], text=self.lines[at].text.replace(old, new, 1))
        self.touch(row)


def _shifted(lines: Sequence[Line], by: int) -> list[Line]:
    def indent(text: str) -> str:
        return " " * (len(text) - len(text.lstrip()) + by) + text.lstrip() if text.strip() else text

    return [Line(indent(line.text), line.row) for line in lines]
