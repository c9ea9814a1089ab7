"""Leaves arguments out of `save_hyperparameters`, and mends the code that relied on them."""

from __future__ import annotations

import libcst as cst

from fsdplint.fixing import commas, expressions, nodes, parts, scopes
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.nodes import Unfit, expect, require
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Tree
from fsdplint_rules.intents import Resupply, Unrecord


def unrecord(draft: Draft, intent: Unrecord) -> None:
    tree, node = draft.find(intent.call)
    call, constructor = expect(node, cst.Call), expect(tree.scope(node), cst.FunctionDef)
    owner = expect(tree.scope(constructor), cst.ClassDef)
    require(intent.names and not any(arg.star for arg in call.args))
    listed = [arg for arg in call.args if not arg.keyword]
    if listed:
        _unlist(draft, tree, call, listed, intent.names)
    else:
        _ignore(draft, Place(tree, call), intent.names)
    for name in intent.names:
        _redirect_reads(draft, tree, owner, constructor, name)


def resupply(draft: Draft, intent: Resupply) -> None:
    (home, recording), (tree, node) = draft.find(intent.recorded), draft.find(intent.load)
    constructor = expect(home.scope(recording), cst.FunctionDef)
    loaded = nodes.path(expect(expect(node, cst.Call).func, cst.Attribute).value)
    built = expect(next((each for each in tree.everything() if _calls(each, loaded)), None), cst.Call)
    # A base class records its subclass's arguments, whose order is not in view.
    names = nodes.parameters(constructor)[1:]
    same = expect(home.scope(constructor), cst.ClassDef).name.value == nodes.callee(built) and intent.name in names
    value = parts.argument(built, names.index(intent.name) if same else None, intent.name).value
    # The object that was trained may be sharded by now, so a new one is made.
    value = expect(scopes.last_value(tree, value) if nodes.path(value) else value, cst.Call)
    scopes.check_meaning(tree, value, Place(tree, node))
    expressions.set_argument(draft, Place(tree, node), intent.name, tree.source(value))


def _calls(node: cst.CSTNode, name: str) -> bool:
    return isinstance(node, cst.Call) and bool(name) and nodes.path(node.func) == name


def _unlist(draft: Draft, tree: Tree, call: cst.Call, listed: list[cst.Arg], names: tuple[str, ...]) -> None:
    recorded = [nodes.string(arg.value) for arg in listed]
    require(None not in recorded and set(names) <= set(recorded))
    dropped = [arg for arg in listed if nodes.string(arg.value) in names]
    if len(dropped) < len(listed):
        commas.drop(draft, tree, call.args, dropped)
    else:  # with no name left, the call would record every argument
        draft.remove(tree, [tree.statement(expect(tree.parent(call), cst.Expr))])


def _ignore(draft: Draft, place: Place, names: tuple[str, ...]) -> None:
    tree = place.tree
    code = ", ".join(f"{tree.quote}{name}{tree.quote}" for name in names)
    given = nodes.keyword(expect(place.node, cst.Call), "ignore")
    value = given.value if given else None
    if isinstance(value, cst.List | cst.Tuple) and value.elements:
        commas.add_after(draft, tree, value.elements[-1], code)
    elif isinstance(value, cst.SimpleString):
        draft.replace(tree, value, f"[{tree.source(value)}, {code}]")
    else:
        require(value is None or nodes.is_none(value) or isinstance(value, cst.List | cst.Tuple))
        expressions.set_argument(draft, place, "ignore", f"[{code}]")


def _redirect_reads(draft: Draft, tree: Tree, owner: cst.ClassDef, constructor: cst.FunctionDef, name: str) -> None:
    """`self.hparams.net` becomes the argument itself, or the attribute that keeps it."""
    for method in tree.methods(owner):
        for node in nodes.walk(method):
            if _reads_hyperparameter(node, name):
                require(name in nodes.parameters(constructor) and not scopes.bindings(constructor, name))
                draft.put(tree, *tree.bounds(node), name if method is constructor else _keeper(tree, constructor, name))


def _reads_hyperparameter(node: cst.CSTNode, name: str) -> bool:
    if isinstance(node, cst.Subscript) and nodes.path(node.value) == "self.hparams":
        return any(nodes.string(each) == name for each in nodes.walk(node))
    return nodes.path(node) == f"self.hparams.{name}"


def _keeper(tree: Tree, constructor: cst.FunctionDef, name: str) -> str:
    for target, value in filter(None, map(nodes.assignment, tree.body(constructor))):
        if nodes.path(target).startswith("self.") and (nodes.path(value) == name or _reads_hyperparameter(value, name)):
            return nodes.path(target)
    raise Unfit
