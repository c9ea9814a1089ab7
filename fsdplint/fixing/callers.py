"""What a function's callers pass it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import libcst as cst

from fsdplint.fixing import nodes
from fsdplint.fixing.tree import Tree

Call = tuple[Tree, cst.CSTNode]
Calls = tuple[Call, ...]  # that lead to a function, outermost first


def calls_named(tree: Tree, name: str) -> Iterator[cst.Call]:
    """The file's calls of anything with this name."""
    return (call for part in tree.parts_with(name) for call, callee in _calls_in(part) if callee == name)


@nodes.remembered
def _calls_in(part: cst.CSTNode) -> Sequence[tuple[cst.Call, str]]:
    return [(each, nodes.callee(each)) for each in nodes.walk(part) if isinstance(each, cst.Call)]


def argument(caller: Call, function: cst.FunctionDef | cst.Lambda, name: str) -> list[cst.BaseExpression] | None:
    """The expression for a parameter; none for its default. None if the call does not show it."""
    call = caller[1]
    if not isinstance(call, cst.Call) or not isinstance(function, cst.FunctionDef):
        return None
    constructs = function.name.value == "__init__" and nodes.callee(call)[:1].isupper()
    if nodes.callee(call) != function.name.value and not constructs:
        return None
    if given := nodes.keyword(call, name):
        return [given.value]
    named = [each.name.value for each in (*function.params.posonly_params, *function.params.params)]
    if named[:1] in (["self"], ["cls"]) and named.pop(0) == name:
        return None
    leading = [arg for arg in call.args if not arg.keyword][: named.index(name) + 1 if name in named else 0]
    if name in named and len(leading) > named.index(name) and not any(arg.star for arg in leading):
        return [leading[-1].value]
    collects = name not in named and name not in (each.name.value for each in function.params.kwonly_params)
    return None if collects or any(arg.star for arg in call.args) else []
