"""FSDP002: ignore comments that hide nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from fsdplint.diagnostics import Diagnostic, Edit, Repair
from fsdplint.project.documents import Document
from fsdplint.reports.suppressions import Suppression
from fsdplint_rules import catalogue
from fsdplint_rules.places import Span

CODE = "FSDP002"


def unused(
    document: Document, suppressions: Iterable[Suppression], diagnostics: Sequence[Diagnostic]
) -> Iterator[Diagnostic]:
    """`diagnostics` are all those of the file, selected or not: a comment stays useful while its rule is off."""
    name = catalogue.names()[CODE]
    for suppression in suppressions:
        if any(word.upper() == CODE or word.lower() == name for word in suppression.selectors):
            continue
        idle = [word for word in suppression.selectors if not any(suppression.hides(d, word) for d in diagnostics)]
        if not idle:
            continue
        unknown = [word for word in idle if not _is_known(word)]
        message = f"This comment hides no finding{'' if idle == ['ALL'] else ' of ' + ', '.join(idle)}"
        message += f": no rule is called {unknown[0]}. Correct or remove it." if unknown else ". Remove it."
        edit = _removal(document, suppression, idle)
        # A misspelt name records a decision that someone made, and only they can restate it.
        repair = Repair("Remove the unused suppression", safe=not unknown, edits=(edit,))
        yield Diagnostic(CODE, name, "warning", message, document.file, suppression.span, repair=repair)


def _is_known(word: str) -> bool:
    is_prefix = any(code.startswith(word.upper()) for code in catalogue.names())
    return is_prefix or word.upper() == "ALL" or word.lower().replace("_", "-") in catalogue.names().values()


def _removal(document: Document, suppression: Suppression, idle: list[str]) -> Edit:
    if kept := [word for word in suppression.words if word not in idle]:
        return Edit(document.file, suppression.words_span, ", ".join(kept))
    span = suppression.span
    line = document.lines[span.row - 1]
    before, after = line[: span.column - 1], line[span.end_column - 1 :]
    if after.strip():
        return Edit(document.file, span, "")
    if before.strip() or not after:
        return Edit(document.file, Span(span.row, len(before.rstrip()) + 1, span.row, span.end_column), "")
    return Edit(document.file, Span(span.row, 1, span.row + 1, 1), "")
