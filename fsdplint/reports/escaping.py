"""Keeps text from the user's code and file names from acting on a terminal or a report's reader."""

from __future__ import annotations

import unicodedata


def printable(text: str) -> str:
    """`text` on one line, with control, direction and undecodable characters spelled out as escapes."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def width(text: str) -> int:
    """The terminal cells that printable text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _spelled(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode("ascii")
