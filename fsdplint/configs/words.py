"""Text that remembers where each of its characters was written, through a shell's expansions."""

from __future__ import annotations

import re
from dataclasses import dataclass

UNKNOWN = "\0"  # stands for the result of an expansion that cannot be worked out
MAX_LENGTH = 20_000


@dataclass(frozen=True)
class Word:
    text: str = ""
    offsets: tuple[int, ...] = ()

    @staticmethod
    def of(text: str) -> Word:
        return Word(text, tuple(range(len(text))))

    def __getitem__(self, part: slice) -> Word:
        return Word(self.text[part], self.offsets[part])

    def __add__(self, other: Word) -> Word:
        # `A=$A$A` doubles a value on every line.
        if len(self.text) + len(other.text) > MAX_LENGTH:
            return (self if self.text else other).unknown()
        return Word(self.text + other.text, self.offsets + other.offsets)

    def unknown(self) -> Word:
        return Word(UNKNOWN, self.offsets[:1] or (0,))

    @property
    def known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def in_one_piece(self) -> bool:
        """It is written in the file just as it reads."""
        return bool(self.text) and self.known and self.offsets == tuple(range(self.offsets[0], self.offsets[-1] + 1))

    def split(self, separators: str = r"\s") -> list[Word]:
        return [self[match.start() : match.end()] for match in re.finditer(f"[^{separators}]+", self.text)]
