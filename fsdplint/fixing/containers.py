"""Whether the dict that holds a value is made for one call, or lives on and is shared."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from fsdplint.fixing import callees, callers, nodes, scopes
from fsdplint.fixing.nodes import expect, require
from fsdplint.fixing.tree import Tree

_DISPLAYS = (cst.Element, cst.DictElement, cst.StarredDictElement, cst.Dict, cst.List, cst.Tuple)
_LOOKS = (cst.AssignTarget, cst.AnnAssign, cst.Comparison, cst.If, cst.NameItem, cst.Return, cst.UnaryOperation)
_STORING = frozenset({"fabric_load", "fabric_save", "load", "load_sharded", "load_state_dict", "save", "save_sharded"})


def takers(tree: Tree, value: cst.CSTNode, verb: str) -> list[cst.Call]:
    """The calls that get the value through a variable. Raises `Unfit` if it has any use that is not like the verb's.

    A call that gets it directly is left out, since the analysis has followed it to the save or the load.
    """
    whole = _container(tree, value)
    require(whole is not value or is_one_thing(tree, value))
    if assigned := nodes.assignment(tree.parent(whole)):
        found = list(_through(tree, _variable(assigned[0])))
    elif call := _taker(tree, whole):
        require(not nodes.callee(call)[:1].isupper())  # a constructor may keep what it is given
        found = []
    else:
        found = list(_after_return(tree, whole))
    require(all(verb in nodes.callee(call) for call in found))
    return found


def only_stores(tree: Tree, call: cst.Call) -> bool:
    """It is a library's save or load, or makes a dict."""
    name, library = callees.qualified(tree, call.func), callees.library()
    if isinstance(call.func, cst.Attribute) and not callees.imported(tree, call.func):
        is_a_frameworks = nodes.callee(call) in ("load", "load_state_dict", "save", "save_pretrained")
        return is_a_frameworks and not callees.methods(tree, nodes.callee(call))
    return name == "builtins.dict" or ((row := library.row(name)) is not None and row.effect in _STORING)


def is_unopened(tree: Tree, value: cst.CSTNode) -> bool:
    """Whether no code in this file gets at the entries of the variable that takes this value."""
    assigned = nodes.assignment(tree.small(value))
    name = nodes.path(_variable(assigned[0])) if assigned else ""
    for use in (each for each in tree.everything() if name and nodes.path(each) == name):
        whole = _container(tree, use)
        call = _taker(tree, whole)
        if not (only_stores(tree, call) if call else isinstance(tree.parent(whole), _LOOKS)):
            return False
    return bool(name)


def _after_return(tree: Tree, value: cst.CSTNode) -> Iterator[cst.Call]:
    """The function must return it. These calls get it from the callers in this file."""
    function = expect(tree.scope(value), cst.FunctionDef)
    require(isinstance(tree.parent(value), cst.Return))
    for call in callers.calls_named(tree, function.name.value):
        if not tree.holds(function, call) and not isinstance(tree.parent(call), cst.Expr | cst.Return):
            assigned = nodes.assignment(tree.parent(call))
            yield from _through(tree, _variable(assigned[0])) if assigned else _at_use(tree, call)


def is_one_thing(tree: Tree, node: cst.CSTNode) -> bool:
    """False for a parameter of a general helper: one that this file calls with different things."""
    function, name = tree.scope(node), nodes.path(node)
    if not isinstance(function, cst.FunctionDef) or name not in nodes.parameters(function):
        return True
    position = nodes.parameters(function).index(name) - isinstance(tree.scope(function), cst.ClassDef)
    given = set()
    for call in tree.everything():
        if isinstance(call, cst.Call) and nodes.callee(call) == function.name.value and not tree.holds(function, call):
            arg = nodes.keyword(call, name) or next(iter(call.args[position:]), None)
            given.add(tree.source(arg.value) if arg else "")
    return len(given) <= 1


def is_entry(tree: Tree, node: cst.CSTNode) -> bool:
    """Whether this is a name, or the whole value under one key."""
    parent, call = tree.parent(node), _taker(tree, node)
    assigned = nodes.assignment(parent)
    in_call = call is not None and nodes.callee(call) == "dict" and getattr(parent, "keyword", None)
    stored = assigned and isinstance(assigned[0], cst.Subscript)
    return bool(nodes.path(node) or isinstance(parent, cst.DictElement) or in_call or stored)


def _container(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    parent, call = tree.parent(node), _taker(tree, node)
    if call is not None and nodes.callee(call) == "dict":
        return _container(tree, call)
    return _container(tree, parent) if isinstance(parent, _DISPLAYS) else node


def _taker(tree: Tree, node: cst.CSTNode) -> cst.Call | None:
    parent = tree.parent(node)
    call = tree.parent(parent) if isinstance(parent, cst.Arg) else None
    return call if isinstance(call, cst.Call) else None


def _variable(target: cst.CSTNode) -> cst.CSTNode:
    return _variable(target.value) if isinstance(target, cst.Subscript) else target


def _through(tree: Tree, target: cst.CSTNode) -> Iterator[cst.Call]:
    variable = expect(target, cst.Name)
    scope, start = tree.scope(variable), tree.start(variable)
    uses = [use for name, use in scopes.mentions(tree, scope, variable.value) if name == variable.value]
    require(not any(scopes.owner(tree, use, variable.value) is scope and tree.scope(use) is not scope for use in uses))
    stores = {_variable(target) for target in nodes.targets(scopes.inside(scope))}
    renewed = [tree.start(each) for each in scopes.bindings(scope, variable.value) if tree.start(each) > start]
    end = min(renewed, default=len(tree.text))
    reads = [use for use in uses if tree.scope(use) is scope and start < tree.start(use) < end and use not in stores]
    # Training between the two would leave a snapshot behind.
    last = max(map(tree.start, reads), default=start)
    loops = (each for each in nodes.executed(scopes.inside(scope)) if isinstance(each, nodes.LOOPS))
    require(not any(start < tree.start(each) < last for each in loops))
    for use in reads:
        yield from _at_use(tree, use)


def _at_use(tree: Tree, use: cst.CSTNode) -> Iterator[cst.Call]:
    whole = _container(tree, use)
    parent, call = tree.parent(whole), _taker(tree, whole)
    if isinstance(parent, cst.Attribute):
        require(parent.attr.value in ("update", "keys"))
    else:
        yield from [call] if call else _after_return(tree, whole)
