"""A Python file's bytes as text, and back."""

from __future__ import annotations

import codecs
import re
import tokenize
from bisect import bisect_right
from functools import cached_property

MAX_BYTES = 2 << 20


class SourceError(ValueError):
    """A file cannot be checked. The text says why."""

    def __init__(self, file: str, reason: str, row: int = 1, column: int = 1) -> None:
        super().__init__(file, reason, row, column)
        self.file, self.reason, self.row, self.column = file, reason, row, column

    def __str__(self) -> str:
        return self.reason


class NotPython(SourceError):
    """Python could not run it either."""


class Source:
    """Decodes as Python does, or raises `NotPython`. `text` has no BOM, and keeps its line ends."""

    def __init__(self, file: str, data: bytes, encoding: str | None = None) -> None:
        self.file = file
        self.data = data
        if b"\0" in data:
            utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            raise NotPython(file, "it is UTF-16, which Python cannot run" if utf16 else "it is a binary file")
        try:
            self.encoding = encoding or declared_encoding(data)
            self.text = data.decode(self.encoding)
        except (SyntaxError, LookupError) as error:
            raise NotPython(file, f"Python refuses the encoding that it declares ({error})") from None
        except UnicodeError as error:
            row = len((getattr(error, "object", b"")[: getattr(error, "start", 0)] + b".").splitlines())
            raise NotPython(file, f"it is not valid {self.encoding}; declare the encoding it has", row) from None

    @classmethod
    def of_text(cls, file: str, text: str) -> Source:
        """For text that is decoded already, in which a declared encoding means nothing."""
        return cls(file, text.encode(errors="replace"), "utf-8")

    def encode(self, text: str) -> bytes:
        """The bytes of this file if it held `text`. Raises `UnicodeError` if its encoding lacks a character."""
        return text.encode(self.encoding)

    @cached_property
    def unix_text(self) -> str:
        """The text with LF line ends. Rows and columns are those of `text`."""
        text = self.text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in self.text else self.text
        return text if text.endswith("\n") else text + "\n"

    def position(self, offset: int) -> tuple[int, int]:
        """The row and column, from 1, of an offset into `unix_text`."""
        row = bisect_right(self._line_starts, offset)
        return row, offset - self._line_starts[row - 1] + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return line_starts(self.unix_text)


def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer("\n", text))]


def declared_encoding(data: bytes) -> str:
    """Raises SyntaxError."""
    # Unlike the compiler, `tokenize` wants the line that declares an encoding to be UTF-8 itself.
    lines = (line.decode(errors="replace").encode() for line in data.splitlines(keepends=True))
    return tokenize.detect_encoding(lines.__next__)[0]
