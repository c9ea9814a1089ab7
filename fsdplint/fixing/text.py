"""Python source as plain text, with LF line ends."""

from __future__ import annotations

import re

from fsdplint.syntax.mask import mask

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def lines(code: str) -> list[tuple[int, str, str]]:
    """The offset, text and masked text of each line. A string that spans lines counts as part of one."""
    return [(line.start(), code[line.start() : line.end()], line[0]) for line in _LINE.finditer(mask(code)[0])]


def comments(code: str) -> list[tuple[int, str]]:
    """Each with the offset of its line."""
    tails = ((start, line[len(masked.rstrip()) :].strip()) for start, line, masked in lines(code))
    return [(start, tail) for start, tail in tails if tail]


def shifted(code: str, old: str, new: str) -> str:
    """With the indentation `new` in place of `old`. Blank lines and the inside of strings stay as they are."""
    return "".join(
        new + line[len(old) :] if line.strip() and line.startswith(old) else line for _, line, _ in lines(code)
    )


def margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]


def breaks_outside_brackets(code: str) -> bool:
    """Whether an expression needs brackets to stand alone."""
    depth = 0
    for mark in re.findall(r"\\\n|[()\[\]{}\n]", mask(code)[0]):
        depth += (mark in "([{") - (mark in ")]}")
        if mark == "\n" and not depth:
            return True
    return False
