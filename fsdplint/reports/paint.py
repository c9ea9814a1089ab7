"""Colour and line width for text that people read."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from fsdplint.reports.escaping import printable

_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "note": "1;34",
    "fix": "1;32",
    "strong": "1",
    "added": "32",
    "removed": "31",
}


@dataclass(frozen=True)
class Paint:
    colour: bool = False
    columns: int | None = None  # None keeps a message on one line, so that it can be searched for

    def __call__(self, text: str, style: str) -> str:
        text = printable(text)
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour and text else text

    def wrap(self, text: str, indent: int) -> list[str]:
        text = printable(text)
        if self.columns is None or not text.strip():
            return [text]
        return textwrap.wrap(text, max(self.columns - indent, 40), break_long_words=False, break_on_hyphens=False)
