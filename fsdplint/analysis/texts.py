"""Strings and paths, as far as they say which file is meant and whether ranks agree on it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from fsdplint.analysis import logic
from fsdplint.analysis.roles import Stream
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import (
    CLOCK,
    ELEMENT,
    LOCAL_RANK,
    MAYBE_RANK,
    RANDOM,
    RANK,
    Choice,
    Const,
    External,
    Obj,
    Seq,
    Text,
    Value,
    taint_of,
)
from fsdplint_rules.facts import Path
from fsdplint_rules.places import Site

_MAX_LENGTH = 400
_FIELD = re.compile(r"\{[^{}]*\}|%[-#0 +]*\d*(?:\.\d+)?[sdifgr]")


def text_of(run: Run, value: Value) -> Text:
    value = run.narrow(value)
    if isinstance(value, Text):
        return value
    if isinstance(value, Const):
        return Text(str(value.value).replace("{", "(").replace("}", ")"))
    if isinstance(value, Obj) and isinstance(value.role, Stream):
        return text_of(run, value.role.path)
    number = value.key if isinstance(value, Obj) else run.key(logic.key_of(run, value))
    return Text(f"{{{number}}}", taint_of(value), unstable_source(value))


def unstable_source(value: Value) -> Site | None:
    if isinstance(value, Choice):
        return next(filter(None, (unstable_source(option) for _, option in value.options)), None)
    return value.source if isinstance(value, Obj | Text) and value.taint & (CLOCK | RANDOM) else None


def concatenate(run: Run, values: Sequence[Value], separator: str = "", is_path: bool = False) -> Value:
    parts = [text_of(run, value) for value in values]
    text = separator.join(part.text for part in parts)
    if len(text) > _MAX_LENGTH:
        text = f"{{{run.key(text)}}}"
    elif not is_path and all(isinstance(run.narrow(value), Const) for value in values):
        return Const(text)
    taint = 0
    for part in parts:
        taint |= part.taint
    return Text(text, taint, next((part.source for part in parts if part.source), None), is_path)


def is_text(value: Value) -> bool:
    return isinstance(value, Text) or (isinstance(value, Const) and isinstance(value.value, str))


def operate(run: Run, op: str, left: Value, right: Value) -> Value | None:
    if op == "+" and (is_text(left) or is_text(right)):
        return concatenate(run, (left, right))
    if op == "/" and (is_text(left) or is_text(right)):
        return concatenate(run, (left, right), "/", is_path=True)
    if op == "%" and is_text(left):
        return fill(run, left, [slot.value for slot in right.slots] if isinstance(right, Seq) else [right])
    return None


def fill(run: Run, template: Value, values: Sequence[Value]) -> Value:
    """`%` and `format`. Fields are filled in order, which keeps equal names equal and different ones apart."""
    if not isinstance(template, Const):
        return concatenate(run, (template, *values))
    pieces: list[Value] = []
    rest = list(values)
    for piece in _FIELD.split(str(template.value)):
        pieces += [Const(piece), *rest[:1]]
        rest = rest[1:]
    return concatenate(run, (*pieces, *rest))


def parent(run: Run, value: Value) -> Text:
    text = text_of(run, value)
    folder = posixpath.dirname(text.text) or ("." if "{" not in text.text else f"{{{run.key(('up', text.text))}}}")
    return Text(folder, text.taint if "{" in folder else 0, text.source, text.is_path)


def path_of(run: Run, value: Value | None, site: Site | None = None) -> Path | None:
    if value is None or (isinstance(value, Const) and not isinstance(value.value, str)):
        return None
    text = text_of(run, value)
    if text.text == "/dev/null" or (isinstance(value, External) and value.name == "os.devnull"):
        return None
    name = text.text if "://" in text.text or not text.text else posixpath.normpath(text.text)
    per_rank = True if text.taint & RANK else None if text.taint & (MAYBE_RANK | ELEMENT) else False
    unstable = "clock" if text.taint & CLOCK else "random" if text.taint & RANDOM else None
    return Path(name, per_rank, bool(text.taint & LOCAL_RANK), unstable, (unstable and text.source) or site)
