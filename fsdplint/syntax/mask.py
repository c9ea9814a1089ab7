"""Source text without its strings or its comments."""

from __future__ import annotations

import re

from fsdplint.syntax.lexing import strings_and_comments

_BLANK = re.compile(r"(?<![ \t\\])[ \t]*\n(?:[ \t]*\n)*")
_STRING_LINE = re.compile(r'[a-zA-Z]{0,2}" *"')


def mask(text: str) -> tuple[str, bool]:
    """A text of the same length, and whether all its strings are closed.

    A comment becomes spaces, and a string becomes `"   "` on one line.
    """
    parts: list[str] = []
    done, closed = 0, True
    for start, end in strings_and_comments(text):
        is_string = text[start] != "#" and end - start > 1
        closed = closed and (text[start] == "#" or (is_string and text[start] == text[end - 1]))
        parts += (text[done:start], '"' + " " * (end - start - 2) + '"' if is_string else " " * (end - start))
        done = end
    return "".join(parts) + text[done:], closed


def without_remarks(text: str) -> str:
    """The same program without comments and blank lines."""
    parts: list[str] = []
    done = 0
    pending = ""
    for start, end in strings_and_comments(text):
        pending += text[done:start]
        done = end
        if text[start] != "#":
            parts += (_BLANK.sub("\n", pending), text[start:end])
            pending = ""
    return ("".join(parts) + _BLANK.sub("\n", pending + text[done:])).lstrip("\n")


def code_lines(text: str) -> int:
    """Without docstrings, comments and blank lines."""
    return sum(1 for line in mask(text)[0].split("\n") if (code := line.strip()) and not _STRING_LINE.fullmatch(code))
