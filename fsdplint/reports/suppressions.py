"""Comments that hide a finding: `# noqa: FSDP201` and `# fsdplint: ignore[name-or-code] reason`."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fsdplint.diagnostics import Diagnostic, Edit
from fsdplint.project.documents import Document
from fsdplint.project.lexing import LogicalLine, logical_line, shell_line
from fsdplint_rules.places import Span

_DIRECTIVE = re.compile(
    r"""\#[ \t]*(?:
        noqa[ \t]*:[ \t]*(?P<codes>[a-z]+\d+(?:[ \t,]+[a-z]+\d+)*)\b
      | fsdplint[ \t]*:[ \t]*ignore(?:[ \t]*\[(?P<names>[^\]]*)\]|(?![\w-]|[ \t]*\[))
    )(?:\#\d|[^\#])*""",
    re.I | re.X,
)
_HINT = re.compile(rb"(?i)noqa[^\n]*fsdp|fsdplint[ \t]*:|\A\xff\xfe|\A\xfe\xff")


@dataclass(frozen=True)
class Suppression:
    words: tuple[str, ...]  # as written; a `noqa` may list other tools' codes too
    is_noqa: bool
    span: Span  # from the `#` to the end of the reason
    words_span: Span
    statement: range  # the rows of the statement that it belongs to
    row: int  # the row that it speaks of

    @property
    def selectors(self) -> tuple[str, ...]:
        """The words meant for fsdplint."""
        if self.is_noqa:
            return tuple(word for word in self.words if word.upper().startswith("FSDP"))
        return self.words or ("ALL",)

    def hides(self, diagnostic: Diagnostic, selector: str) -> bool:
        span = diagnostic.span
        # Formatters move a comment to the first or last row of its statement, so those speak for all of it.
        at_edge = self.row in (self.statement[0], self.statement[-1])
        in_reach = span.row in self.statement and (at_edge or span.row <= self.row <= span.end_row)
        return in_reach and _names(selector, diagnostic)


def may_suppress(data: bytes) -> bool:
    """False for most files, far sooner than `suppressions` could tell."""
    return _HINT.search(data) is not None


def suppressions(document: Document) -> list[Suppression]:
    layout = _Layout(document)
    found = (
        layout.suppression(match)
        for statement in layout.statements
        for start, end in statement.comments
        for match in _DIRECTIVE.finditer(document.text, start, end)
    )
    return [suppression for suppression in found if suppression.selectors]


def ignore_edit(document: Document, diagnostic: Diagnostic) -> Edit | None:
    """The edit that suppresses `diagnostic`; None where the file cannot hold a comment."""
    if document.file.endswith(".json") or not 0 < diagnostic.span.row <= len(document.lines):
        return None
    for known in suppressions(document):
        if not known.is_noqa and known.words and known.row == diagnostic.span.row:
            row, column = known.words_span.end_row, known.words_span.end_column
            return Edit(document.file, Span(row, column, row, column), f", {diagnostic.name}")
    comment = f"# fsdplint: ignore[{diagnostic.name}]"
    rows = _Layout(document).rows_around(diagnostic.span.row)
    if len(rows) == 1:
        column = len(document.lines[rows[0] - 1].rstrip("\r\n")) + 1
        return Edit(document.file, Span(rows[0], column, rows[0], column), "  " + comment)
    # The end of a row in a longer statement may lie in a string or after a backslash.
    line = document.lines[rows[0] - 1]
    indent, ending = line[: len(line) - len(line.lstrip(" \t"))], line[len(line.rstrip("\r\n")) :]
    return Edit(document.file, Span(rows[0], 1, rows[0], 1), indent + comment + ending)


def _names(selector: str, diagnostic: Diagnostic) -> bool:
    code = selector.upper()
    is_prefix = code.startswith("FSDP") and diagnostic.code.startswith(code)
    return is_prefix or code == "ALL" or selector.lower().replace("_", "-") == diagnostic.name


class _Layout:
    """A file's statements and comments, by row."""

    def __init__(self, document: Document) -> None:
        self._lines = document.lines
        self._starts = [0, *itertools.accumulate(map(len, document.lines))][:-1]
        self.statements = list(_statements(document))
        self._last_rows = [self._position(statement.end - 1)[0] for statement in self.statements]

    def rows_around(self, row: int) -> range:
        index = bisect.bisect_left(self._last_rows, row)
        return range(self._last_rows[index - 1] + 1 if index else 1, self._last_rows[index] + 1)

    def suppression(self, match: re.Match[str]) -> Suppression:
        group = "codes" if match["codes"] else "names"
        span = self._span(match.start(), match.end())
        words_span = self._span(*match.span(group)) if match[group] else span
        row = span.row
        if group == "names":
            row = next((later for later in range(row, len(self._lines) + 1) if self._holds_code(later)), row)
        words = tuple((match[group] or "").replace(",", " ").split())
        return Suppression(words, group == "codes", span, words_span, self.rows_around(row), row)

    def _holds_code(self, row: int) -> bool:
        return self._lines[row - 1].lstrip()[:1] not in ("", "#")

    def _span(self, start: int, end: int) -> Span:
        row, column = self._position(start)
        return Span(row, column, row, column + end - start)

    def _position(self, offset: int) -> tuple[int, int]:
        row = bisect.bisect_right(self._starts, offset)
        return row, offset - self._starts[row - 1] + 1


def _statements(document: Document) -> Iterator[LogicalLine]:
    read, position = logical_line if document.is_python else shell_line, 0
    while position < len(document.text):
        statement = read(document.text, position)
        position = statement.end
        yield statement
