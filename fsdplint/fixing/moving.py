"""Intents that change the order of statements."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from fsdplint.fixing import callees, nodes, purity, scopes
from fsdplint.fixing.draft import Draft, Move
from fsdplint.fixing.nodes import require
from fsdplint.fixing.tree import Tree
from fsdplint_rules.intents import MoveAfter, MoveBefore
from fsdplint_rules.places import Site

_PARAMETERS = frozenset({"parameters", "named_parameters", "modules", "named_modules"})
_NAMES_AND_SHAPES = frozenset({"named_parameters", "modules", "named_modules", "dim", "ndim", "shape", "size", "bias"})
_COUNTING = frozenset({"enumerate", "islice", "next", "numel", "pop", "zip"})


def move_after(draft: Draft, intent: MoveAfter) -> None:
    tree, moved, anchor = in_one_block(draft, intent.moved, intent.anchor)
    _, wrap = draft.find(intent.anchor)
    for statement in tree.later(anchor):  # a model is often sharded in several calls, the root last
        if not isinstance(wrap, cst.Call) or not _shards_more(statement, wrap):
            break
        anchor = statement
    moving = followers(tree, moved, anchor, nodes.handed(wrap) if isinstance(wrap, cst.Call) else set())
    require(not _uses(anchor, {name for each in moving for name in nodes.changes(each)}))
    if intent.flattens:
        check_flat(moving, nodes.reads(anchor) | nodes.writes(anchor))
    passed = [*between(tree, moving, anchor), anchor]
    if intent.restores:
        require(moving == [moved])
        _check_unused(tree, _restored(tree, moved, draft.find(intent.moved)[1]), passed, wrap)
    draft.moves.append(Move(tree, subject(draft, intent.moved), moving, passed, [wrap], intent.flattens))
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
    _, restore = draft.find(intent.anchor)
    # What the restore fills in, such as the number of steps that are left, is not there yet above it.
    filled = _filled(tree, restore) if isinstance(restore, cst.Call) else set()
    built = {name for call in nodes.calls(moved) for name in _optimizer_of(call)}
    require(not any(nodes.within(read, name) for read in nodes.reads(moved) - built for name in filled))
    draft.moves.append(Move(tree, subject(draft, intent.moved), [moved], passed, [restore]))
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
    return tree, moved, anchor


def subject(draft: Draft, site: Site) -> cst.CSTNode:
    tree, node = draft.find(site)
    return tree.small(node)


def between(tree: Tree, moving: Sequence[cst.CSTNode], anchor: cst.CSTNode) -> list[cst.CSTNode]:
    """The statements above the anchor that stay, and that the first moving one passes."""
    return [each for each in tree.earlier(anchor)[len(tree.earlier(moving[0])) :] if each not in moving]


def followers(tree: Tree, moved: cst.CSTNode, anchor: cst.CSTNode, wrapped: set[str]) -> list[cst.CSTNode]:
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
        require(not any(nodes.overlap(nodes.handed(call), made) for call in purity.acting_calls(tree, statement)))
        changed = nodes.changes(statement) - {name for name in rebound if _uses(statement, {name})}
        require(not any(_uses(each, {name for name in changed if not _is_layer(name, rebound)}) for each in above))
    require(not any(nodes.exits(anchor)))
    return sorted(moving, key=tree.start)


def check_flat(moving: Sequence[cst.CSTNode], models: set[str]) -> None:
    """Groups that were made by name, shape, layer or position would come out wrong from flat parameters."""
    require(not any(nodes.words(each) & (_NAMES_AND_SHAPES | _COUNTING) for each in moving))
    lists = {name for each in moving if "parameters" in nodes.words(each) for name in nodes.writes(each)}
    indexed = (node.value for each in moving for node in nodes.walk(each) if isinstance(node, cst.Subscript))
    require(not any("parameters" in nodes.words(each) or nodes.path(each) in lists for each in indexed))
    found = [call for each in moving for call in nodes.calls(each) if nodes.callee(call) == "parameters"]
    require(all(nodes.path(call.func).removesuffix(".parameters") in models for call in found))


def lines_of(tree: Tree, statement: cst.CSTNode) -> str:
    return tree.text[slice(*tree.lines(statement, remarks=True))]


def _uses(statement: cst.CSTNode, names: set[str]) -> bool:
    return any(nodes.within(read, name) for read in nodes.reads(statement) for name in names)


def _steps(statement: cst.CSTNode) -> bool:
    """Training that came before the wrap cannot be put after it."""
    return any(nodes.callee(call) in ("step", "backward") for call in nodes.calls(statement))


def _is_layer(name: str, models: set[str]) -> bool:
    return any(name.startswith(model + ".") for model in models)


def _restored(tree: Tree, statement: cst.CSTNode, load: cst.CSTNode) -> set[str]:
    """The objects that a statement may fill: those that its calls are handed, and those registered with the loader."""
    calls = purity.acting_calls(tree, statement)
    loader = nodes.path(getattr(getattr(load, "func", None), "value", None))
    earlier = (call for call in nodes.calls(scopes.inside(tree.scope(statement))) if tree.end(call) <= tree.start(load))
    calls += [call for call in earlier if nodes.path(call.func).startswith(f"{loader}.register")]
    return {name for call in calls for name in _filled(tree, call)}


def _optimizer_of(call: cst.Call) -> set[str]:
    """The name of what a scheduler is built on."""
    given = nodes.keyword(call, "optimizer") or next(iter(call.args), None)
    return {nodes.path(given.value)} if given else set()


def _filled(tree: Tree, call: cst.Call) -> set[str]:
    """What a call is handed, but for a library or a framework's object through which other things are loaded."""
    if nodes.callee(call) == "load_state" and isinstance(call.func, cst.Attribute):
        return set()  # Accelerate's takes only a path
    is_handle = callees.is_library(tree, call) or nodes.callee(call) == "register_for_checkpointing"
    return nodes.handed(call) - ({nodes.path(call.func).rpartition(".")[0]} if is_handle else set())


