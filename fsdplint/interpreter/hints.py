"""Evidence about values that come from outside the analysed code: their annotations and, last, their names."""

from __future__ import annotations

import functools
import re

from fsdplint.interpreter import classes, contents, expressions, predicates
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    MAYBE_RANK,
    UNKNOWN,
    Class,
    External,
    Flag,
    Obj,
    RankNumber,
    Value,
    WorldSize,
    sample,
)
from fsdplint.syntax import ir
from fsdplint_rules import heuristics

_COLLECTIONS = {"list", "List", "Sequence", "Iterable"}
_ALTERNATIVES = {"Optional", "Union"}
_SCALARS = {"int", "float", "str", "bool", "bytes", "Path", "Literal"}
_CONTAINERS = {*_COLLECTIONS, *_ALTERNATIVES, "tuple", "Tuple", "set", "Set", "dict", "Dict", "Mapping"}


def name_taint(name: str) -> int:
    return MAYBE_RANK if heuristics.suggests_rank(name) and heuristics.RANK_LIKE_NAMES() else 0


def is_unknown(value: Value) -> bool:
    return isinstance(value, Obj) and value.role is None and value.cls is None and value.kind is None


def is_subgroup(value: Obj | None) -> bool:
    """A mesh or a process group has ranks of its own."""
    return value is not None and (
        heuristics.SUBGROUP_NAMES(heuristics.suggests_group(value.name)) or is_subgroup(value.owner)
    )


def guessed(run: Run, value: Value, name: str) -> Value:
    """An unknown value under a name that the library models list, such as `rank`."""
    if not (isinstance(value, Obj) and name_taint(name) | (name in run.library.guesses) and is_unknown(value)):
        return value
    meaning = run.library.guesses.get(name.lstrip("_"))
    if (
        meaning is None
        or not heuristics.RANK_NAMES()
        or value.taint & ~MAYBE_RANK
        or (value.taint and value.name not in (name, ""))
        or is_subgroup(value.owner)
    ):
        value.taint |= name_taint(name)
        return value
    if meaning == "size":
        return WorldSize()
    if meaning == "first":
        return Flag(predicates.first("global"), f"`{name}` is true on rank 0 alone")
    return RankNumber(meaning, f"`{name}` is the process's {meaning} rank")


def annotated(run: Run, value: Obj, annotation: ir.Expr) -> Value:
    if not is_unknown(value):
        return value
    if _is_plain(annotation):
        value.made_of -= UNKNOWN
    elif _last_name(annotation) in ("Tensor", "DTensor", "Parameter", "ndarray"):
        value.made_of = contents.computed(value.made_of)
    if isinstance(annotation, ir.Subscript) and _last_name(annotation.value) in _COLLECTIONS:
        element = run.unknown(name=value.name)
        known = annotated(run, element, annotation.index)
        return value if is_unknown(known) else sample(known)
    found = [_class_of(run, node) for node in _alternatives(annotation)]
    if len(found) > 1 and (shared := _shared_base(run, found)):
        found = [External(shared)]
    return classes.assume(run, value, found[0]) if len(found) == 1 else value


def is_class_variable(annotation: ir.Expr) -> bool:
    return _last_name(annotation.value if isinstance(annotation, ir.Subscript) else annotation) == "ClassVar"


def is_callable(annotation: ir.Expr) -> bool:
    """Also where an alias such as `ParallelizeFunction` stands for `Callable[...]`."""
    names = (_last_name(each.value if isinstance(each, ir.Subscript) else each) for each in _alternatives(annotation))
    return any(name.endswith(("Callable", "Function", "Fn")) for name in names)


def is_optional(annotation: ir.Expr) -> bool:
    return _alternatives(annotation) != [annotation]


def _is_plain(node: ir.Expr) -> bool:
    if isinstance(node, ir.Subscript) and _last_name(node.value) in _CONTAINERS:
        return all(map(_is_plain, node.index.items if isinstance(node.index, ir.Sequence) else (node.index,)))
    if isinstance(node, ir.Binary):
        return all(map(_is_plain, _alternatives(node)))
    return _last_name(node.value if isinstance(node, ir.Subscript) else node) in _SCALARS


def _shared_base(run: Run, found: list[Class | External]) -> str | None:
    """The most general library class from which all of these derive."""
    base = classes.library_base(run, found[0]) if isinstance(found[0], Class) else found[0]
    root = run.library.lineage(base.name)[-1] if base else ""
    return root if all(classes.is_a(run, cls, root) for cls in found) else None


def _alternatives(node: ir.Expr) -> list[ir.Expr]:
    if isinstance(node, ir.Binary):
        return [*_alternatives(node.left), *_alternatives(node.right)]
    if isinstance(node, ir.Subscript) and _last_name(node.value) == "Annotated" and isinstance(node.index, ir.Sequence):
        return _alternatives(node.index.items[0])
    if isinstance(node, ir.Subscript) and _last_name(node.value) in _ALTERNATIVES:
        items = node.index.items if isinstance(node.index, ir.Sequence) else (node.index,)
        return [found for item in items for found in _alternatives(item)]
    return [] if isinstance(node, ir.Constant) and node.value is None else [node]


def _last_name(node: ir.Expr) -> str:
    return node.name if isinstance(node, ir.Name | ir.Attribute) else ""


def _class_of(run: Run, node: ir.Expr) -> Class | External:
    if isinstance(node, ir.Constant) and isinstance(node.value, str) and re.fullmatch(r"[\w.]+", node.value):
        first, *others = node.value.split(".")
        node = functools.reduce(lambda e, name: ir.Attribute(e.node, e, name), others, _name(node, first))
    if not isinstance(node, ir.Name | ir.Attribute):
        return External("builtins.object")
    # A method's annotations are evaluated in the body of its class.
    owner = run.frame.func.owner if run.frame.func else None
    nested = classes.members(run, owner).get(node.name) if owner and isinstance(node, ir.Name) else None
    found = nested if isinstance(nested, Class) else run.narrow(expressions.evaluate(run, node))
    return found if isinstance(found, Class | External) else External("builtins.object")


def _name(node: ir.Expr, name: str) -> ir.Expr:
    return ir.Name(node.node, name)
