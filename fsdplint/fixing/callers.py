"""What a function's callers pass it."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from fsdplint.fixing import nodes
from fsdplint.fixing.tree import Tree

Call = tuple[Tree, cst.CSTNode]
Calls = tuple[Call, ...]  # that lead to a function, outermost first


def calls_named(tree: Tree, name: str) -> Iterator[cst.Call]:
    """The file's calls of anything with this name."""
    return (each for each in tree.around(name) if isinstance(each, cst.Call) and nodes.callee(each) == name)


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
