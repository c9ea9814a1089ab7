"""Path patterns in the syntax of .gitignore."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from fsdplint.project.roots import is_within

# pathspec also matches all that lies below a match, so `!out` would bring back `out/a.py`. No name holds this mark.
_END = "\0"


class Patterns:
    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix = folder.rstrip(os.sep) + os.sep
        self._lines = [line for line in lines if line.strip() and not line.startswith("#")]
        self._compiled: dict[str, tuple[re.Pattern[str], bool] | None] = {}
        self._hints = [(_literal(line), line) for line in reversed(self._lines)]

    def __bool__(self) -> bool:
        return bool(self._lines)

    @staticmethod
    def is_valid(line: str) -> bool:
        return _compile(line) is not None

    def verdict(self, path: str, *, is_folder: bool = False) -> bool | None:
        """Whether the last pattern that matches `path` itself excludes it; None if none matches."""
        relative = path[len(self._prefix) :].replace(os.sep, "/")
        for hint, line in self._hints:
            # A stock .gitignore has 150 patterns, and compiling them all would cost more than the walk.
            if hint not in relative or (line.rstrip().endswith("/") and not is_folder):
                continue
            if line not in self._compiled:
                self._compiled[line] = _compile(line)
            compiled = self._compiled[line]
            if compiled and compiled[0].search(relative + _END):
                return compiled[1]
        return None

    def covers(self, path: str, *, is_folder: bool = False) -> bool:
        """Whether `path`, or a folder above it, is excluded."""
        while self._lines and is_within(path, self._prefix) and path != self._prefix:
            if self.verdict(path, is_folder=is_folder):
                return True
            path, is_folder = os.path.dirname(path), True
        return False


def _literal(line: str) -> str:
    """A piece of text that every match of the pattern holds."""
    return max(re.split(r"[*?/]", re.split(r"[\[\\]", line.strip().lstrip("!"))[0]), key=len)


def _compile(line: str) -> tuple[re.Pattern[str], bool] | None:
    from pathspec import GitIgnoreSpec

    line = re.sub(r"(?<!\\)\s+$", "", line).removesuffix("/")
    try:
        (pattern,) = GitIgnoreSpec.from_lines([line + ("/*" if line.endswith("/**") else "") + _END]).patterns
    except (ValueError, re.error):
        return None
    regex = getattr(pattern, "regex", None)
    return None if regex is None else (regex, bool(pattern.include))
