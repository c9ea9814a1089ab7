"""From offsets in a text to places in its file."""

from __future__ import annotations

import bisect
import re

from fsdplint_rules.places import Site, Span


class Lines:
    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text
        self._starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]

    def _point(self, offset: int) -> tuple[int, int]:
        row = bisect.bisect_right(self._starts, offset)
        return row, offset - self._starts[row - 1] + 1

    def span(self, start: int, end: int) -> Span:
        return Span(*self._point(start), *self._point(end))

    def site(self, start: int, end: int) -> Site:
        return Site(self.file, span=self.span(start, end))

    def indent(self, offset: int) -> str | None:
        """The space before `offset`, if nothing else stands before it on its line."""
        column = self._point(offset)[1]
        before = self.text[offset - column + 1 : offset] if column < 200 else "far"
        return None if before.strip() else before