def _check_unused(tree: Tree, restored: set[str], passed: Sequence[cst.CSTNode], anchor: cst.CSTNode) -> None:
    """Nothing that a load passes may read what it restores. The anchor itself is given whole objects."""
    given = {nodes.path(arg.value) for arg in getattr(anchor, "args", ())}
    for small in (each for statement in passed for each in nodes.executed(statement)):
        if isinstance(small, cst.BaseSmallStatement | cst.If | cst.For | cst.While):
            code = getattr(small, "test", None) or getattr(small, "iter", small)
            require(not nodes.overlap(nodes.reads(code) - (given if tree.holds(code, anchor) else set()), restored))


def _shards_more(statement: cst.CSTNode, wrap: cst.Call) -> bool:
    found = nodes.calls(statement)
    again = any(nodes.path(call.func) == nodes.path(wrap.func) for call in found)
    return again and nodes.callee(wrap) == "fully_shard"


def _parameter_lists(tree: Tree, moved: cst.CSTNode) -> list[cst.CSTNode]:
    """The statements above that collect the parameters which the moved one reads."""
    wanted, found = nodes.reads(moved), list[cst.CSTNode]()
    for statement in reversed(tree.earlier(moved)):
        made = nodes.changes(statement)
        collects = not purity.acting_calls(tree, statement) or bool(nodes.words(statement) & _PARAMETERS)
        if collects and any(nodes.within(read, name) for read in wanted for name in made):
            found.insert(0, statement)
            wanted |= nodes.reads(statement)
    lists: list[cst.CSTNode] = []
    for statement in found:  # plain settings, such as a learning rate, stay behind
        if nodes.words(statement) & _PARAMETERS or any(_uses(statement, nodes.changes(each)) for each in lists):
            lists.append(statement)
    return lists
