"""Findings placed by the text that they point at, in files that exist only in memory."""

from fsdplint.diagnostics import Diagnostic
from fsdplint.project.documents import Documents
from fsdplint_rules.places import Span

ROOT = "/project"


def documents(files):
    return Documents({f"{ROOT}/{name}": text.encode() for name, text in files.items()})


def span(text, piece, skip=0):
    start = len(piece.join(text.split(piece)[: skip + 1]))
    assert text.startswith(piece, start)
    before, through = text[:start].split("\n"), text[: start + len(piece)].split("\n")
    return Span(len(before), len(before[-1]) + 1, len(through), len(through[-1]) + 1)


def finding(text, piece, *, file="a.py", skip=0, code="FSDP408", name="local-grad-clip", **fields):
    fields = {"severity": "error", "message": "It goes wrong.", **fields}
    return Diagnostic(code, name, file=f"{ROOT}/{file}", span=span(text, piece, skip), **fields)


def applied(text, edit):
    lines = [*text.splitlines(True), ""]
    start = len("".join(lines[: edit.span.row - 1])) + edit.span.column - 1
    end = len("".join(lines[: edit.span.end_row - 1])) + edit.span.end_column - 1
    return text[:start] + edit.content + text[end:]
