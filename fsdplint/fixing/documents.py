"""A file as the text that edits refer to, and the way back to its bytes."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

from fsdplint.diagnostics import Edit
from fsdplint.project.notebooks import Notebook
from fsdplint.project.text import decode, split_lines
from fsdplint.syntax.source import Source

_PYTHON = (".py", ".pyi", ".pyw")
_LINE_END = re.compile(r"\r\n?|\n")
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Document:
    text: str
    encode: Callable[[str], bytes]


def open_document(file: str, data: bytes) -> Document:
    """Raises `ValueError` unless the text leads back to the very same bytes."""
    if file.endswith(".ipynb"):
        notebook = Notebook(data)
        document = Document(notebook.text, notebook.encode)
    elif file.endswith(_PYTHON) or re.match(rb"#![^\n]*python", data):
        source = Source(file, data)
        document = Document(source.text, source.encode)
    else:
        document = _config(data)
    if document.encode(document.text) != data:
        raise ValueError("its encoding does not give the same bytes back")
    return document


def edited(file: str, data: bytes, edits: Iterable[Edit]) -> bytes:
    """Raises `ValueError` if edits overlap, lie outside the file, or hold what its encoding cannot."""
    document = open_document(file, data)
    text = document.text
    starts = [0, *accumulate(map(len, split_lines(text)))]
    pieces: list[str] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        span = edit.span
        if not 1 <= span.row <= span.end_row <= len(starts):
            raise ValueError("an edit lies outside the file")
        start, end = starts[span.row - 1] + span.column - 1, starts[span.end_row - 1] + span.end_column - 1
        if not done <= start <= end <= len(text):
            raise ValueError("edits overlap, or lie outside the file")
        pieces += (text[done:start], edit.content)
        done = end
    return document.encode("".join(pieces) + text[done:])


def line_end_near(lines: list[str], row: int) -> str:
    """That of the row, or of the nearest one above that has one."""
    ends = (_LINE_END.search(line) for line in reversed(lines[:row]))
    return next((end[0] for end in ends if end), "\n")


def _config(data: bytes) -> Document:
    text = decode(data)
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    encoding = _MARKS.get(mark) or ("utf-8" if text.encode() == data else "cp1252")
    return Document(text, lambda new: mark + new.encode(encoding))
