"""Each finding with its code, its guard, its call chain and its wrap site."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from fsdplint.diagnostics import Diagnostic, Related
from fsdplint.reports.formats.concise import heading
from fsdplint.reports.frames import GUTTER, Mark, frame
from fsdplint.reports.paint import Paint
from fsdplint.reports.results import Results
from fsdplint.reports.summary import summary

_NEAR = 8  # a related place within this many rows shares the finding's frame


def render(results: Results, paint: Paint) -> str:
    blocks = ("\n".join(_block(diagnostic, results, paint)) + "\n\n" for diagnostic in results.diagnostics)
    return "".join(blocks) + summary(results, paint)


def _block(diagnostic: Diagnostic, results: Results, paint: Paint) -> Iterator[str]:
    yield f"{heading(diagnostic, results, paint)} {paint(diagnostic.name, 'strong')}"
    yield from ("  " + line for line in paint.wrap(diagnostic.message, 2))
    near = [note for note in diagnostic.related if _is_near(note, diagnostic, results)]
    yield from _frame(diagnostic.file, [Mark(diagnostic.span, diagnostic.severity), *_marks(near)], results, paint)
    # The others keep their order, which is that of the call chain.
    far = (note for note in diagnostic.related if note not in near)
    for (file, _), group in itertools.groupby(far, key=lambda note: (note.file, note.span.row)):
        notes = list(group)
        yield f"{paint('-->'.rjust(GUTTER + 2), 'note')} {paint(str(results.place(file, notes[0].span)), 'strong')}"
        yield from _frame(file, _marks(notes), results, paint)
    if repair := diagnostic.repair:
        label = "Safe fix:" if repair.safe else "Unsafe fix:"
        first, *rest = paint.wrap(f"{label} {repair.message}", 2)
        yield "  " + paint(label, "fix") + first.removeprefix(label)
        yield from ("  " + line for line in rest)


def _marks(notes: Sequence[Related]) -> list[Mark]:
    return [Mark(note.span, "note", note.message) for note in notes]


def _frame(file: str, marks: Sequence[Mark], results: Results, paint: Paint) -> Iterator[str]:
    document = results.documents.get(file)
    if document and any(document.line(mark.span.row) for mark in marks):
        yield from frame(document, marks, paint)
    else:
        yield from (" " * (GUTTER + 3) + paint(mark.label, "note") for mark in marks if mark.label)


def _is_near(note: Related, diagnostic: Diagnostic, results: Results) -> bool:
    if note.file != diagnostic.file or abs(note.span.row - diagnostic.span.row) > _NEAR:
        return False
    return results.place(note.file, note.span).cell == results.place(note.file, diagnostic.span).cell
