"""Shows a checkpoint as a tree, or as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict

import click

from fsdplint.checkpoints.contents import Checkpoint, Entry, Key, Kind, Problem, some, spell
from fsdplint.reports.escaping import printable

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_SHOWN = 20  # of one kind of finding


def as_json(path: str, checkpoint: Checkpoint) -> str:
    document = {
        "path": path,
        "format": checkpoint.format,
        "bytes": checkpoint.bytes,
        "findings": [_finding(problem) for problem in checkpoint.problems],
        "notes": checkpoint.notes,
        "unread": checkpoint.unread,
        "contents": checkpoint.root and _node(checkpoint.root),
    }
    return json.dumps(document, indent=2)


def _finding(problem: Problem) -> dict[str, object]:
    fields = {name: getattr(problem, name) for name in ("code", "name", "severity", "message", "file", "keys")}
    return {**fields, "path": None if problem.keys is None else spell(problem.keys)}


def _node(entry: Entry) -> dict[str, object]:
    node: dict[str, object] = {"kind": entry.kind.value, "type": entry.type, "bytes": entry.bytes}
    optional = {"dtype": entry.dtype, "shape": entry.shape, "chunks": entry.chunks, "value": entry.value}
    node.update({name: value for name, value in optional.items() if value is not None})
    if entry.part:
        node["shard"] = asdict(entry.part)
    if entry.kind is Kind.CONTAINER:
        node["children"] = [{"key": key, **_node(child)} for key, child in entry.children]
    return node


def as_tree(path: str, checkpoint: Checkpoint) -> Iterator[str]:
    yield click.style(printable(path), bold=True) + f"  {checkpoint.format}, {_size(checkpoint.bytes)}"
    if root := checkpoint.root:
        yield from _branches(root.children if root.children else (("(all)", root),), "")
    yield ""
    for text in checkpoint.notes:
        yield f"note: {printable(text)}"
    yield from _findings(checkpoint.problems)
    yield printable(_closing_line(len(checkpoint.problems), checkpoint.unread))


def _closing_line(count: int, unread: list[str]) -> str:
    findings = f"{count:,} finding{'' if count == 1 else 's'}."
    if not unread:
        return findings if count else "The checkpoint is sound."
    missed = f"{some(unread)} may hold weights or state, in a form that fsdplint cannot read."
    return f"{findings} {missed}" if count else f"No verdict: {missed} The rest has no findings."


def _branches(children: tuple[tuple[Key, Entry], ...], indent: str) -> Iterator[str]:
    width = min(max(len(printable(str(key))) for key, _ in children), 60)
    for number, (key, entry) in enumerate(children, 1):
        fork, below = ("└── ", "    ") if number == len(children) else ("├── ", "│   ")
        yield f"{indent}{fork}{printable(str(key)):{width}}  {click.style(printable(_summary(entry)), dim=True)}"
        if entry.children:
            yield from _branches(entry.children, indent + below)


def _summary(entry: Entry) -> str:
    if entry.kind is Kind.VALUE:
        return entry.value or ""
    if entry.kind is Kind.CONTAINER:
        return f"{entry.type} of {len(entry.children):,}" + (f", {_size(entry.bytes)}" if entry.bytes else "")
    if entry.kind is not Kind.TENSOR:
        return f"{entry.type} (pickled {entry.kind.value})"
    words = [f"{entry.dtype} {list(entry.shape or ())}", _size(entry.bytes)]
    words += [entry.type] if entry.type != "Tensor" else []
    words += [f"{entry.chunks} chunks"] if (entry.chunks or 1) > 1 else []
    words += [f"this shard {list(entry.part.shape)}"] if entry.part else []
    return ", ".join([*words, "no data"] if entry.hollow else words)


def _findings(problems: list[Problem]) -> Iterator[str]:
    kinds: dict[str, list[Problem]] = {}
    for problem in problems:
        kinds.setdefault(problem.name, []).append(problem)
    for name, found in kinds.items():
        for problem in found[:_MOST_SHOWN]:
            title = " ".join(filter(None, (problem.severity, problem.code, name)))
            where = ", ".join(filter(None, (problem.file, spell(problem.keys) if problem.keys else None)))
            text = f"{where}: {problem.message}." if where else f"{problem.message}."
            yield f"{click.style(title, fg=_COLOURS[problem.severity], bold=True)}: {printable(text)}"
        if len(found) > _MOST_SHOWN:
            yield f"... and {len(found) - _MOST_SHOWN:,} more of {name}; `--output-format json` lists them all."


def _size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"
