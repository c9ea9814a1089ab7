"""Leaves out the findings that the settings or a comment ask not to see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fsdplint.diagnostics import Diagnostic
from fsdplint.project.documents import Documents
from fsdplint.project.patterns import Patterns
from fsdplint.project.selectors import UNCHECKED_FILE, UNUSED_SUPPRESSION, is_selected, specificity
from fsdplint.project.settings import Settings
from fsdplint.reports.suppressions import may_suppress, suppressions


def visible(
    diagnostics: Iterable[Diagnostic],
    settings: Settings,
    documents: Documents | None = None,
    files: Iterable[str] = (),
) -> list[Diagnostic]:
    """The findings to show, in order. `files` are those whose findings are all given: FSDP002 looks in them."""
    documents = documents or Documents()
    audited = set(files) if is_selected(UNUSED_SUPPRESSION, settings) else set()
    by_file: defaultdict[str, list[Diagnostic]] = defaultdict(list)
    for diagnostic in diagnostics:
        by_file[diagnostic.file].append(diagnostic)
    ignores = _PerFileIgnores(settings)
    shown = [
        diagnostic
        for file in audited | by_file.keys()
        for diagnostic in _unsuppressed(file, by_file[file], documents, audit=file in audited)
        if is_selected(diagnostic.code, settings) and not ignores.cover(diagnostic)
    ]
    return sorted(shown, key=order)


def order(diagnostic: Diagnostic) -> tuple[object, ...]:
    return diagnostic.file, diagnostic.span, diagnostic.code, diagnostic.message


def _unsuppressed(file: str, found: list[Diagnostic], documents: Documents, *, audit: bool) -> Iterator[Diagnostic]:
    document = documents.get(file) if may_suppress(documents.data(file)) else None
    comments = suppressions(document) if document else []
    for diagnostic in found:
        if not any(comment.hides(diagnostic, word) for comment in comments for word in comment.selectors):
            yield diagnostic
    if document and audit and all(diagnostic.code != UNCHECKED_FILE for diagnostic in found):
        from fsdplint.reports.unused import unused

        yield from unused(document, comments, found)


class _PerFileIgnores:
    def __init__(self, settings: Settings) -> None:
        self._rows = [
            (Patterns(settings.root, [pattern.removeprefix("!")]), pattern.startswith("!"), selectors)
            for pattern, selectors in settings.per_file_ignores.items()
        ]

    def cover(self, diagnostic: Diagnostic) -> bool:
        return any(
            specificity(diagnostic.code, selectors) >= 0 and patterns.covers(diagnostic.file) != negated
            for patterns, negated, selectors in self._rows
        )
