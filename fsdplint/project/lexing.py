"""Finds comments and logical lines in Python.

`tokenize` will not do: it stops at notebook magics, at half-typed lines and at syntax newer than the interpreter.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

_QUOTE = r"""(?P<prefix>(?<!\w)(?i:[ft]r?|r[ft]))?(?P<quote>'''|\"\"\"|'|")"""
_CODE = re.compile(rf"{_QUOTE}|#[^\r\n]*|[(\[{{]|[)\]}}]|\\?(?:\r\n?|\n)")
_IN_FIELD = re.compile(rf"{_QUOTE}|[(\[{{]|[)\]}}]|:")
_IN_STRING = re.compile(r"""\\(?:\r\n|[^{])|\{\{|\{|'|"|[\r\n]""")
_DEEPEST_FIELD = 20
_SHELL = re.compile(r"""(?<!\w)"[^"\r\n]*"|(?<!\w)'[^'\r\n]*'|(?<!\S)#[^\r\n]*|\\?(?:\r\n?|\n)""")


@dataclass(frozen=True)
class LogicalLine:
    end: int  # the offset after its line end
    comments: tuple[tuple[int, int], ...]  # start and end offsets


def logical_line(text: str, start: int) -> LogicalLine:
    """The statement, or block header, that begins at the offset `start`."""
    comments, depth, position = [], 0, start
    while match := _CODE.search(text, position):
        token, position = match.group(), match.end()
        if match["quote"]:
            position = _string_end(text, match, 0)
        elif token[0] == "#":
            comments.append(match.span())
        elif token in "([{":
            depth += 1
        elif token in ")]}":
            depth -= 1
        elif token[0] != "\\" and depth <= 0:
            return LogicalLine(position, tuple(comments))
    return LogicalLine(len(text), tuple(comments))


def shell_line(text: str, start: int) -> LogicalLine:
    """The same for a shell script or YAML, where only a backslash continues a line."""
    comments = []
    for match in _SHELL.finditer(text, start):
        if match.group()[0] == "#":
            comments.append(match.span())
        elif match.group()[0] in "\r\n":
            return LogicalLine(match.end(), tuple(comments))
    return LogicalLine(len(text), tuple(comments))


def _string_end(text: str, opening: re.Match[str], nesting: int) -> int:
    quote, position = opening["quote"], opening.end()
    while match := _IN_STRING.search(text, position):
        token, position = match.group(), match.end()
        if text.startswith(quote, match.start()):
            return match.start() + len(quote)
        if token in "\r\n" and len(quote) == 1:
            return match.start()
        if token == "{" and opening["prefix"] and nesting < _DEEPEST_FIELD:
            position = _expression_end(text, position, nesting + 1)
    return len(text)


def _expression_end(text: str, position: int, nesting: int) -> int:
    """Where the expression in a field of an f-string ends. Since Python 3.12 it may hold the outer quote."""
    depth = 0
    while match := _IN_FIELD.search(text, position):
        token, position = match.group(), match.end()
        if match["quote"]:
            position = _string_end(text, match, nesting)
        elif token in "([{":
            depth += 1
        elif depth == 0:
            return position
        elif token != ":":
            depth -= 1
    return len(text)
