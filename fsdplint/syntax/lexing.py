"""Finds the strings and comments in Python.

`tokenize` will not do: it stops at notebook magics, at half-typed lines and at syntax newer than the interpreter.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_OPENING = re.compile(r"""#[^\r\n]*|['"]""")
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_IN_FIELD = re.compile(r"""['"(\[{)\]}:]""")
_IN_FORMATTED = re.compile(r"""\\(?:\r\n|[^{])|\{\{|[{'"\r\n]""")
# By opening quote: the rest of a string without fields. One that is not closed ends with its line, or with the text.
_REST = {
    quote: re.compile(rest, re.DOTALL)
    for q in "'\""
    for quote, rest in (
        (q, rf"[^{q}\\\r\n]*(?:\\(?:\r\n|.)[^{q}\\\r\n]*)*{q}?"),
        (q * 3, rf"[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*)*(?:{q}{q}{q})?"),
    )
}
_DEEPEST_FIELD = 20


def strings_and_comments(text: str, position: int = 0) -> Iterator[tuple[int, int]]:
    """The start and end of each. A string starts at its quote, after any prefix."""
    while opening := _OPENING.search(text, position):
        position = opening.end() if opening[0][0] == "#" else string_end(text, opening.start())
        yield opening.start(), position


def is_formatted(text: str, start: int) -> bool:
    """Whether the quote at `start` opens an f-string or a t-string."""
    return text[start - 1] in "fFtTrR" and _FORMAT_PREFIX.search(text, max(start - 2, 0), start) is not None


def string_end(text: str, start: int, nesting: int = 0) -> int:
    """Of the string whose opening quote is at `start`."""
    quote = text[start] * (3 if text.startswith(text[start] * 3, start) else 1)
    position = start + len(quote)
    if nesting >= _DEEPEST_FIELD or not is_formatted(text, start):
        rest = _REST[quote].match(text, position)
        return rest.end() if rest else position
    while match := _IN_FORMATTED.search(text, position):
        token, position = match[0], match.end()
        if text.startswith(quote, match.start()):
            return match.start() + len(quote)
        if token in "\r\n" and len(quote) == 1:
            return match.start()
        if token == "{":
            position = _expression_end(text, position, nesting + 1)
    return len(text)


def _expression_end(text: str, position: int, nesting: int) -> int:
    """Where the expression in a field of an f-string ends. Since Python 3.12 it may hold the outer quote."""
    depth = 0
    while match := _IN_FIELD.search(text, position):
        token, position = match[0], match.end()
        if token in "'\"":
            position = string_end(text, match.start(), nesting)
        elif token in "([{":
            depth += 1
        elif depth == 0:
            return position
        elif token != ":":
            depth -= 1
    return len(text)
