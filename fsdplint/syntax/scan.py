"""Finds the top-level functions and methods of a valid file without parsing it."""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass
from functools import cache

from fsdplint.syntax.mask import mask

ORDINAL_BITS = 22  # a node's number is its function's key, then its ordinal there; the key is 0 outside functions

_HEAD = re.compile(r"\n([ \t]*)(?:@|(?:async[ \t]+)?(def|class)[ \t]+([^\s(:\[\\]+))")
# A form feed resets the indentation, and a backslash can split a header or hide the indentation.
_ODD_BACKSLASH = re.compile(r"\n[ \t]*(?:(?:async|def|class)[ \t]*)*\\\n")
_ODD_FORM_FEED = re.compile(r"\f[ \t]*[^ \t\f\n]")
_STRING_LINE = re.compile(r'[a-zA-Z]{0,2}" *"')
_ASSIGNED = re.compile(r"\.(\w+)[ \t]*(?::[^=\n;]{1,300} |[-+*/%&|^@]|//|\*\*|<<|>>)?=(?!=)")
_UNPACKED = re.compile(r"\n[ \t]*(?:[(\[]\s*)?(\*?[\w.]+(?:,\s*\*?[\w.]+){0,40},?)(?:\s*[)\]])? =(?!=)")
_LAST_ATTRIBUTE = re.compile(r"\.(\w+)(?![\w.])")
_CONSTRUCTOR = re.compile(r"\n([ \t]*)def __init__\b.*(?:\n(?:\1[ \t)].*|[ \t]*(?=\n)))*")


@dataclass(slots=True, frozen=True)
class Cut:
    """A function that is inside no other, as whole lines of the text, with its decorators."""

    key: int
    name: str
    owner: str | None
    start: int
    end: int
    indent: str


@dataclass(slots=True, frozen=True)
class Layout:
    masked: str
    cuts: tuple[Cut, ...]
    sure: bool  # otherwise there are no cuts, and the file must be parsed whole


class Keys:
    """Numbers functions by their names, so that an edit to one leaves the node numbers of the others alone."""

    def __init__(self) -> None:
        self._taken = {0}
        self._last: dict[str, int] = {}

    def next(self, owner: str | None, name: str) -> int:
        qualified = f"{owner}.{name}"
        key = self._last.get(qualified) or zlib.crc32(qualified.encode()) >> 1
        while key in self._taken:
            key += 1
        self._taken.add(key)
        self._last[qualified] = key
        return key


def scan(text: str) -> Layout:
    """`text` has LF line ends, the last one included."""
    masked, sure = mask(text)
    # With a line end in front, each line follows one, and that one's offset is the line's offset in `text`.
    lines = "\n" + masked
    if not sure or ("\\" in lines and _ODD_BACKSLASH.search(lines)) or ("\f" in lines and _ODD_FORM_FEED.search(lines)):
        return Layout(masked, (), sure=False)
    return Layout(masked, tuple(_cuts(lines)), sure=True)


def _cuts(lines: str) -> list[Cut]:
    cuts: list[Cut] = []
    keys = Keys()
    classes: list[tuple[str, int]] = []
    decorated: int | None = None
    position = counted = depth = 0
    while head := _HEAD.search(lines, position):
        indent, kind, name = head.groups()
        start, position = head.span()
        if kind is None:
            depth += _opened(lines, counted, start)
            counted = start
            if decorated is None and depth == 0 and lines[start - 1] != "\\":  # else `@` is a matrix product
                decorated = start
            continue
        while classes and classes[-1][1] <= start:
            classes.pop()
        end = _block_end(lines, start, len(indent))
        if kind == "class":
            classes.append((name, end))
        else:
            owner = classes[-1][0] if classes else None
            cuts.append(
                Cut(keys.next(owner, name), name, owner, start if decorated is None else decorated, end, indent)
            )
            start = position = end
        decorated, counted, depth = None, start, 0
    return cuts


def _block_end(lines: str, start: int, indent: int) -> int:
    """The line end that closes the last line of code in the statement at `start`."""
    end, counted, depth = len(lines), start, 0
    for line in _line_within(indent).finditer(lines, start + 1):
        depth += _opened(lines, counted, line.start())
        counted = line.start()
        if depth <= 0 and lines[counted - 1] != "\\":
            end = counted + 1
            break
    return lines.index("\n", start + len(lines[start:end].rstrip()))


@cache
def _line_within(indent: int) -> re.Pattern[str]:
    return re.compile(rf"\n[ \t]{{0,{indent}}}[^ \t\n\f]")


def _opened(text: str, start: int, end: int) -> int:
    count = text[start:end].count
    return count("(") + count("[") + count("{") - count(")") - count("]") - count("}")


def code_lines(masked: str) -> int:
    return sum(1 for line in masked.split("\n") if (code := line.strip()) and not _STRING_LINE.fullmatch(code))


def assigned_attributes(masked: str) -> set[str]:
    names = set(_ASSIGNED.findall(masked))
    for targets in _UNPACKED.findall("\n" + masked):
        names.update(_LAST_ATTRIBUTE.findall(targets))
    return names


def without_constructors(masked: str) -> str:
    """For a file without cuts, so by indentation alone."""
    return _CONSTRUCTOR.sub("", masked)
