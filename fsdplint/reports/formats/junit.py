"""JUnit XML: a suite for each file with findings, and a failed case for each finding."""

from __future__ import annotations

import itertools
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from fsdplint.diagnostics import Diagnostic
from fsdplint.reports.escaping import printable
from fsdplint.reports.results import Results


def render(results: Results) -> str:
    count = len(results.diagnostics)
    root = Element("testsuites", _totals("fsdplint", max(count, 1), count))
    for file, group in itertools.groupby(results.diagnostics, key=lambda diagnostic: diagnostic.file):
        found = list(group)
        suite = SubElement(root, "testsuite", _totals(results.name(file), len(found), len(found)))
        suite.extend([_case(diagnostic, results) for diagnostic in found])
    if not count:  # Jenkins fails a report that holds no case
        suite = SubElement(root, "testsuite", _totals("fsdplint", 1, 0))
        SubElement(suite, "testcase", name="no findings", classname="fsdplint")
    return document(root)


def document(root: Element) -> str:
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _totals(name: str, tests: int, failures: int) -> dict[str, str]:
    return {"name": printable(name), "tests": str(tests), "failures": str(failures), "errors": "0"}


def _case(diagnostic: Diagnostic, results: Results) -> Element:
    # XML has no way to write most control characters, so ElementTree's escaping is not enough.
    place = results.place(diagnostic.file, diagnostic.span)
    case = Element(
        "testcase",
        name=printable(f"{diagnostic.code} {diagnostic.name} at {place}"),
        classname=printable(place.name),
        file=printable(place.name),
        line=str(results.span_in_file(diagnostic.file, diagnostic.span).row),
    )
    lines = [f"{place}: {diagnostic.message}"]
    lines += [f"{results.place(note.file, note.span)}: {note.message}" for note in diagnostic.related]
    failure = SubElement(case, "failure", type=diagnostic.severity, message=printable(diagnostic.message))
    failure.text = "\n".join(map(printable, lines))
    return case
