"""One line for each finding."""

from __future__ import annotations

from fsdplint.diagnostics import Diagnostic
from fsdplint.reports.escaping import printable
from fsdplint.reports.paint import Paint
from fsdplint.reports.results import Results
from fsdplint.reports.summary import summary


def render(results: Results, paint: Paint) -> str:
    lines = (f"{heading(each, results, paint)} {printable(each.message)}\n" for each in results.diagnostics)
    return "".join(lines) + summary(results, paint)


def heading(diagnostic: Diagnostic, results: Results, paint: Paint) -> str:
    place = paint(str(results.place(diagnostic.file, diagnostic.span)), "strong")
    return f"{place}: {paint(f'{diagnostic.code} {diagnostic.severity}', diagnostic.severity)}:"
