"""How long the variables around a hoisted collective live, on the guarded rank and on the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import libcst as cst

from fsdplint.fixing import guards, nodes, purity, scopes
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.hoistable import Lift
from fsdplint.fixing.tree import Tree


def release(draft: Draft, lift: Lift, indent: str, *, sure: bool) -> None:
    """A gathered model must not stay in memory for longer than it did. `sure` says that every way assigns it."""
    tree = lift.tree
    last = lift.top if tree.holds(lift.top, lift.node) else (*lift.frames, lift.statement)[0]
    name = lift.name or _dropped_under_the_guard(lift)
    if not name or lift.needed or not _work_goes_on(tree, last):
        return
    if last is lift.top:
        draft.insert_after(tree, last, f"{indent}del {name}\n" if sure and lift.name else f"{indent}{name} = None\n")
        return
    if lift.name:
        draft.insert_after(tree, last, f"{indent}{name} = None\n")
    for way_out in (each for statement in lift.passed for each in nodes.exits(statement)):
        if isinstance(way_out, cst.Continue):
            line = tree.statement(way_out)
            draft.insert_before(tree, line, f"{tree.indent(line)}{name} = None\n", above_remarks=False)


def left_unset(lift: Lift, lifts: Sequence[Lift]) -> Iterator[cst.Name]:
    """Where all ranks read or delete a variable that only the guarded one assigns. Until now they hung before that."""
    tree, scope = lift.tree, lift.tree.scope(lift.top)
    moved = [each.statement for each in lifts if not each.name]
    guarded = (each for each in nodes.targets(lift.top) if not any(tree.holds(line, each) for line in moved))
    for name in sorted({each.value for each in guarded if isinstance(each, cst.Name)}):
        given = isinstance(scope, cst.FunctionDef) and name in nodes.parameters(scope)
        if given or scopes.owner(tree, lift.top, name) is not scope or scopes.always_binds(lift.top, name):
            continue
        stores = [each for each in scopes.bindings(scope, name) if not tree.holds(lift.top, each)]
        fresh = [each for each in stores if not _needs_a_value(tree, each)]
        end = min(map(tree.start, fresh), default=len(tree.text))
        for _, use in scopes.mentions(tree, scope, name):
            later = use.value == name and tree.scope(use) is scope and tree.end(lift.top) <= tree.start(use) < end
            if (
                later
                and name in nodes.reads(tree.statements(use)[0])
                and not guards.is_under_rank_test(tree, use, lift.ranks)
            ):
                yield use


def _needs_a_value(tree: Tree, target: cst.CSTNode) -> bool:
    return scopes.is_deleted(tree, target) or isinstance(tree.parent(target), cst.AugAssign)


def _dropped_under_the_guard(lift: Lift) -> str:
    """The variable of a moved assignment, if only the guarded rank deletes or replaces it and nothing else reads it."""
    tree, assigned = lift.tree, nodes.assignment(lift.statement)
    if not assigned:
        return ""
    name, scope = nodes.path(assigned[0]), tree.scope(lift.top)
    guarded = [lift.top] if tree.holds(lift.top, lift.node) else tree.later(lift.top)
    uses = [use for found, use in scopes.mentions(tree, scope, name) if found == name and use is not assigned[0]]
    inside = [use for use in uses if any(tree.holds(each, use) for each in guarded)]
    stores = scopes.bindings(scope, name)
    outside = [use for use in uses if use not in inside]
    if not any(use in stores for use in inside) or any(use not in stores for use in outside):
        return ""
    return name


def _work_goes_on(tree: Tree, statement: cst.CSTNode) -> bool:
    around = tree.statements(statement)
    later = [each for holder in around for each in tree.later(holder)]
    code = (*around[1:], *(node for each in later for node in nodes.executed(each)))
    return any(isinstance(each, nodes.LOOPS) for each in code) or any(purity.may_train(tree, each) for each in later)
