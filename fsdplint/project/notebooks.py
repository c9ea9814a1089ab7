"""A Jupyter notebook as one Python text, and the way back."""

from __future__ import annotations

import bisect
import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fsdplint.project.magics import hide_magics
from fsdplint.project.text import split_lines

# The text carries these marks, so that an edited text can be cut into cells again and get its magics back.
_CELL_END = "# <fsdplint: end of cell>\n"
_CELL_END_LINE = re.compile(r"^[ \t]*# <fsdplint: end of cell>(?:\r\n?|\n|\Z)", re.M)
_HIDDEN = re.compile(r"(?<![^\r\n])([ \t]*)[^\r\n]*# <fsdplint: magic (\d+)>[^\r\n]*")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class NotebookError(ValueError):
    """The file is no notebook, or an edit does not fit its cells."""


@dataclass(frozen=True)
class _Cell:
    number: int  # from 1, among cells of every type
    source: str
    first_row: int  # in the Python text


class Notebook:
    """`text` holds the code cells in order, line for line, with a stand-in for each magic."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._cells: list[_Cell] = []
        self._magics: list[str] = []
        try:
            self._json = data.decode("utf-8-sig")
            document = json.loads(self._json) if self._json.strip() else {"cells": []}
        except (ValueError, RecursionError) as error:
            raise NotebookError(f"the notebook is not valid JSON: {error}") from None
        pieces, row = [], 1
        for number, source in _code_cells(document):
            lines = hide_magics(source + "\n", self._remember)
            self._cells.append(_Cell(number, source, row))
            pieces.append("".join(lines) + _CELL_END)
            row += len(lines) + 1
        self.text = "".join(pieces)

    def position(self, row: int) -> tuple[int, int]:
        """The cell, and the row in that cell, of a row of `text`."""
        if not self._cells:
            return 1, 1
        cell = self._cells[max(bisect.bisect_right(self._cells, row, key=lambda cell: cell.first_row) - 1, 0)]
        return cell.number, row - cell.first_row + 1

    def file_row(self, row: int) -> int:
        """The line of the notebook's JSON that holds a row of `text`."""
        if not self._cells:
            return 1
        cell, row = self.position(row)
        start = list(_source_spans(self._json))[cell - 1][0]
        if self._json[start] == "[":
            items = _children(self._json, start)
            for start, end in items:
                row -= json.loads(self._json[start:end]).count("\n")
                if row <= 0:
                    break
        return self._json.count("\n", 0, start) + 1

    def cell_source(self, number: int) -> str:
        return next((cell.source for cell in self._cells if cell.number == number), "")

    def encode(self, text: str) -> bytes:
        """The notebook with the edited `text` in its cells. Every byte outside the changed lines stays."""
        if text == self.text:
            return self._data
        *pieces, rest = _CELL_END_LINE.split(text)
        if len(pieces) != len(self._cells) or not pieces:
            raise NotebookError("the edit crosses the border of a cell")
        pieces[-1] += rest
        spans, result = list(_source_spans(self._json)), self._json
        for cell, piece in zip(reversed(self._cells), reversed(pieces), strict=True):
            source = _HIDDEN.sub(lambda match: match[1] + self._magics[int(match[2])], piece).removesuffix("\n")
            if source != cell.source:
                start, end = spans[cell.number - 1]
                result = result[:start] + _rewritten(result[start:end], source) + result[end:]
        return result.encode("utf-8-sig" if self._data.startswith(codecs.BOM_UTF8) else "utf-8")

    def _remember(self, magic: str) -> str:
        self._magics.append(magic)
        return f"# <fsdplint: magic {len(self._magics) - 1}>"


def _code_cells(document: Any) -> Iterator[tuple[int, str]]:
    cells = document.get("cells") if isinstance(document, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise NotebookError("it has no list of cells; only notebooks in format 4 are read")
    if not _is_python(document.get("metadata")):
        return
    for number, cell in enumerate(cells, 1):
        if cell.get("cell_type") not in ("code", "markdown", "raw"):
            raise NotebookError(f"cell {number} has the unknown type {cell.get('cell_type')!r:.40}")
        if cell["cell_type"] != "code" or "source" not in cell or not _is_python(cell.get("metadata")):
            continue
        source = cell["source"] if isinstance(cell["source"], list) else [cell["source"]]
        if not all(isinstance(line, str) for line in source):
            raise NotebookError(f"the source of cell {number} is not text")
        yield number, "".join(source)


def _is_python(metadata: Any) -> bool:
    for table, key in (("kernelspec", "language"), ("language_info", "name"), ("vscode", "languageId")):
        values = metadata.get(table) if isinstance(metadata, dict) else None
        if isinstance(values, dict) and values.get(key):
            return "python" in str(values[key]).lower()
    return True


def _children(text: str, start: int) -> list[tuple[int, int]]:
    """The spans of the items of the JSON list at `start`; for an object, of its keys and values in turn."""
    spans, position = [], _skip(text, start + 1)
    while text[position] not in "]}":
        end = _DECODER.raw_decode(text, position)[1]
        spans.append((position, end))
        position = _skip(text, end)
    return spans


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position


def _members(text: str, start: int) -> dict[str, tuple[int, int]]:
    spans = _children(text, start)
    return {json.loads(text[first:last]): span for (first, last), span in zip(spans[::2], spans[1::2], strict=True)}


def _source_spans(text: str) -> Iterator[tuple[int, int]]:
    for start, _ in _children(text, _members(text, _skip(text, 0))["cells"][0]):
        yield _members(text, start).get("source", (start, start))


def _rewritten(old: str, source: str) -> str:
    """`source` as JSON, in the layout and with the escapes of the value `old`."""
    escape = old.isascii() and "\\u" in old
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=escape)
    spans = _children(old, 0)
    spelled = {json.loads(old[start:end]): old[start:end] for start, end in spans}
    opening, closing = (old[: spans[0][0]], old[spans[-1][1] :]) if spans else ("[", "]")
    comma = old[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + opening[1:]
    lines = [spelled.get(line) or json.dumps(line, ensure_ascii=escape) for line in split_lines(source)]
    return opening + comma.join(lines) + closing
