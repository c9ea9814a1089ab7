"""What a piece of syntax reads, binds, changes and calls. A path is a dotted name, such as `self.model`."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import libcst as cst

N = TypeVar("N")

DEFINITIONS = (cst.FunctionDef, cst.ClassDef, cst.Lambda)
LOOPS = (cst.For, cst.While)
_LAYOUT = re.compile(r"whitespace|^[lr](par|brace|bracket)$|^(comma|dot|equal|semicolon|header|footer)$|lines")
_MUTATORS = frozenset({"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"})
# A whole function's body is asked about once for each name that is followed.
remembered = functools.lru_cache(maxsize=4096)


class Unfit(Exception):
    """The source does not fit an intent, so there is no fix."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


def expect(value: object, kind: type[N]) -> N:
    if not isinstance(value, kind):
        raise Unfit
    return value


def only(values: Iterable[N]) -> N:
    found = list(values)
    require(len(found) == 1)
    return found[0]


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    found: list[cst.CSTNode] = []
    for name in _fields(type(node)):
        value = getattr(node, name)
        if type(value) in (list, tuple):
            found += value
        elif hasattr(value, "__dataclass_fields__"):  # `isinstance` is slow for an abstract class
            found.append(value)
    return found


def walk(node: cst.CSTNode, enter: Callable[[cst.CSTNode], bool] = lambda node: True) -> Iterator[cst.CSTNode]:
    """The node and all below it, but not the inside of those that `enter` turns down."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        if enter(current):
            pending += reversed(children(current))


def executed(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Leaves out the inside of functions and classes."""
    return walk(node, lambda each: not isinstance(each, DEFINITIONS))


def path(node: cst.CSTNode | None) -> str:
    """Empty for anything but a plain or dotted name."""
    if isinstance(node, cst.Attribute):
        base = path(node.value)
        return base and f"{base}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) and node.value not in ("True", "False", "None") else ""


def root(dotted: str) -> str:
    return dotted.partition(".")[0]


def within(dotted: str, outer: str) -> bool:
    return dotted == outer or dotted.startswith(outer + ".")


def overlap(first: Iterable[str], second: Iterable[str]) -> bool:
    others = list(second)
    return any(within(a, b) or within(b, a) for a in first for b in others)


def callee(call: cst.Call) -> str:
    """The last name of what is called."""
    function = call.func.attr if isinstance(call.func, cst.Attribute) else call.func
    return function.value if isinstance(function, cst.Name) else ""


@remembered
def calls(node: cst.CSTNode) -> Sequence[cst.Call]:
    return tuple(each for each in executed(node) if isinstance(each, cst.Call))


def words(node: cst.CSTNode) -> set[str]:
    return {each.value for each in walk(node) if isinstance(each, cst.Name)}


def string(node: cst.CSTNode) -> str | None:
    value = node.evaluated_value if isinstance(node, cst.SimpleString) else None
    return value if isinstance(value, str) else None


def is_none(node: cst.CSTNode | None) -> bool:
    return isinstance(node, cst.Name) and node.value == "None"


def is_literal(node: cst.CSTNode) -> bool:
    """It reads no variable. A member of an enum, such as `StateDictType.FULL_STATE_DICT`, counts."""
    members = (dotted.split(".")[-2:] for dotted in reads(node))
    return not calls(node) and all(len(each) == 2 and each[0][0].isupper() and each[1].isupper() for each in members)


def field(node: cst.CSTNode) -> tuple[cst.CSTNode, str] | None:
    """The object and the name of `x.name`, `x["name"]` or `x.get("name")`."""
    if isinstance(node, cst.Attribute):
        return node.value, node.attr.value
    if isinstance(node, cst.Subscript) and isinstance(index := node.slice[0].slice, cst.Index):
        return (node.value, name) if (name := string(index.value)) else None
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and callee(node) == "get" and node.args:
        plain = all(is_literal(arg.value) for arg in node.args)
        return (node.func.value, name) if plain and (name := string(node.args[0].value)) else None
    return None


def keyword(call: cst.Call, name: str) -> cst.Arg | None:
    return next((arg for arg in call.args if arg.keyword and arg.keyword.value == name), None)


def parameters(function: cst.FunctionDef | cst.Lambda) -> list[str]:
    found = function.params
    every = (*found.posonly_params, *found.params, found.star_arg, *found.kwonly_params, found.star_kwarg)
    return [each.name.value for each in every if isinstance(each, cst.Param)]


def assignment(node: cst.CSTNode | None) -> tuple[cst.BaseExpression, cst.BaseExpression] | None:
    """The target and value of a plain assignment, or of a line that holds just one."""
    if isinstance(node, cst.SimpleStatementLine) and len(node.body) == 1:
        node = node.body[0]
    if isinstance(node, cst.Assign) and len(node.targets) == 1:
        return node.targets[0].target, node.value
    return (node.target, node.value) if isinstance(node, cst.AnnAssign) and node.value else None


