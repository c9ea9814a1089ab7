"""Source text without its strings or its comments."""

from __future__ import annotations

import re

from fsdplint.syntax.lexing import strings_and_comments

_BLANK = re.compile(r"(?<![ \t\\])[ \t]*\n(?:[ \t]*\n)*")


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
    """The same program without comments and blank lines, and with empty docstrings."""
    parts: list[str] = []
    done = depth = 0  # of brackets, before `uncounted`
    pending = uncounted = ""
    for start, end in strings_and_comments(text):
        pending += text[done:start]
        done = end
        if text[start] != "#":
            string, uncounted = text[start:end], uncounted + pending
            if text.startswith("\n", end) and _starts_line(pending, start == len(pending)):
                depth += sum(map(uncounted.count, "([{")) - sum(map(uncounted.count, ")]}"))
                string, uncounted = string if depth else '""', ""
            parts += (_BLANK.sub("\n", pending), string)
            pending = ""
    return ("".join(parts) + _BLANK.sub("\n", pending + text[done:])).lstrip("\n")


def _starts_line(code: str, is_first: bool) -> bool:
    """Whether a string after this code does, on a line that no backslash continues."""
    before, line_end, line = code.rpartition("\n")
    return bool(line_end or is_first) and line.strip() in ("", "r") and not before.endswith("\\")
