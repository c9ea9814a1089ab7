"""A Python file's bytes as text, and back."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from functools import cached_property

MAX_BYTES = 2 << 20

_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")


class SourceError(ValueError):
    """A file cannot be checked. The text says why."""

    def __init__(self, file: str, reason: str, row: int = 1, column: int = 1) -> None:
        super().__init__(file, reason, row, column)
        self.file, self.reason, self.row, self.column = file, reason, row, column

    def __str__(self) -> str:
        return self.reason


class Source:
    """Decodes as Python does, or raises `SourceError`. `text` has no BOM, and keeps its line ends."""

    def __init__(self, file: str, data: bytes) -> None:
        self.file = file
        self.data = data
        self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        body = data[len(self._bom) :]
        if b"\0" in body:
            utf16 = body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            raise SourceError(file, "it is UTF-16, which Python cannot run" if utf16 else "it is a binary file")
        self.encoding = "utf-8" if self._bom else _declared_encoding(body)
        try:
            self.text = body.decode(self.encoding)
        except LookupError:
            raise SourceError(file, f"it declares the unknown encoding `{self.encoding}`") from None
        except UnicodeError as error:
            row = len((body[: getattr(error, "start", 0)] + b".").splitlines())
            raise SourceError(file, f"it is not valid {self.encoding}; declare the encoding it has", row) from None

    @classmethod
    def of_text(cls, file: str, text: str) -> Source:
        """For text that is decoded already, in which a declared encoding means nothing."""
        return cls(file, codecs.BOM_UTF8 + text.encode(errors="replace"))

    def encode(self, text: str) -> bytes:
        """The bytes of this file if it held `text`. Raises `UnicodeError` if its encoding lacks a character."""
        return self._bom + text.encode(self.encoding)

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


def _declared_encoding(data: bytes) -> str:
    match = _COOKIE.match(data)
    if match is None:
        return "utf-8"
    name = match[1].decode().lower().replace("_", "-")
    # Python lets Emacs' suffixes pass, as in `utf-8-unix`.
    for family in ("utf-8", "latin-1", "iso-8859-1", "iso-latin-1"):
        if name.startswith(family + "-"):
            return family.replace("iso-latin", "latin")
    return name
