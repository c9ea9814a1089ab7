"""SARIF 2.1.0, for GitHub's code scanning and for viewers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from fsdplint import __version__
from fsdplint.diagnostics import Diagnostic, Edit, Repair
from fsdplint.project.discovery import kind
from fsdplint.reports.results import Results
from fsdplint_rules import catalogue
from fsdplint_rules.places import Span

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
_LINK = re.compile(r"\]\(")
_PLACEHOLDER = re.compile(r"\{\d+\}")

_Object = dict[str, object]


def render(results: Results) -> str:
    results = results.from_checkout("GITHUB_WORKSPACE")
    rules = catalogue.rules()
    indexes = {rule.code: index for index, rule in enumerate(rules)}
    pairs = zip(results.diagnostics, results.fingerprints(), strict=True)
    run = {
        "tool": {"driver": {"name": "fsdplint", "version": __version__, "rules": [_rule(rule) for rule in rules]}},
        "originalUriBaseIds": {_ROOT: {"uri": Path(results.directory).as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(diagnostic, fingerprint, indexes, results) for diagnostic, fingerprint in pairs],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: catalogue.Rule) -> _Object:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": " ".join(rule.what.split("\n\n")[0].split())},
        "help": {"text": f"{rule.what}\n\n{rule.why}", "markdown": rule.markdown()},
        "properties": {"tags": [rule.group]},
    }


def _result(diagnostic: Diagnostic, fingerprint: str, indexes: Mapping[str, int], results: Results) -> _Object:
    here = _location(diagnostic.file, diagnostic.span, results)
    result: _Object = {
        "ruleId": diagnostic.code,
        "ruleIndex": indexes.get(diagnostic.code, -1),
        "level": diagnostic.severity,
        "message": _message(results.message_with_cell(diagnostic)),
        "locations": [here],
        "partialFingerprints": {"fsdplint/v1": fingerprint},
    }
    notes = [
        {**_location(note.file, note.span, results), "message": _message(note.message)} for note in diagnostic.related
    ]
    if notes:
        result["relatedLocations"] = [{"id": number, **note} for number, note in enumerate(notes, 1)]
        # Notes lead away from the finding, and a flow leads to it.
        steps = [*reversed(notes), {**here, "message": _message(diagnostic.name)}]
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in steps]}]}]
    repair = diagnostic.repair
    # A notebook's edits are made in its cells, and SARIF can only speak of the JSON around them.
    if repair and repair.edits and all(kind(edit.file) != "notebook" for edit in repair.edits):
        result["fixes"] = [_fix(repair, results)]
    return result


def _fix(repair: Repair, results: Results) -> _Object:
    changes = [
        {
            "artifactLocation": _artifact(file, results),
            "replacements": [_replacement(edit) for edit in repair.edits if edit.file == file],
        }
        for file in dict.fromkeys(edit.file for edit in repair.edits)
    ]
    return {
        "description": _message(repair.message if repair.safe else f"Unsafe: {repair.message}"),
        "artifactChanges": changes,
        "properties": {"applicability": "safe" if repair.safe else "unsafe"},
    }


def _replacement(edit: Edit) -> _Object:
    return {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.content}}


def _location(file: str, span: Span, results: Results) -> _Object:
    region = _region(results.span_in_file(file, span))
    return {"physicalLocation": {"artifactLocation": _artifact(file, results), "region": region}}


def _artifact(file: str, results: Results) -> _Object:
    name = results.name(file)
    if os.path.isabs(name) or name.startswith("../"):
        return {"uri": Path(file).as_uri()}
    return {"uri": quote(os.fsencode(name)), "uriBaseId": _ROOT}


def _region(span: Span) -> _Object:
    return {"startLine": span.row, "startColumn": span.column, "endLine": span.end_row, "endColumn": span.end_column}


def _message(text: str) -> _Object:
    """Viewers read `[text](target)` as a link and `{0}` as a placeholder, even in plain text."""
    if _LINK.search(text):
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": _PLACEHOLDER.sub(r"{\g<0>}", text)}
