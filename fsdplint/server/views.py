"""A snapshot in the protocol's terms: diagnostics and hovers."""

from __future__ import annotations

import re

from lsprotocol import types
from pygls.uris import from_fs_path

from fsdplint.diagnostics import Diagnostic
from fsdplint.project.discovery import kind
from fsdplint.server.linting import Snapshot, saved_text
from fsdplint.server.texts import Text
from fsdplint_rules import catalogue
from fsdplint_rules.places import Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_UNUSED_SUPPRESSION = "FSDP002"


class View:
    def __init__(self, snapshot: Snapshot, encoding: str) -> None:
        self.snapshot = snapshot
        self._encoding = encoding
        self._texts: dict[str, Text] = {}

    def uri(self, file: str) -> str:
        # An editor knows its documents by its own spelling of their names.
        return self.snapshot.buffers[file].uri if file in self.snapshot.buffers else from_fs_path(file) or file

    def version(self, file: str) -> int | None:
        return self.snapshot.buffers[file].version if file in self.snapshot.buffers else None

    def text(self, file: str) -> Text:
        if file not in self._texts:
            buffer = self.snapshot.buffers.get(file)
            analysed = self.snapshot.analysed[file].text if self.snapshot.is_stale(file) else None
            self._texts[file] = Text(buffer.text if buffer else saved_text(file), self._encoding, analysed=analysed)
        return self._texts[file]

    def range(self, file: str, span: Span) -> types.Range:
        # A notebook's rows are not those of its file.
        return self.text(file).range(Span(1, 1, 1, 1) if kind(file) == "notebook" else span)

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(self.uri(note.file), self.range(note.file, note.span)), note.message
            )
            for note in found.related
        ]
        return types.Diagnostic(
            range=self.range(found.file, found.span),
            message=found.message,
            severity=_SEVERITIES[found.severity],
            code=found.code,
            source="fsdplint",
            tags=[types.DiagnosticTag.Unnecessary] if found.code == _UNUSED_SUPPRESSION else None,
            related_information=related or None,
        )

    def hover(self, file: str, position: types.Position) -> types.Hover | None:
        """Explains the rule that a comment names at `position`, or those whose findings lie there."""
        line, column = self.text(file).before(position)
        words = [word[0] for word in re.finditer(r"[\w-]+", line) if word.start() <= column < word.end()]
        if words and "#" in line[:column] and (rule := catalogue.find(words[0])):
            return types.Hover(_markdown(rule.markdown()))
        ranges = {found: self.range(file, found.span) for found in self.snapshot.findings.get(file, ())}
        here = {found.code: where for found, where in ranges.items() if where.start <= position <= where.end}
        pages = [rule.markdown() for code in here if (rule := catalogue.find(code))]
        return types.Hover(_markdown("\n---\n\n".join(pages)), next(iter(here.values()))) if pages else None


def _markdown(text: str) -> types.MarkupContent:
    return types.MarkupContent(types.MarkupKind.Markdown, text)
