"""Whether a name can be None where new code uses its object."""

from __future__ import annotations

import libcst as cst

from fsdplint.fixing import callers, guards, nodes, parts, scopes
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.scopes import Place
from fsdplint_rules.intents import Part


def needs_test(draft: Draft, part: Part, place: Place) -> bool:
    tree, node = parts.resolve(draft, part, place)
    code, _ = parts.spelled(draft, part, place)
    if not nodes.path(node) or _is_known_to_exist(place, code):
        return False
    return "optional" in part.steps or _can_be_none(Place(tree, node), nodes.path(node)) or _can_be_none(place, code)


def _is_known_to_exist(place: Place, dotted: str) -> bool:
    """A test over the place asks for it, or the code on the way there takes its attributes."""
    for test in guards.tests_over(place.tree, place.node):
        held = guards.conjuncts(place.tree, test.node, test.outcome, ()) if test.outcome is not None else []
        if any(each in (dotted, f"{dotted} is not None") for code in held for each in code.split(" and ")):
            return True
    for statement in reversed([*place.passed(), *place.tree.statements(place.node)[:1]]):
        if dotted in nodes.writes(statement) and statement in place.passed():
            return False
        sure = nodes.walk(statement, lambda each: not isinstance(each, _CHOICES))
        if any(isinstance(each, cst.Attribute) and nodes.path(each.value) == dotted for each in sure):
            return True
    return False


_CHOICES = (cst.BaseCompoundStatement, cst.IfExp, cst.BooleanOperation, cst.Lambda, cst.BaseComp)


def _can_be_none(place: Place, dotted: str) -> bool:
    tree, function = place.tree, place.scope
    targets = scopes.in_force(place, dotted, scopes.assignments_to(tree, place.node, dotted))
    assigned = (nodes.assignment(tree.statements(each)[0]) for each in targets if nodes.path(each) == dotted)
    if any(each and _may_give_none(each[1]) for each in assigned):
        return True
    if "." in dotted and _defaults_to_none(place, dotted.rpartition(".")[2]):
        return True
    if not isinstance(function, cst.FunctionDef) or any(scopes.always_binds(each, dotted) for each in place.passed()):
        return False
    for parameter in (each for each in nodes.children(function.params) if isinstance(each, cst.Param)):
        if parameter.name.value == dotted:
            declared = nodes.words(parameter.annotation) if parameter.annotation else set()
            calls = callers.calls_named(tree, function.name.value)
            given = (value for call in calls for value in callers.argument((tree, call), function, dotted) or ())
            return (
                nodes.is_none(parameter.default)
                or bool(declared & {"None", "Optional"})
                or any(map(_may_give_none, given))
            )
    return False


def _defaults_to_none(place: Place, attribute: str) -> bool:
    """In the body of a class of this file, as a dataclass's field does."""
    bodies = (each.body.body for each in place.tree.everything() if isinstance(each, cst.ClassDef))
    assigned = filter(None, (nodes.assignment(line) for body in bodies for line in body))
    return any(nodes.path(target) == attribute and "None" in nodes.words(value) for target, value in assigned)


def _may_give_none(value: cst.CSTNode) -> bool:
    if isinstance(value, cst.IfExp):
        return _may_give_none(value.body) or _may_give_none(value.orelse)
    return nodes.is_none(value)
