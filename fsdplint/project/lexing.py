"""Splits Python and shell text into logical lines, each with its comments."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fsdplint.syntax.lexing import string_end

_CODE = re.compile(r"""['"]|#[^\r\n]*|[(\[{)\]}]|\\?(?:\r\n?|\n)""")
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
        if token in "'\"":
            position = string_end(text, match.start())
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
