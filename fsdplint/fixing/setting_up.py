"""Intents that split or join the calls by which Fabric and Accelerate wrap a model and its optimizer."""

from __future__ import annotations

from dataclasses import dataclass

import libcst as cst

from fsdplint.fixing import moving, nodes
from fsdplint.fixing.draft import Draft, Move
from fsdplint.fixing.nodes import expect, only, require
from fsdplint.fixing.tree import Tree
from fsdplint_rules.intents import SetUpApart, SetUpTogether
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class _SetUp:
    """`a, b = handle.method(a, b)`"""

    tree: Tree
    statement: cst.CSTNode
    handle: str
    method: str
    pairs: list[tuple[cst.CSTNode, cst.CSTNode]]  # target and argument

    def code(self, method: str, pairs: list[tuple[cst.CSTNode, cst.CSTNode]]) -> str:
        targets, arguments = (", ".join(map(self.tree.source, side)) for side in zip(*pairs, strict=True))
        return f"{targets} = {self.handle}.{method}({arguments})"


def apart(draft: Draft, intent: SetUpApart) -> None:
    call = _read(draft, intent.call)
    tree, (_, built) = call.tree, draft.find(intent.optimizer)
    model, rest = call.pairs[0], call.pairs[1:]
    names = {nodes.path(model[1])}
    require(rest and all(names))
    if tree.holds(call.statement, built):
        moved, checked = [], [argument for _, argument in rest]
        draft.moves.append(Move(tree, built, checked, (), flattens=intent.flattens))
    else:
        _, statement, anchor = moving.in_one_block(draft, intent.optimizer, intent.call)
        require(anchor is call.statement)
        moved = checked = moving.followers(tree, statement, anchor, names)
        passed = moving.between(tree, moved, anchor)
        draft.moves.append(Move(tree, tree.small(built), moved, passed, flattens=intent.flattens))
    require(any(nodes.overlap(nodes.reads(each), names) for each in checked))
    if intent.flattens:
        moving.check_flat(checked, names)
    draft.remove(tree, moved)
    draft.put(tree, *tree.bounds(call.statement), call.code(call.method, [model]))
    second = f"{tree.indent(call.statement)}{call.code(intent.method, rest)}\n"
    draft.insert_after(tree, call.statement, "".join(moving.lines_of(tree, each) for each in moved) + second)


def together(draft: Draft, intent: SetUpTogether) -> None:
    first, second = _read(draft, intent.model_call), _read(draft, intent.optimizer_call)
    tree = first.tree
    require(tree is second.tree and first.handle == second.handle and second.statement in tree.later(first.statement))
    target, argument = only(first.pairs)
    model = nodes.path(target)
    require(model)
    passed = moving.between(tree, [first.statement], second.statement)
    built = {nodes.path(argument) for _, argument in second.pairs}
    others = [each for each in passed if not nodes.writes(each) & built]
    draft.moves.append(Move(tree, tree.small(first.pairs[0][0]), [first.statement], others))
    for statement in passed:
        used = {read for read in nodes.reads(statement) if nodes.within(read, model)}
        require(all(read.endswith("parameters") for read in used))  # anything else may need the prepared model
        require(not nodes.overlap(nodes.writes(statement), {model}) and not any(nodes.exits(statement)))
    if nodes.path(argument) == model:
        draft.remove(tree, [first.statement])
    else:
        draft.put(tree, *tree.bounds(first.statement), f"{model} = {tree.source(argument)}")
    draft.put(tree, *tree.bounds(second.statement), second.code("prepare", [(target, target), *second.pairs]))


def _read(draft: Draft, site: Site) -> _SetUp:
    tree, node = draft.find(site)
    call, statement = expect(node, cst.Call), tree.statement(node)
    assigned = nodes.assignment(statement)
    require(assigned and assigned[1] is call and not any(arg.star or arg.keyword for arg in call.args))
    assert assigned is not None
    targets, handle = nodes.unpacked(assigned[0]), nodes.path(expect(call.func, cst.Attribute).value)
    require(handle and len(targets) == len(call.args))
    pairs: list[tuple[cst.CSTNode, cst.CSTNode]] = [(t, arg.value) for t, arg in zip(targets, call.args, strict=True)]
    return _SetUp(tree, statement, handle, nodes.callee(call), pairs)