def unpacked(target: cst.CSTNode) -> list[cst.CSTNode]:
    if isinstance(target, cst.Tuple | cst.List):
        return [leaf for element in target.elements for leaf in unpacked(element.value)]
    return [target]


@remembered
def targets(node: cst.CSTNode) -> Sequence[cst.CSTNode]:
    """The names, attributes and subscripts that running this assigns or deletes."""
    return tuple(leaf for each in executed(node) for target in _own_targets(each) for leaf in unpacked(target))


def writes(node: cst.CSTNode) -> set[str]:
    return {path(target) for target in targets(node)} - {""}


@remembered
def mutations(node: cst.CSTNode) -> Sequence[tuple[cst.CSTNode, str]]:
    """Where a container is changed in place, and its path."""
    return tuple(_mutations(node))


def _mutations(node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, str]]:
    changed = [target for target in targets(node) if isinstance(target, cst.Subscript)]
    for each in (*changed, *(call.func for call in calls(node) if callee(call) in _MUTATORS)):
        holder = getattr(each, "value", None)
        while isinstance(holder, cst.Subscript):
            holder = holder.value
        if isinstance(holder, cst.CSTNode) and path(holder) not in ("", "os"):  # `os.remove` is no list's
            yield each, path(holder)


def changes(node: cst.CSTNode) -> set[str]:
    return writes(node) | {dotted for _, dotted in mutations(node)}


def reads(node: cst.CSTNode) -> set[str]:
    """The longest paths that are read, also by a function that is defined here."""
    if isinstance(node, cst.Name | cst.Attribute):
        dotted = path(node)
        return {dotted} if dotted else reads(node.value) if isinstance(node, cst.Attribute) else set()
    if isinstance(node, cst.Import | cst.ImportFrom | cst.Global | cst.Nonlocal | cst.Annotation):
        return set()
    skipped = {leaf for target in _own_targets(node) for leaf in unpacked(target) if path(leaf)}
    below: Iterable[cst.CSTNode] = children(node)
    if isinstance(node, cst.Arg):
        below = (node.value,)
    elif skipped and not isinstance(node, cst.AugAssign | cst.Del):
        own = _own_targets(node)
        below = (leaf for each in below for leaf in (unpacked(each) if each in own else [each]) if leaf not in skipped)
    found = {dotted for child in below for dotted in reads(child)}
    local = _local_names(node)
    return {dotted for dotted in found if root(dotted) not in local}


def handed(call: cst.Call) -> set[str]:
    """The objects that a call can change: its receiver and its arguments."""
    given = [arg.value for arg in call.args] + ([call.func.value] if isinstance(call.func, cst.Attribute) else [])
    inside = (walk(value, lambda each: not path(each) and not isinstance(each, cst.Call)) for value in given)
    return {path(each) for nodes in inside for each in nodes} - {""}


def exits(node: cst.CSTNode, in_loop: bool = False) -> Iterator[cst.CSTNode]:
    """The small statements by which control can leave a statement, errors aside."""
    if isinstance(node, cst.Return) or (isinstance(node, cst.Break | cst.Continue) and not in_loop):
        yield node
    elif isinstance(node, cst.Expr):
        if isinstance(node.value, cst.Call) and path(node.value.func) in ("sys.exit", "exit", "quit", "os._exit"):
            yield node
    elif not isinstance(node, (*DEFINITIONS, cst.BaseExpression)):
        for child in children(node):
            yield from exits(child, in_loop or (isinstance(node, LOOPS) and child is node.body))


@functools.cache
def _fields(kind: type) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if not _LAYOUT.search(each.name)]


def _own_targets(node: cst.CSTNode) -> list[cst.CSTNode]:
    if isinstance(node, cst.AnnAssign):
        return [node.target] if node.value else []
    if isinstance(node, cst.AssignTarget | cst.AugAssign | cst.For | cst.NamedExpr | cst.Del):
        return [node.target]
    if isinstance(node, cst.AsName | cst.FunctionDef | cst.ClassDef):
        return [node.name]
    if isinstance(node, cst.ImportAlias) and not node.asname:
        return [next(each for each in walk(node.name) if isinstance(each, cst.Name))]
    captured = node.name if isinstance(node, cst.MatchAs | cst.MatchStar) else None
    return [captured] if captured else []


def _local_names(node: cst.CSTNode) -> set[str]:
    if isinstance(node, cst.FunctionDef | cst.Lambda):
        return {*parameters(node), *writes(node.body)}
    clauses = walk(node.for_in) if isinstance(node, cst.BaseComp) else ()
    return {path(leaf) for each in clauses if isinstance(each, cst.CompFor) for leaf in unpacked(each.target)}
