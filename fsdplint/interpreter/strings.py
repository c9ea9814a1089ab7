"""Strings and paths, as far as they say which file is meant and whether ranks agree on it."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Sequence

from fsdplint.interpreter import attributes, containers, expressions, limits, predicates
from fsdplint.interpreter.history import PADDED
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    CLOCK,
    RANDOM,
    Arguments,
    Choice,
    Const,
    Native,
    Obj,
    RankNumber,
    Seq,
    Slot,
    Text,
    Value,
    taint_of,
)
from fsdplint_rules.places import Site

PATH = "pathlib.Path"
_FOLDED = ("lower", "upper", "strip", "startswith", "endswith")
_SPLITS = ("split", "rsplit", "partition", "rpartition")
_PADS = re.compile(r"[:%](?:0[>=]?|>0)\d")
_FIELD = re.compile(r"\{[^{}]*\}|%[-#0 +]*\d*(?:\.\d+)?[sdifgr]")


def text_of(run: Run, value: Value) -> Text:
    value = run.narrow(value)
    if isinstance(value, Text):
        return value
    if isinstance(value, Const):
        return Text(str(value.value).replace("{", "(").replace("}", ")"))
    if isinstance(value, Obj) and value.role and (path := value.role.as_path()):
        return text_of(run, path)
    number = value.key if isinstance(value, Obj) else _key(run, value)
    rank = value if isinstance(value, RankNumber) else None
    return Text(f"{{{number}}}", taint_of(value), unstable_source(value), rank=rank)


def _key(run: Run, value: Value) -> int:
    """An attribute of one of several objects, such as options from a file or the command line, has one name."""
    options = [option for _, option in value.options] if isinstance(value, Choice) else []
    reads = [option for option in options if isinstance(option, Obj) and option.owner and option.name]
    if len(reads) == len(options) and len({read.name for read in reads}) == 1:
        return run.key(value, frozenset(read.key for read in reads))
    return run.key(predicates.key_of(run, value))


def unstable_source(value: Value) -> Site | None:
    if isinstance(value, Choice):
        return next(filter(None, (unstable_source(option) for _, option in value.options)), None)
    return value.source if isinstance(value, Obj | Text) and value.taint & (CLOCK | RANDOM) else None


def concatenate(run: Run, values: Sequence[Value], separator: str = "", is_path: bool = False) -> Value:
    parts = [text_of(run, value) for value in values]
    text = separator.join(part.text for part in parts)
    if len(text) > limits.TEXT:
        text = f"{{{run.key(text)}}}"
    elif not is_path and all(isinstance(run.narrow(value), Const) for value in values):
        return Const(text)
    taint = 0
    for part in parts:
        taint |= part.taint
    rank = next((part.rank for part in parts if part.rank), None) if text.count("{") == 1 else None
    return Text(text, taint, next((part.source for part in parts if part.source), None), is_path, rank)


def rank_spelled(text: Text, constant: str) -> int | None:
    """The rank for which a text that holds one equals this constant."""
    before, after = re.split(r"\{\d+\}", text.text)
    found = re.fullmatch(rf"{re.escape(before)}(\d{{1,9}}){re.escape(after)}", constant)
    return int(found[1]) if found else None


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
    fields = [*_FIELD.findall(str(template.value)), ""]
    for piece, spec in zip(_FIELD.split(str(template.value)), fields, strict=True):
        pieces += [Const(piece), *(padded(run, each) if _PADS.search(spec) else each for each in rest[:1])]
        rest = rest[1:]
    return concatenate(run, (*pieces, *rest))


def padded(run: Run, number: Value) -> Value:
    """Written with leading zeros."""
    return expressions.derived(run, PADDED, number) if isinstance(run.narrow(number), Obj | Choice) else number


def parent(run: Run, value: Value) -> Text:
    text = text_of(run, value)
    folder = posixpath.dirname(text.text) or ("." if "{" not in text.text else f"{{{run.key(('up', text.text))}}}")
    return Text(folder, text.taint if "{" in folder else 0, text.source, text.is_path)


def attribute(run: Run, holder: Text | Const, name: str, site: Site) -> Value:
    is_path = isinstance(holder, Text) and (holder.is_path or not hasattr(str, name))
    if is_path and (row := run.library.member(PATH, name)):
        return attributes.library_member(run, row, holder, site)
    if is_path and name in ("name", "stem"):
        return Text(text_of(run, holder).text.rpartition("/")[2])
    return Native(lambda arguments: _method(run, holder, name, arguments))


def _method(run: Run, holder: Text | Const, name: str, arguments: Arguments) -> Value:
    values = [run.narrow(value) for value in arguments.all()]
    if name == "format":
        return fill(run, holder, values)
    if name == "join" and values and isinstance(values[0], Seq):
        return concatenate(run, containers.rounds(run, values[0], 8), text_of(run, holder).text)
    constants = [value.value for value in (holder, *values) if isinstance(value, Const)]
    complete = len(constants) == len(values) + 1 == 1 + name.endswith("with")
    if name in _FOLDED and complete and all(isinstance(constant, str) for constant in constants):
        return Const(getattr(str, name)(*constants))
    if name in _SPLITS and len(constants) == len(values) + 1 > 1 and isinstance(constants[0], str):
        with contextlib.suppress(TypeError, ValueError):
            return Seq([Slot(Const(part)) for part in getattr(str, name)(*constants)], born=run.pc)
    return expressions.derived(run, name, holder, *values)
