"""Shows a comparison as text, or as JSON."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import asdict

import click

from fsdplint.checkpoints.contents import Keys
from fsdplint.checkpoints.diff.comparison import Comparison, Difference
from fsdplint.checkpoints.diff.leaves import Array, Content, Leaf, Opaque, Value
from fsdplint.checkpoints.diff.pairing import path_of
from fsdplint.checkpoints.diff.sides import Side
from fsdplint.checkpoints.entries import render
from fsdplint.checkpoints.pickles import Global
from fsdplint.checkpoints.wording import counted, size
from fsdplint.reports.escaping import printable

_MOST_SHOWN = 20  # lines under one heading
_SHORT_LIST = 8
_FORMS, _TENSORS, _VALUES = "Other shapes or types", "Tensors that differ", "Values that differ"


def as_json(result: Comparison) -> str:
    document = {
        "verdict": result.verdict,
        "a": _side(result.a),
        "b": _side(result.b),
        "equal": {"tensors": result.equal_tensors, "values": result.equal_values},
        "only_in_a": [{**_named(leaf), **_content(leaf.content)} for leaf in result.only_a],
        "only_in_b": [{**_named(leaf), **_content(leaf.content)} for leaf in result.only_b],
        "differences": list(map(_difference, result.differences)),
        "not_compared": [{**_named(leaf), "reason": reason} for leaf, reason in result.not_compared],
        "renamed": [{"a": path_of(a), "b": path_of(b)} for a, b in result.renamed],
        "left_out": result.left_out,
        "ignored": result.ignored,
        "notes": result.notes,
    }
    return json.dumps(document, indent=2)


def _side(side: Side) -> dict[str, object]:
    return {
        "path": side.name,
        "format": side.checkpoint.format,
        "step": side.summary.step,
        "world_size": side.summary.world_size,
    }


def _named(leaf: Leaf) -> dict[str, object]:
    return {"path": path_of(leaf), "keys": leaf.keys}


def _content(content: Content) -> dict[str, object]:
    if isinstance(content, Array):
        return {"dtype": content.dtype, "shape": content.whole_shape}
    return {"value": _described(content)}


def _difference(difference: Difference) -> dict[str, object]:
    a, b = difference.a, difference.b
    found = {**_named(a), "kind": difference.kind, "a": _content(a.content), "b": _content(b.content)}
    return {**found, "elements": _elements(a.content), **asdict(difference.gap)} if difference.gap else found


def as_text(result: Comparison, *, everything: bool = False) -> Iterator[str]:
    for letter, side in (("A", result.a), ("B", result.b)):
        about = [side.checkpoint.format, size(side.checkpoint.bytes)]
        about += [] if side.summary.step is None else [f"step {side.summary.step}"]
        about += [f"world size {side.summary.world_size}"] if side.summary.world_size else []
        yield f"{letter}  {click.style(printable(side.name), bold=True)}  {', '.join(about)}"
    most = sys.maxsize if everything else _MOST_SHOWN
    for title, leaves in (("Only in A", result.only_a), ("Only in B", result.only_b)):
        yield from _section(title, len(leaves), list(_alone(leaves, result, fold=len(leaves) > most)), most)
    changes: dict[str, list[tuple[str, str]]] = {title: [] for title in (_FORMS, _TENSORS, _VALUES)}
    for each in result.differences:
        title = _VALUES if not isinstance(each.a.content, Array) else _TENSORS if each.kind == "values" else _FORMS
        changes[title].append((path_of(each.a), _change(each)))
    changes["Not compared"] = [(path_of(leaf), reason) for leaf, reason in result.not_compared]
    for title, rows in changes.items():
        yield from _section(title, len(rows), rows, most)
    yield ""
    for text in _notes(result):
        yield f"note: {printable(text)}"
    yield _closing_line(result)


def _section(title: str, count: int, rows: list[tuple[str, str]], most: int) -> Iterator[str]:
    if not rows:
        return
    yield ""
    yield click.style(f"{title} ({count:,}):", bold=True)
    shown = [(printable(path or "(all)"), printable(text)) for path, text in rows[:most]]
    width = min(max(len(path) for path, _ in shown), 80)
    yield from (f"  {path:{width}}  {text}" for path, text in shown)
    if len(rows) > most:
        yield f"  ... and {len(rows) - most:,} more; `--all` lists them."


def _alone(leaves: list[Leaf], result: Comparison, *, fold: bool) -> Iterator[tuple[str, str]]:
    """Folded, a container that the other side lacks altogether takes one line."""
    groups: dict[Keys, list[Leaf]] = {}
    for leaf in leaves:
        starts = (leaf.keys[:end] for end in range(1, len(leaf.keys)) if fold)
        groups.setdefault(next((keys for keys in starts if keys not in result.shared), leaf.keys), []).append(leaf)
    for keys, (leaf, *others) in groups.items():
        if others:
            yield "/".join(map(str, keys)) + "/", f"{counted(len(others) + 1, 'key')}; `--all` lists them"
        else:
            twin = result.tied.get(id(leaf))
            yield path_of(leaf), _described(leaf.content) + (f", tied to {path_of(twin)}" if twin else "")


def _described(content: Content) -> str:
    match content:
        case Array():
            return f"{content.dtype} {list(content.whole_shape)}"
        case Value(Global(name)):
            return name
        case Value(tuple(items)):
            return f"[{', '.join(map(render, items))}]" if len(items) <= _SHORT_LIST else f"({len(items):,} values)"
        case Value(value):
            return render(value)
        case Opaque(reason):
            return f"({reason})"
    return "{}"


def _elements(content: Content) -> int:
    if isinstance(content, Array):
        return math.prod(content.shape)
    return len(content.value) if isinstance(content, Value) and isinstance(content.value, tuple) else 1


def _change(difference: Difference) -> str:
    a, b = _described(difference.a.content), _described(difference.b.content)
    gap = difference.gap
    if gap is None or (a != b and not isinstance(difference.a.content, Array)):
        return f"{a} -> {b}" if a != b else f"{a}, which differs further on"
    words = [f"{gap.differing:,} of {counted(_elements(difference.a.content), 'element')}"]
    words += [f"largest difference {gap.largest:.3g}"] if gap.largest is not None else []
    words += [f"{gap.non_finite:,} NaN or infinite on a side"] if gap.non_finite else []
    text = ", ".join(words) if gap.differing else "the same values"
    return text if a == b else f"{a} -> {b}: {text}"


def _notes(result: Comparison) -> Iterator[str]:
    yield from result.notes
    if result.renamed:
        a, b = map(path_of, result.renamed[0])
        count = counted(len(result.renamed), "key")
        yield f"Matched {count} by another name, such as `{a}` with `{b}`; `--exact-keys` turns that off."
    if result.left_out:
        more = f"; and {len(result.left_out) - _SHORT_LIST:,} more" if len(result.left_out) > _SHORT_LIST else ""
        yield f"Left out, for want of a counterpart: {'; '.join(result.left_out[:_SHORT_LIST])}{more}."
    if result.ignored:
        yield f"--only and --ignore left out {counted(result.ignored, 'key')}."


def _closing_line(result: Comparison) -> str:
    equal = f"{counted(result.equal_tensors, 'tensor')} and {counted(result.equal_values, 'value')}"
    missed = f"{counted(len(result.not_compared), 'key')} could not be compared"
    if result.verdict == "equal":
        but = ", apart from what was left out" if result.left_out or result.ignored else ""
        return f"The checkpoints are equal{but}: {equal}."
    if result.verdict == "inconclusive":
        return f"No verdict: {missed}. The rest is equal: {equal}."
    counts = {"changed": len(result.differences), "only in A": len(result.only_a), "only in B": len(result.only_b)}
    found = [f"{count:,} {what}" for what, count in counts.items() if count]
    return f"The checkpoints differ: {', '.join(found + ([missed] if result.not_compared else []))}. Equal: {equal}."
