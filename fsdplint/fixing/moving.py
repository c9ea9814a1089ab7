"""Intents that change the order of statements."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from fsdplint.fixing import effects, nodes
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.nodes import require
from fsdplint.fixing.tree import Tree
from fsdplint_rules.intents import MoveAfter, MoveBefore
from fsdplint_rules.places import Site

_PARAMETERS = frozenset({"parameters", "named_parameters", "modules", "named_modules"})
_NAMES_AND_SHAPES = frozenset({"named_parameters", "modules", "named_modules", "dim", "ndim", "shape", "size", "bias"})


def move_after(draft: Draft, intent: MoveAfter) -> None:
    tree, moved, anchor = in_one_block(draft, intent.moved, intent.anchor)
    _, wrap = draft.find(intent.anchor)
    for statement in tree.later(anchor):  # a model is often sharded in several calls, the root last
        if not isinstance(wrap, cst.Call) or not _shards_more(statement, wrap):
            break
        anchor = statement
    moving = followers(draft, tree, moved, anchor, nodes.handed(wrap) if isinstance(wrap, cst.Call) else set())
    require(not _uses(anchor, {name for each in moving for name in nodes.changes(each)}))
    if intent.flattens:
        check_flat(draft, moving, nodes.reads(anchor) | nodes.writes(anchor))
    draft.remove(tree, moving)
    draft.insert_after(tree, anchor, "".join(lines_of(tree, each) for each in moving))


def move_before(draft: Draft, intent: MoveBefore) -> None:
    tree, moved, anchor = in_one_block(draft, intent.moved, intent.anchor)
    require(anchor in tree.earlier(moved))
    passed = tree.earlier(moved)[len(tree.earlier(anchor)) :]
    for statement in passed:
        require(not any(nodes.exits(statement)) and not any(nodes.exits(moved)))
        require(not _uses(moved, nodes.changes(statement)))
        require(not nodes.overlap(nodes.writes(moved), nodes.reads(statement) | nodes.writes(statement)))
    draft.remove(tree, [moved])
    draft.insert_before(tree, anchor, lines_of(tree, moved))


def in_one_block(draft: Draft, moved_site: Site, anchor_site: Site) -> tuple[Tree, cst.CSTNode, cst.CSTNode]:
    """The two statements, of one block, that hold the sites."""
    (tree, first), (other, second) = draft.find(moved_site), draft.find(anchor_site)
    require(tree is other and tree.scope(first) is tree.scope(second))
    anchors = {tree.parent(each): each for each in tree.statements(second)}
    moved = next(each for each in tree.statements(first) if tree.parent(each) in anchors)
    anchor = anchors[tree.parent(moved)]
    require(moved is not anchor)
    smalls = [each for each in nodes.executed(moved) if isinstance(each, cst.BaseSmallStatement)]
    if any(each is not tree.small(first) and not _is_alternative(each, tree.small(first)) for each in smalls):
        draft.safe = False
    return tree, moved, anchor


def followers(
    draft: Draft, tree: Tree, moved: cst.CSTNode, anchor: cst.CSTNode, wrapped: set[str]
) -> list[cst.CSTNode]:
    """What goes below the anchor: the statement, the parameter lists that it reads, and whatever uses those."""
    require(moved in tree.earlier(anchor))
    moving = [*_parameter_lists(tree, moved), moved]
    rebound = nodes.writes(anchor) | wrapped
    for statement in tree.earlier(anchor)[len(tree.earlier(moving[0])) :]:
        require(not any(nodes.exits(statement)))
        above = [each for each in moving if tree.start(each) < tree.start(statement)]
        made = {name for each in above for name in nodes.changes(each)}
        if statement in moving:
            continue
        if _uses(statement, made):
            require(not nodes.overlap(nodes.writes(statement), rebound) and not _steps(statement))
            moving.append(statement)
            continue
        require(not nodes.overlap(nodes.writes(statement), made))
        # A method may use the attribute that is being moved.
        require(not any(nodes.overlap(nodes.handed(call), made) for call in effects.acting_calls(statement)))
        changed = nodes.changes(statement) - {name for name in rebound if _uses(statement, {name})}
        require(not any(_uses(each, {name for name in changed if not _is_layer(name, rebound)}) for each in above))
    require(not any(nodes.exits(anchor)))
    draft.safe &= len(moving) == 1
    return sorted(moving, key=tree.start)


def check_flat(draft: Draft, moving: Sequence[cst.CSTNode], models: set[str]) -> None:
    """Groups that were made by name, shape or layer would come out wrong from flat parameters."""
    require(not any(nodes.words(each) & _NAMES_AND_SHAPES for each in moving))
    found = [call for each in moving for call in nodes.calls(each) if nodes.callee(call) == "parameters"]
    require(all(nodes.path(call.func).removesuffix(".parameters") in models for call in found))
    draft.safe &= bool(found)  # else a factory reads them, in a way that is not in view


def lines_of(tree: Tree, statement: cst.CSTNode) -> str:
    return tree.text[slice(*tree.lines(statement, remarks=True))]


def _uses(statement: cst.CSTNode, names: set[str]) -> bool:
    return any(nodes.within(read, name) for read in nodes.reads(statement) for name in names)


def _steps(statement: cst.CSTNode) -> bool:
    """Training that came before the wrap cannot be put after it."""
    return any(nodes.callee(call) in ("step", "backward") for call in nodes.calls(statement))


def _is_layer(name: str, models: set[str]) -> bool:
    return any(name.startswith(model + ".") for model in models)


def _is_alternative(small: cst.CSTNode, wanted: cst.CSTNode) -> bool:
    """Another branch of a choice between optimizers."""
    return isinstance(small, cst.Raise) or (bool(nodes.writes(small)) and nodes.writes(small) == nodes.writes(wanted))


def _shards_more(statement: cst.CSTNode, wrap: cst.Call) -> bool:
    found = nodes.calls(statement)
    again = any(nodes.path(call.func) == nodes.path(wrap.func) for call in found)
    return again and nodes.callee(wrap) == "fully_shard"


def _parameter_lists(tree: Tree, moved: cst.CSTNode) -> list[cst.CSTNode]:
    """The statements above that collect the parameters which the moved one reads."""
    wanted, found = nodes.reads(moved), list[cst.CSTNode]()
    for statement in reversed(tree.earlier(moved)):
        made = nodes.changes(statement)
        collects = not effects.acting_calls(statement) or bool(nodes.words(statement) & _PARAMETERS)
        if collects and any(nodes.within(read, name) for read in wanted for name in made):
            found.insert(0, statement)
            wanted |= nodes.reads(statement)
    lists: list[cst.CSTNode] = []
    for statement in found:  # plain settings, such as a learning rate, stay behind
        if nodes.words(statement) & _PARAMETERS or any(_uses(statement, nodes.changes(each)) for each in lists):
            lists.append(statement)
    return lists
