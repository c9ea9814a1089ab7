"""What a finding is recognised by, once its lines have moved."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from fsdplint.diagnostics import Diagnostic
from fsdplint.project.documents import Document, Documents
from fsdplint_rules.places import Span

_DEFINITION = re.compile(r"\s*(?:async\s+def|def|class)\s+(\w+)")
# What a formatter, or a comment inside a long call, would change.
_LAYOUT = re.compile(r"(?<!\S)#[^\r\n]*|\\(?=[\r\n])|\s")
_LAST_COMMA = re.compile(r",(?=[)\]}])")
_LONGEST_SOURCE = 160


@dataclass(frozen=True, order=True)
class Identity:
    """Baselines store these fields, so a change in how they are made needs a new baseline version."""

    file: str  # relative, with forward slashes
    code: str
    scope: str  # the classes and functions around it
    source: str  # the reported text without its layout


def identify(diagnostic: Diagnostic, documents: Documents, root: str) -> Identity:
    file = relative(diagnostic.file, root)
    # Where a file stops parsing changes with every edit, but it is still that one file.
    document = None if diagnostic.code == "FSDP001" else documents.get(diagnostic.file)
    if document is None or diagnostic.span.row > len(document.lines):
        return Identity(file, diagnostic.code, "", "")
    return Identity(file, diagnostic.code, _scope(document, diagnostic.span.row), _source(document, diagnostic.span))


def relative(file: str, root: str) -> str:
    try:
        return os.path.relpath(file, root).replace(os.sep, "/")
    except ValueError:  # another drive
        return file.replace(os.sep, "/")


def _source(document: Document, span: Span) -> str:
    lines = document.lines[span.row - 1 : span.end_row]
    text = "".join(lines)
    end = len(text) - len(lines[-1]) + span.end_column - 1
    text = text[span.column - 1 : end] or lines[0]
    return _LAST_COMMA.sub("", _LAYOUT.sub("", text)).replace('"', "'")[:_LONGEST_SOURCE]


def _scope(document: Document, row: int) -> str:
    names: list[str] = []
    depth = _indent(document.lines[row - 1])
    for line in reversed(document.lines[: row - 1]):
        if depth == 0:
            break
        if _indent(line) < depth and line.lstrip()[:1] not in ("", "#", ")"):
            depth = _indent(line)
            if definition := _DEFINITION.match(line):
                names.append(definition[1])
    return ".".join(reversed(names))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
