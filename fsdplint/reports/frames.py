"""Lines of source with marks under them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fsdplint.project.documents import Document
from fsdplint.reports.escaping import printable, width
from fsdplint.reports.paint import Paint
from fsdplint_rules.places import Span

GUTTER = 5
_MOST_ROWS = 3  # of one mark
_LONGEST_LINE = 200
_LONGEST_BRIDGE = 2  # rows shown between two marks, rather than left out


@dataclass(frozen=True)
class Mark:
    span: Span
    style: str  # "error" or "warning" for the finding itself, "note" for a related place
    label: str = ""

    @property
    def rows(self) -> range:
        span = self.span
        last = span.end_row - 1 if span.end_column == 1 and span.end_row > span.row else span.end_row
        return range(span.row, min(last, span.row + (0 if self.style == "note" else _MOST_ROWS - 1)) + 1)


def frame(document: Document, marks: Sequence[Mark], paint: Paint) -> Iterator[str]:
    """In a notebook, the marks lie in one cell."""
    previous = None
    for row in sorted({row for mark in marks for row in mark.rows}):
        if previous is not None and row - previous - 1 > _LONGEST_BRIDGE:
            yield paint("...".rjust(GUTTER), "note")
        elif previous is not None:
            for between in range(previous + 1, row):
                yield from _row(document, between, (), paint)
        yield from _row(document, row, [mark for mark in marks if row in mark.rows], paint)
        previous = row


def _row(document: Document, row: int, marks: Sequence[Mark], paint: Paint) -> Iterator[str]:
    line = document.line(row)
    extents = [_extent(mark.span, row, line) for mark in marks]
    first = min((start for start, _ in extents), default=0)
    left = first - 40 if first > _LONGEST_LINE - 40 else 0
    right = left + _LONGEST_LINE
    lead = "..." if left else ""
    number = document.notebook.position(row)[1] if document.notebook else row
    shown = lead + _visible(line[left:right]) + ("..." if len(line) > right else "")
    yield f"{paint(f'{number:>{GUTTER}} |', 'note')} {shown}".rstrip()
    for mark, (start, end) in zip(marks, extents, strict=True):
        offset = width(lead + _visible(line[left : min(start, right)]))
        stroke = ("-" if mark.style == "note" else "^") * max(width(_visible(line[start : min(end, right)])), 1)
        underline = paint(f"{stroke} {mark.label}".rstrip(), mark.style)
        yield f"{paint('|'.rjust(GUTTER + 2), 'note')} {' ' * offset}{underline}"


def _extent(span: Span, row: int, line: str) -> tuple[int, int]:
    start = span.column - 1 if row == span.row else len(line) - len(line.lstrip())
    return start, span.end_column - 1 if row == span.end_row else len(line.rstrip())


def _visible(text: str) -> str:
    return printable(text.replace("\t", "    "))
