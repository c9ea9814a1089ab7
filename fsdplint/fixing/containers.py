"""Whether the dict that holds a value is made for one call, or lives on and is shared."""

from __future__ import annotations

import re

import libcst as cst

from fsdplint.fixing import callers, nodes, scopes
from fsdplint.fixing.tree import Tree

_DISPLAYS = (cst.Element, cst.DictElement, cst.StarredDictElement, cst.Dict, cst.List, cst.Tuple)
_LOOKS = (cst.AssignTarget, cst.AnnAssign, cst.Comparison, cst.If, cst.NameItem, cst.Return, cst.UnaryOperation)
_KEEPS = re.compile(r"save|load_state_dict")


def is_made_for(tree: Tree, value: cst.CSTNode, verb: str) -> bool:
    """Whether the value goes straight to a function, or by a variable only to calls with the verb in their name."""
    whole = _container(tree, value)
    if whole is value and not is_one_thing(tree, value):
        return False
    if assigned := nodes.assignment(tree.parent(whole)):
        return _serves_only(tree, _variable(assigned[0]), verb)
    call = _taker(tree, whole)
    # A constructor may keep what it is given.
    return _is_returned_for(tree, whole, verb) or (call is not None and not nodes.callee(call)[:1].isupper())


def is_unopened(tree: Tree, value: cst.CSTNode) -> bool:
    """Whether no code in this file gets at the entries of the variable that takes this value."""
    assigned = nodes.assignment(tree.small(value))
    name = nodes.path(_variable(assigned[0])) if assigned else ""
    for use in (each for each in tree.everything() if name and nodes.path(each) == name):
        whole = _container(tree, use)
        call = _taker(tree, whole)
        if not (_KEEPS.search(nodes.callee(call)) if call else isinstance(tree.parent(whole), _LOOKS)):
            return False
    return bool(name)


def _is_returned_for(tree: Tree, value: cst.CSTNode, verb: str) -> bool:
    """The function returns it, and no caller in this file has another use for it."""
    function = tree.scope(value)
    if not isinstance(tree.parent(value), cst.Return) or not isinstance(function, cst.FunctionDef):
        return False
    calls = (each for each in callers.calls_named(tree, function.name.value) if not tree.holds(function, each))
    used = [call for call in calls if not isinstance(tree.parent(call), cst.Expr | cst.Return)]
    return all(_goes_to(tree, call, verb) for call in used)


def _goes_to(tree: Tree, call: cst.Call, verb: str) -> bool:
    assigned = nodes.assignment(tree.parent(call))
    return _serves_only(tree, _variable(assigned[0]), verb) if assigned else _is_final(tree, call, verb)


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


def _serves_only(tree: Tree, variable: cst.CSTNode, verb: str) -> bool:
    if not isinstance(variable, cst.Name):
        return False
    scope, start = tree.scope(variable), tree.start(variable)
    uses = [use for name, use in scopes.mentions(tree, scope, variable.value) if name == variable.value]
    if any(scopes.owner(tree, use, variable.value) is scope and tree.scope(use) is not scope for use in uses):
        return False
    stores = {_variable(target) for target in nodes.targets(scopes.inside(scope))}
    renewed = [tree.start(each) for each in scopes.bindings(scope, variable.value) if tree.start(each) > start]
    end = min(renewed, default=len(tree.text))
    reads = [use for use in uses if tree.scope(use) is scope and start < tree.start(use) < end and use not in stores]
    # Training between the two would leave a snapshot behind.
    last = max(map(tree.start, reads), default=start)
    loops = (each for each in nodes.executed(scopes.inside(scope)) if isinstance(each, nodes.LOOPS))
    return all(_is_final(tree, use, verb) for use in reads) and not any(start < tree.start(x) < last for x in loops)


def _is_final(tree: Tree, use: cst.CSTNode, verb: str) -> bool:
    whole = _container(tree, use)
    parent, call = tree.parent(whole), _taker(tree, whole)
    if isinstance(parent, cst.Attribute):
        return parent.attr.value in ("update", "keys")
    return _is_returned_for(tree, whole, verb) or (call is not None and verb in nodes.callee(call))
