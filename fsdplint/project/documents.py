"""The text that a finding's rows and columns refer to, for every kind of file, and the way back to bytes."""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable, Mapping
from functools import cached_property

from fsdplint.project.discovery import kind
from fsdplint.project.notebooks import Notebook
from fsdplint.project.text import decode, split_lines

_LARGEST = 256 << 20


class Document:
    """Raises ValueError for bytes that are not a file of their kind."""

    def __init__(self, file: str, data: bytes) -> None:
        self.file = file
        self.data = data
        self.notebook = Notebook(data) if kind(file) == "notebook" else None
        self.is_python = kind(file) in ("python", "notebook", None)
        self._encode: Callable[[str], bytes]
        if self.notebook:
            self.text, self._encode = self.notebook.text, self.notebook.encode
        elif self.is_python:
            from fsdplint.syntax.source import Source

            source = Source(file, data)
            self.text, self._encode = source.text, source.encode
        else:
            self.text, self._encode = decode(data), self._encode_as_found

    def encode(self, text: str) -> bytes:
        """The bytes of this file if it held `text`. Raises ValueError if other bytes would change too."""
        if self._encode(self.text) != self.data:
            raise ValueError("its encoding cannot be written back byte for byte")
        return self._encode(text)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def line(self, row: int) -> str:
        """A row as the user wrote it, without its end; empty where the file has none."""
        if self.notebook:
            cell, row = self.notebook.position(row)
            lines = split_lines(self.notebook.cell_source(cell))
        else:
            lines = self.lines
        return lines[row - 1].rstrip("\r\n") if 0 < row <= len(lines) else ""

    def _encode_as_found(self, text: str) -> bytes:
        if self.data.startswith(codecs.BOM_UTF16_BE):  # Python's "utf-16" reads both byte orders, and writes one
            return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
        return text.encode(json.detect_encoding(self.data), "surrogateescape")


class Documents:
    """Reads each file once. `overlay` holds what stands in for the disk: unsaved text, or text after fixes."""

    def __init__(self, overlay: Mapping[str, bytes] | None = None) -> None:
        self._overlay = overlay or {}
        self._read: dict[str, Document | None] = {}

    def data(self, file: str) -> bytes:
        """Empty for a file that cannot be read."""
        if file in self._overlay:
            return self._overlay[file]
        try:
            with open(file, "rb") as stream:
                data = stream.read(_LARGEST + 1)
        except OSError:
            return b""
        return data if len(data) <= _LARGEST else b""

    def get(self, file: str) -> Document | None:
        """None for a file that cannot be decoded."""
        if file not in self._read:
            try:
                self._read[file] = Document(file, self.data(file))
            except ValueError:
                self._read[file] = None
        return self._read[file]
