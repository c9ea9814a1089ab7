"""A file as the pieces that are parsed one at a time: each function, and the skeleton that is left without them."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

from fsdplint.syntax.scan import Cut, Layout

SKELETON = 0  # its key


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


def outside_functions(layout: Layout) -> str:
    """The masked text that is in no cut."""
    starts, ends = [0, *(cut.end for cut in layout.cuts)], [*(cut.start for cut in layout.cuts), len(layout.masked)]
    return "".join(layout.masked[start:end] for start, end in zip(starts, ends, strict=True))
