"""Turns IPython's own syntax into Python, line for line."""

from __future__ import annotations

import re
from collections.abc import Callable

from fsdplint.project.lexing import logical_line
from fsdplint.project.text import split_lines

_CELL_MAGIC = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*%%(?P<line>[^\r\n]*)")
# A script written from a cell is how a notebook usually reaches torchrun.
_PYTHON_BODY = re.compile(r"""(time|timeit|capture|prun|debug|px|python3?)\b|(writefile|file)\b.*\.py["']?\s*$""")
_MAGIC = re.compile(
    r"""[ \t]*(?:
        [%!?]
      | (?P<targets>[\w.]+(?:[ \t]*,[ \t]*[\w.]+)*)[ \t]*=[ \t]*[%!]
      | [\w.*]+\?\??[ \t]*[\r\n]
      | (?:pip|conda|mamba|uv|cd|ls|cat|cp|mv|rm|mkdir|env|run|load_ext|autoreload|matplotlib)
        [ \t]+(?!(?:if|in|is|not|and|or)\b)(?:[\w/~"'$]|-+\w|\.+[/\s])  # IPython takes these without the %
    )""",
    re.X,
)


def hide_magics(source: str, remember: Callable[[str], str]) -> list[str]:
    """The lines of a cell, which ends in a line end. `remember` keeps a line and gives a comment to stand for it."""
    lines = split_lines(source)
    cell_magic = _CELL_MAGIC.match(source)
    if cell_magic and not _PYTHON_BODY.match(cell_magic["line"]):
        return [_stand_in(line, "", remember) for line in lines]
    result: list[str] = []
    position, continued = 0, False
    while len(result) < len(lines):
        line = lines[len(result)]
        magic = _MAGIC.match(line)
        if continued or magic:
            code = "" if continued or not magic else _code_for(magic["targets"])
            result.append(_stand_in(line, code, remember))
            position, continued = position + len(line), line.rstrip("\r\n").endswith("\\")
        else:
            end = logical_line(source, position).end
            result.extend(split_lines(source[position:end]))
            position = end
    return result


def _code_for(targets: str | None) -> str:
    return f"{targets} = get_ipython()  " if targets else "pass  "


def _stand_in(line: str, code: str, remember: Callable[[str], str]) -> str:
    content = line.rstrip("\r\n")
    magic = content.lstrip(" \t")
    return content[: len(content) - len(magic)] + code + remember(magic) + line[len(content) :]
