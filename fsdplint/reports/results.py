"""What a run found, and how its places are named."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace

from fsdplint.diagnostics import Coverage, Diagnostic
from fsdplint.project.discovery import kind
from fsdplint.project.documents import Documents
from fsdplint.project.notebooks import Notebook
from fsdplint.project.roots import is_within
from fsdplint.reports.identity import Identity, identify
from fsdplint_rules.places import Span


@dataclass(frozen=True)
class Place:
    """A span as the user sees it: in a notebook, its rows count within the cell."""

    name: str
    span: Span
    cell: int | None = None

    def __str__(self) -> str:
        cell = f"cell {self.cell}:" if self.cell else ""
        return f"{self.name}:{cell}{self.span.row}:{self.span.column}"


@dataclass(frozen=True)
class Results:
    diagnostics: Sequence[Diagnostic]
    documents: Documents
    directory: str  # file names start from here
    files: Sequence[str] = ()  # those that were checked
    fixed: int = 0
    in_baseline: int = 0
    fixed_in_version: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    skipped: int = 0  # files

    def name(self, file: str) -> str:
        shown = os.path.relpath(file, self.directory) if self._is_near(file) else file
        return shown.replace(os.sep, "/")

    def place(self, file: str, span: Span) -> Place:
        notebook = self._notebook(file)
        if notebook is None:
            return Place(self.name(file), span)
        cell, row = notebook.position(span.row)
        return Place(self.name(file), replace(span, row=row, end_row=row + span.end_row - span.row), cell)

    def span_in_file(self, file: str, span: Span) -> Span:
        """For readers that know no cells: in a notebook, the start of the line of JSON that holds the code."""
        notebook = self._notebook(file)
        if notebook is None:
            return span
        row = notebook.file_row(span.row)
        return Span(row, 1, row, 1)

    def message_with_cell(self, diagnostic: Diagnostic) -> str:
        place = self.place(diagnostic.file, diagnostic.span)
        return (f"Cell {place.cell}, line {place.span.row}: " if place.cell else "") + diagnostic.message

    def fingerprints(self) -> list[str]:
        """One for each diagnostic; all differ, and none changes when lines move."""
        seen: Counter[Identity] = Counter()
        prints = []
        for diagnostic in self.diagnostics:
            identity = identify(diagnostic, self.documents, self.directory)
            seen[identity] += 1
            prints.append(hashlib.sha256(ascii((*astuple(identity), seen[identity])).encode()).hexdigest()[:32])
        return prints

    def from_checkout(self, variable: str) -> Results:
        """Names start from the checkout that a CI system gives in `variable`, even if the job works in a subfolder."""
        checkout = os.environ.get(variable) and os.path.realpath(os.environ[variable])
        return replace(self, directory=checkout) if checkout and is_within(self.directory, checkout) else self

    def _is_near(self, file: str) -> bool:
        """A name such as `../lib/save.py` reads well; one that climbs most of the disk does not."""
        return is_within(file, os.path.dirname(self.directory))

    def _notebook(self, file: str) -> Notebook | None:
        document = self.documents.get(file) if kind(file) == "notebook" else None
        return document.notebook if document else None
