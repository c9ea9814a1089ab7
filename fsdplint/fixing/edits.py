"""Edits applied to a file's bytes."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from fsdplint.diagnostics import Edit
from fsdplint.project.documents import Document


def edited(file: str, data: bytes, edits: Iterable[Edit]) -> bytes:
    """Raises `ValueError` if edits overlap, lie outside the file, or hold what its encoding cannot."""
    document = Document(file, data)
    text = document.text
    starts = [0, *accumulate(map(len, document.lines))]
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
