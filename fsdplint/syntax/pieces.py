"""A file as the pieces that are parsed one at a time: each function, and the skeleton that is left without them."""

from __future__ import annotations

import zlib
from bisect import bisect_right
from dataclasses import dataclass

ORDINAL_BITS = 22  # a node's number is its function's key, then its ordinal there
SKELETON = 0  # its key


@dataclass(slots=True, frozen=True)
class Cut:
    """A function that is inside no other, as whole lines of the text, with its decorators."""

    key: int
    name: str
    start: int
    end: int
    indent: str
    words: str  # these two as in `ir.Function`, joined by spaces: most are never read
    calls: str


@dataclass(slots=True, frozen=True)
class Layout:
    cuts: tuple[Cut, ...]
    is_cut: bool  # otherwise there are no cuts, and the file must be parsed whole
    rebound: frozenset[str]  # as in `ir.Module`


class Keys:
    """Numbers functions by their names, so that an edit to one leaves the node numbers of the others alone."""

    def __init__(self) -> None:
        self._taken = {SKELETON}
        self._last: dict[str, int] = {}

    def next(self, owner: str | None, name: str) -> int:
        qualified = f"{owner}.{name}"
        key = self._last.get(qualified) or zlib.crc32(qualified.encode()) >> 1
        while key in self._taken:
            key += 1
        self._taken.add(key)
        self._last[qualified] = key
        return key


@dataclass(slots=True, frozen=True)
class Piece:
    text: str
    anchors: tuple[tuple[int, int], ...]  # (offset here, offset in the file) of each stretch that was copied

    def offset_in_file(self, offset: int) -> int:
        here, there = self.anchors[bisect_right(self.anchors, offset, key=lambda pair: pair[0]) - 1]
        return max(there + offset - here, 0)


def function_piece(text: str, cut: Cut) -> Piece:
    opening = "if 1:\n" if cut.indent else ""  # dedenting would change multi-line strings
    return Piece(opening + text[cut.start : cut.end], ((0, cut.start - len(opening)),))


def skeleton_piece(text: str, layout: Layout) -> Piece:
    """Each function is left as `def name():pass`."""
    parts, anchors = [], [(0, 0)]
    done = length = 0
    for cut in layout.cuts:
        parts.append(f"{text[done : cut.start]}{cut.indent}def {cut.name}():pass")
        length += len(parts[-1])
        done = cut.end - 1  # its line end stays
        anchors.append((length, done))
    return Piece("".join(parts) + text[done:], tuple(anchors))
