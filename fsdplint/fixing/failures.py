"""Finds code that one rank can reach or miss alone, mostly by failing, while the others wait in a collective."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import libcst as cst

from fsdplint.fixing import callees, collectives, guards, nodes, purity
from fsdplint.fixing.callers import Call
from fsdplint.fixing.purity import Kind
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


def obstacles(tree: Tree, node: cst.CSTNode) -> Iterator[str]:
    """How the blocks around a node can keep one rank from it. Those that hold training would hang the job already."""
    for child, block in tree.ascent(node):
        if not isinstance(block, cst.Try | cst.TryStar | cst.With) or child is not block.body:
            continue
        if guards.is_under_rank_test(tree, block) or purity.trains(tree, block.body):
            continue
        if _goes_on(block, called=True):
            yield "a rank that catches an error there skips the call, and the job then hangs"
        elif isinstance(block, cst.With):
            closed = (item.item for item in block.items if not _lets_all_in(tree, item.item))
            yield from (f"all ranks must be inside `{tree.source(each).partition('(')[0]}` at once" for each in closed)


def _lets_all_in(tree: Tree, context: cst.CSTNode) -> bool:
    """Unlike a lock, or `main_process_first`."""
    gathers = isinstance(context, cst.Call) and nodes.callee(context) == "summon_full_params"
    return gathers or purity.kind(tree, context) is Kind.MODE or callees.qualified(tree, context) == "builtins.open"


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
        if any(_survives_training(tree, each, called) for each in nodes.executed(code)):
            return True
        names = {nodes.callee(call) for call in nodes.calls(code) if not callees.is_library(tree, call)} - seen
        seen |= names
        pending += ((function.body, True) for name in names for function in tree.functions_named(name))
    return False


def _registers(function: cst.CSTNode) -> bool:
    return bool(_REGISTERS.fullmatch(nodes.path(function)))


def _survives_training(tree: Tree, node: cst.CSTNode, called: bool) -> bool:
    """A rank that fails in it skips collectives, and goes on below. From `called` code, a `return` leads there too."""
    if not isinstance(node, cst.Try | cst.TryStar | cst.With) or not _goes_on(node, called):
        return False
    found = purity.reached(tree, node.body)
    meets = any(collectives.is_collective(tree, call) or purity.is_gather(tree, call) for call in found)
    return meets or purity.may_train(tree, node.body)


def _goes_on(block: cst.Try | cst.TryStar | cst.With, called: bool) -> bool:
    if isinstance(block, cst.With):
        return any(nodes.callee(call) == "suppress" for item in block.items for call in nodes.calls(item))
    return not all(_ends(handler.body.body[-1], called) for handler in block.handlers)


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
                if not (
                    callees.is_library(tree, holder) and whole is not node
                ):  # `torch.save` is not the program's `save`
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
