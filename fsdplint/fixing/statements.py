"""Intents that add or change a statement where it stands."""

from __future__ import annotations

import libcst as cst

from fsdplint.fixing import guards, nodes, optional, purity, ranks, scopes, templates, text
from fsdplint.fixing.draft import Draft, Slot
from fsdplint.fixing.nodes import expect, only, require
from fsdplint.fixing.scopes import Place
from fsdplint_rules.intents import AssignBack, BuildOnce, Enclose, Insert, Reimport


def insert(draft: Draft, intent: Insert) -> None:
    tree, node = draft.find(intent.anchor)
    statement = tree.statement(node)
    if intent.collective:
        require(not ranks.guards_over(draft, tree, statement, intent.collective))
    if not intent.before and (intent.collective or isinstance(statement, cst.SimpleStatementLine)):
        require(not any(nodes.exits(statement)))
    place, template = Place(tree, statement, after=not intent.before), intent.template
    for index, part in enumerate(intent.parts):
        # A test for the entry that was made from the object says as much.
        if f"{{{index}}}." in template and not template.startswith("if ") and optional.needs_test(draft, part, place):
            template = f"if {{{index}}} is not None:\n{template}".replace("\n", "\n    ")
    code = templates.fill(draft, template, intent.parts, place)
    (draft.insert_before if intent.before else draft.insert_after)(tree, statement, f"{tree.indent(statement)}{code}\n")


def enclose(draft: Draft, intent: Enclose) -> None:
    tree, node = draft.find(intent.anchor)
    statement = expect(tree.statement(node), cst.SimpleStatementLine)
    if intent.collective:
        require(not ranks.guards_over(draft, tree, statement, intent.collective))
    if intent.template.startswith("if "):  # the statement may no longer run, so nothing may depend on it
        require(isinstance(statement.body[0], cst.Expr | cst.Del) and not any(nodes.exits(statement)))
    header = templates.fill(draft, intent.template, intent.parts, Place(tree, statement))
    (start, end), indent = tree.lines(statement, remarks=True), tree.indent(statement)
    code, computed = tree.text[start:end], ""
    if header.startswith("if ") and guards.mentions_rank(templates.expression(header[3:-1])):
        code, computed = _arguments_first(draft, Place(tree, statement), start, end)
    if computed:
        draft.put(tree, start, end, f"{computed}{indent}{header}\n{text.shifted(code, indent, indent + tree.unit)}")
    else:
        draft.put(tree, start, start, f"{indent}{header}\n", Slot.HEADER)
        draft.indent(tree, start, end, indent)


def _arguments_first(draft: Draft, place: Place, start: int, end: int) -> tuple[str, str]:
    """An argument may gather, so all ranks go on computing it. Gives the statement's lines, and those to put above."""
    tree, computed = place.tree, ""
    call = expect(expect(expect(place.node, cst.SimpleStatementLine).body[0], cst.Expr).value, cst.Call)
    require(purity.is_uniform(tree, call.func))
    code = ""
    for value in (arg.value for arg in call.args if not purity.is_uniform(tree, arg.value)):
        name = scopes.fresh_name(tree, value, ("saved",), draft.names)
        draft.names.add(name)
        moved = text.shifted(tree.indent(value) + tree.source(value), tree.indent(value), tree.indent(place.node))
        computed += f"{tree.indent(place.node)}{name} = {templates.fitted(moved.lstrip(), value, set_off=True)}\n"
        code, start = code + tree.text[start : tree.start(value)] + name, tree.end(value)
    return code + tree.text[start:end], computed


def assign_back(draft: Draft, intent: AssignBack) -> None:
    tree, node = draft.find(intent.call)
    call = expect(node, cst.Call)
    statement = expect(tree.parent(call), cst.Expr)
    names = [nodes.path(arg.value) for arg in call.args if not arg.keyword]
    require(names and all(names) and not any(arg.star for arg in call.args))
    require(not any(arg.keyword and nodes.path(arg.value) for arg in call.args))  # it may be returned too
    # Assigning to an outer variable would make it a local one, which is then read too early.
    require(all("." in name or scopes.owner(tree, call, name) is tree.scope(call) for name in names))
    draft.put(tree, tree.start(statement), tree.start(statement), f"{', '.join(names)} = ")


def build_once(draft: Draft, intent: BuildOnce) -> None:
    tree, node = draft.find(intent.site)
    method = expect(tree.scope(node), cst.FunctionDef)
    methods = tree.methods(expect(tree.scope(method), cst.ClassDef))
    constructor = only(each for each in methods if each.name.value == "__init__")
    assigned = filter(None, map(nodes.assignment, tree.body(constructor)))
    unset = [nodes.path(target) for target, value in assigned if nodes.is_none(value)]
    built = [name for name in unset if name.startswith("self.") and scopes.always_binds(method.body, name)]
    others = [each for each in methods if each not in (method, constructor)]
    built = [name for name in built if not any(name in nodes.writes(each.body) for each in others)]
    require(built and nodes.parameters(method)[:1] == ["self"])
    require(not any(getattr(way_out, "value", None) for way_out in nodes.exits(method.body)))
    first = tree.body(method)[0]
    indent = tree.indent(first)
    draft.insert_before(tree, first, f"{indent}if {built[0]} is not None:\n{indent}{tree.unit}return\n")


def reimport(draft: Draft, intent: Reimport) -> None:
    tree, node = draft.find(intent.statement)
    statement = tree.small(node)
    if isinstance(statement, cst.ImportFrom):
        require(not statement.relative)
        module, alias = statement.module, ""
    else:
        found = only(
            each for each in expect(statement, cst.Import).names if nodes.within(nodes.path(each.name), intent.old)
        )
        module, alias = found.name, "" if found.asname else f" as {expect(found.name, cst.Name).value}"
    require(module is not None and nodes.within(nodes.path(module), intent.old))
    assert module is not None
    draft.put(tree, *tree.bounds(module), intent.new + nodes.path(module)[len(intent.old) :] + alias)
