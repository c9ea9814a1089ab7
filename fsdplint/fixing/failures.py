"""Finds code that one rank can reach alone by failing, while the others wait in a collective elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import libcst as cst

from fsdplint.fixing import collectives, nodes, purity
from fsdplint.fixing.callers import Call
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Tree

_CLEAN_UP = frozenset({"__exit__", "__aexit__", "__del__", "on_exception"})
_REGISTERS = re.compile(r"(atexit\.)?register|(.+\.)?(signal|add_signal_handler|finalize|callback|push)")


def ways_in(places: Sequence[Call]) -> Iterator[str]:
    """What leads to any of the places after an error. Their functions' uses are looked for by name, in their files."""
    trees = dict.fromkeys(tree for tree, _ in places)
    pending, seen = list(places), set[str]()
    while pending:
        tree, node = pending.pop()
        yield from _around(tree, node)
        function = tree.scope(node)
        if isinstance(function, cst.Lambda):
            pending.append((tree, function))
        elif isinstance(function, cst.FunctionDef) and (name := function.name.value) not in seen:
            seen.add(name)
            if name in _CLEAN_UP or any(_registers(each.decorator) for each in function.decorators):
                yield f"`{name}`"
            pending += ((home, use) for home in trees for use in _uses(home, name))


def _around(tree: Tree, node: cst.CSTNode) -> Iterator[str]:
    for child, parent in tree.ascent(node):
        if isinstance(parent, cst.Finally):
            yield "`finally`"
        elif isinstance(parent, cst.ExceptHandler | cst.ExceptStarHandler):
            yield "`except`"
        elif isinstance(parent, cst.Call) and isinstance(child, cst.Arg) and _registers(parent.func):
            yield f"a handler given to `{nodes.path(parent.func)}`"
        elif isinstance(parent, cst.Assign) and any(each.endswith(".excepthook") for each in nodes.writes(parent)):
            yield "`excepthook`"
    if _swallows_errors(tree, Place(tree, node).passed()):
        yield "a caught error"


def _swallows_errors(tree: Tree, statements: Sequence[cst.CSTNode]) -> bool:
    """In these statements, or in a function of the file that they call."""
    pending, seen = [(each, False) for each in statements], set[str]()
    while pending:
        code, called = pending.pop()
        if any(_survives_training(each, called) for each in nodes.executed(code)):
            return True
        names = {nodes.callee(call) for call in nodes.calls(code) if not purity.is_library(call)} - seen
        seen |= names
        pending += ((function.body, True) for name in names for function in tree.functions_named(name))
    return False


def _registers(function: cst.CSTNode) -> bool:
    return bool(_REGISTERS.fullmatch(nodes.path(function)))


def _survives_training(node: cst.CSTNode, called: bool) -> bool:
    """A rank that fails in it skips collectives, and goes on below. From `called` code, a `return` leads there too."""
    if isinstance(node, cst.Try | cst.TryStar):
        goes_on = not all(_ends(handler.body.body[-1], called) for handler in node.handlers)
    elif isinstance(node, cst.With):
        goes_on = any(nodes.callee(call) == "suppress" for item in node.items for call in nodes.calls(item))
    else:
        return False
    return goes_on and (purity.trains(node.body) or any(map(collectives.may_wait, nodes.calls(node.body))))


def _ends(statement: cst.CSTNode, called: bool) -> bool:
    last = statement.body[-1] if isinstance(statement, cst.SimpleStatementLine) else statement
    if isinstance(last, cst.Return):
        return not called
    return isinstance(last, cst.Raise) or (isinstance(last, cst.Expr) and any(nodes.exits(last)))


def _uses(tree: Tree, name: str) -> Iterator[cst.CSTNode]:
    """Where something of this name is called or handed on."""
    for part in tree.parts_with(name):
        for node in _names_in(part).get(name, ()):
            parent = tree.parent(node)
            whole = parent if isinstance(parent, cst.Attribute) and parent.attr is node else node
            holder = tree.parent(whole)
            if isinstance(holder, cst.Call):
                if not (purity.is_library(holder) and whole is not node):  # `torch.save` is not the program's `save`
                    yield whole
            elif isinstance(holder, cst.Arg | cst.Assign) and holder.value is whole:
                yield whole


@nodes.remembered
def _names_in(part: cst.CSTNode) -> dict[str, list[cst.Name]]:
    found: dict[str, list[cst.Name]] = {}
    for node in nodes.walk(part):
        if isinstance(node, cst.Name):
            found.setdefault(node.value, []).append(node)
    return found
