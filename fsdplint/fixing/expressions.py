"""Intents that change an expression, an argument or an entry."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from fsdplint.fixing import commas, hoistable, nodes, optional, parts, ranks, templates
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.hoistable import Lift
from fsdplint.fixing.nodes import expect, require
from fsdplint.fixing.scopes import Place
from fsdplint_rules.facts import At
from fsdplint_rules.intents import AddEntry, DropEntry, Part, Replace, SetKeyword


def replace(draft: Draft, intent: Replace) -> list[Lift]:
    tree, node = parts.resolve(draft, intent.target)
    place = Place(tree, node)
    wrapped = [part for part in intent.parts if nodes.path(node) and parts.resolve(draft, part, place)[1] is node]
    template = _or_none(draft, intent.template, intent.parts, wrapped, place)
    code = templates.fill(draft, template, intent.parts, place)
    if code == tree.source(node):
        return []
    if isinstance(node, cst.BaseExpression) and not isinstance(tree.parent(node), cst.Expr):
        new, lifted = _outside_guards(draft, place, code, intent.collective)
        draft.replace(tree, node, templates.in_place_of(place, new))
        return lifted
    require(not (intent.collective and ranks.guards_over(draft, tree, node, intent.collective)))
    if not code:
        draft.remove(tree, [tree.statement(node)])
    else:
        require("\n" not in intent.template or tree.statement(node))
        draft.replace(tree, node, code)
    return []


def set_keyword(draft: Draft, intent: SetKeyword) -> list[Lift]:
    tree, node = draft.find(intent.call)
    place = Place(tree, node)
    code, lifted = _outside_guards(
        draft, place, templates.fill(draft, intent.template, intent.parts, place), intent.collective
    )
    set_argument(draft, place, intent.name, code)
    return lifted


def set_argument(draft: Draft, place: Place, name: str, code: str) -> None:
    call = expect(place.node, cst.Call)
    if given := nodes.keyword(call, name):
        draft.replace(place.tree, given.value, code)
    else:
        require(not any(arg.star == "**" for arg in call.args))  # it may hold the keyword already
        commas.add_argument(draft, place.tree, call, f"{name}={code}")


def add_entry(draft: Draft, intent: AddEntry) -> None:
    tree, node = draft.find(intent.beside)
    entry = next((each for each in tree.ancestors(node) if _is_entry(each, tree.parent(each))), None)
    require(entry is not None and tree.statements(entry)[0] is tree.statements(node)[0])
    assert entry is not None
    require(intent.key not in map(_key, _entries(tree.parent(entry))))
    template = _or_none(draft, intent.template, intent.parts, intent.parts, Place(tree, node))
    value = templates.fill(draft, template, intent.parts, Place(tree, node))
    require(isinstance(entry, cst.DictElement) or intent.key.isidentifier())
    key = f"{tree.quote}{intent.key}{tree.quote}: " if isinstance(entry, cst.DictElement) else f"{intent.key}="
    commas.add_after(draft, tree, entry, key + value)


def drop_entries(draft: Draft, intents: Sequence[DropEntry]) -> None:
    """All at once, since which comma goes depends on which entries stay."""
    found = [(tree, tree.parent(node)) for tree, node in (draft.find(intent.value) for intent in intents)]
    for tree, entry in found:
        require(entry is not None and _is_entry(entry, tree.parent(entry)))
        assert entry is not None
        commas.drop(draft, tree, _entries(tree.parent(entry)), [each for _, each in found if each])


def _or_none(draft: Draft, template: str, given: Sequence[Part], objects: Sequence[Part], place: Place) -> str:
    """None stays None."""
    tests = [f"{{{given.index(part)}}} is not None" for part in objects if optional.needs_test(draft, part, place)]
    return f"{template} if {' and '.join(tests)} else None" if tests else template


def _outside_guards(draft: Draft, place: Place, code: str, event: At | None) -> tuple[str, list[Lift]]:
    found = ranks.guards_over(draft, place.tree, place.node, event) if event else []
    if not found:
        return code, []
    lift = hoistable.for_code(draft, place.tree, place.node, code, found)
    return lift.name, [lift]


def _is_entry(node: cst.CSTNode, parent: cst.CSTNode | None) -> bool:
    in_dict_call = isinstance(parent, cst.Call) and nodes.path(parent.func) == "dict"
    return isinstance(node, cst.DictElement) or (isinstance(node, cst.Arg) and bool(node.keyword) and in_dict_call)


def _entries(holder: cst.CSTNode | None) -> Sequence[cst.CSTNode]:
    return holder.elements if isinstance(holder, cst.Dict) else expect(holder, cst.Call).args


def _key(entry: cst.CSTNode) -> str | None:
    return (
        nodes.string(entry.key) if isinstance(entry, cst.DictElement) else nodes.path(getattr(entry, "keyword", None))
    )
