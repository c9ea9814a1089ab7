"""GitLab's Code Quality report."""

from __future__ import annotations

import json

from fsdplint.diagnostics import Diagnostic
from fsdplint.reports.results import Results

_SEVERITIES = {"error": "critical", "warning": "minor"}


def render(results: Results) -> str:
    results = results.from_checkout("CI_PROJECT_DIR")
    pairs = zip(results.diagnostics, results.fingerprints(), strict=True)
    return json.dumps([_issue(diagnostic, fingerprint, results) for diagnostic, fingerprint in pairs], indent=2) + "\n"


def _issue(diagnostic: Diagnostic, fingerprint: str, results: Results) -> dict[str, object]:
    span = results.span_in_file(diagnostic.file, diagnostic.span)
    return {
        "check_name": diagnostic.code,
        "description": f"{diagnostic.code}: {results.message_with_cell(diagnostic)}",
        "severity": _SEVERITIES[diagnostic.severity],
        "fingerprint": fingerprint,
        "location": {"path": results.name(diagnostic.file), "lines": {"begin": span.row, "end": span.end_row}},
    }
