"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from fsdplint.diagnostics import Diagnostic
from fsdplint.reports.escaping import printable
from fsdplint.reports.results import Results

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = {**_IN_MESSAGE, **str.maketrans({":": "%3A", ",": "%2C"})}


def render(results: Results) -> str:
    results = results.from_checkout("GITHUB_WORKSPACE")
    return "".join(_command(diagnostic, results) for diagnostic in results.diagnostics)


def _command(diagnostic: Diagnostic, results: Results) -> str:
    span = results.span_in_file(diagnostic.file, diagnostic.span)
    properties: dict[str, object] = {
        "title": f"fsdplint {diagnostic.code} ({diagnostic.name})",
        "file": results.name(diagnostic.file),
        "line": span.row,
        "endLine": span.end_row,
    }
    if span.row == span.end_row:  # GitHub rejects columns on an annotation of several lines
        properties |= {"col": span.column, "endColumn": span.end_column}
    # The job's log shows only the message, so it repeats the place.
    lines = [f"{results.place(diagnostic.file, diagnostic.span)}: {diagnostic.code} {diagnostic.message}"]
    lines += [f"  {results.place(note.file, note.span)}: {note.message}" for note in diagnostic.related]
    return command(diagnostic.severity, properties, lines)


def command(severity: str, properties: dict[str, object], lines: list[str]) -> str:
    listed = ",".join(f"{key}={printable(str(value).translate(_IN_PROPERTY))}" for key, value in properties.items())
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGE)
    return f"::{severity} {listed}::{message}\n"
