"""One list, shaped like Ruff's."""

from __future__ import annotations

import json

from fsdplint.diagnostics import Diagnostic, Repair
from fsdplint.reports.results import Place, Results


def render(results: Results) -> str:
    return json.dumps([_finding(diagnostic, results) for diagnostic in results.diagnostics], indent=2) + "\n"


def located(place: Place) -> dict[str, object]:
    span = place.span
    return {
        "filename": place.name,
        **({"cell": place.cell} if place.cell else {}),
        "location": {"row": span.row, "column": span.column},
        "end_location": {"row": span.end_row, "column": span.end_column},
    }


def _finding(diagnostic: Diagnostic, results: Results) -> dict[str, object]:
    return {
        "code": diagnostic.code,
        "name": diagnostic.name,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        **located(results.place(diagnostic.file, diagnostic.span)),
        "related": [
            {**located(results.place(note.file, note.span)), "message": note.message} for note in diagnostic.related
        ],
        "fix": diagnostic.repair and _fix(diagnostic.repair, results),
    }


def _fix(repair: Repair, results: Results) -> dict[str, object]:
    return {
        "applicability": "safe" if repair.safe else "unsafe",
        "message": repair.message,
        "edits": [{**located(results.place(edit.file, edit.span)), "content": edit.content} for edit in repair.edits],
    }
