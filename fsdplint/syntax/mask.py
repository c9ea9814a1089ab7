"""Source text without its strings or its comments."""

from __future__ import annotations

import re

from fsdplint.syntax.lexing import strings_and_comments

_DOCSTRING = re.compile(r'(\s*r?)" *"')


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
    """The same program without comments, blank lines and line breaks in brackets, and with empty docstrings.

    LibCST builds several nodes for each line break.
    """
    parts: list[str] = []
    start = depth = 0
    continued = False
    for line in mask(text)[0].split("\n"):
        masked = line.rstrip()
        code = text[start : start + len(masked)]
        start += len(line) + 1
        if not masked and not continued:
            continue
        if depth:
            code = code.lstrip()
        elif not continued and (docstring := _DOCSTRING.fullmatch(masked)):
            code = docstring[1] + '""'
        depth += sum(map(masked.count, "([{")) - sum(map(masked.count, ")]}"))
        continued = masked.endswith("\\")
        parts += (code, " " if depth and not continued else "\n")
    return "".join(parts)
