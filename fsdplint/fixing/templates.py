"""Fills an intent's template for one place in the source."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from fsdplint.fixing import imports, parts, scopes, text
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.nodes import Unfit, require
from fsdplint.fixing.scopes import Place
from fsdplint_rules.intents import Part

_HOLE = re.compile(r"\{\{new:(?P<new>\w+)\}\}|\{\{(?P<name>[\w.]+)\}\}|(?P<comma>, )?\{(?P<part>\d+)\}")
_OPENS = re.compile(r"(\A|[\n(\[{,:]|(?<![=!<>])=|\b(if|with|return))\s*\Z")
_CLOSES = re.compile(r"\s*(\Z|[\n)\]},:]|=(?!=))")
_TIGHT = (cst.Name, cst.Attribute, cst.Call, cst.Subscript, cst.BaseString, cst.BaseNumber, cst.BaseDict, cst.BaseList)


def fill(draft: Draft, template: str, given: Sequence[Part], place: Place) -> str:
    """Lines after the first are indented for the place."""
    tree = place.tree
    template = re.sub(
        r"\n((?:    )*)", lambda m: "\n" + tree.indent(place.node) + tree.unit * (len(m[1]) // 4), template
    )
    if "'" not in template and not re.search(r'\bf"', template):
        template = template.replace('"', tree.quote)

    for index, part in enumerate(given):
        if f"{{{index}}}" not in template:  # it only says what the source must look like
            parts.resolve(draft, part, place)

    def substitute(hole: re.Match[str]) -> str:
        if hole["new"]:
            return _variable(draft, place, hole["new"])
        if hole["name"]:
            return imports.spell(draft, place, hole["name"])
        code, node = parts.spelled(draft, given[int(hole["part"])], place)
        if node is None:
            return _after_comma(code) if hole["comma"] else code
        set_off = (hole["comma"] or _OPENS.search(template, 0, hole.start())) and _CLOSES.match(template, hole.end())
        return (hole["comma"] or "") + fitted(code, node, set_off=bool(set_off))

    return _HOLE.sub(substitute, template)


def fitted(code: str, node: cst.CSTNode, *, set_off: bool) -> str:
    """In brackets if need be. `set_off` says that no operator stands next to it."""
    if not isinstance(node, cst.BaseExpression) or node.lpar:
        return code
    needs_more = isinstance(node, cst.GeneratorExp | cst.NamedExpr | cst.Yield) or text.breaks_outside_brackets(code)
    return f"({code})" if needs_more or not (set_off or isinstance(node, _TIGHT)) else code


def expression(code: str) -> cst.BaseExpression:
    try:
        return cst.parse_expression(f"({code})" if text.breaks_outside_brackets(code) else code)
    except cst.ParserSyntaxError:
        raise Unfit from None


def in_place_of(place: Place, code: str) -> str:
    """An expression as it must be written where the place's node stands."""
    tree, node = place.tree, place.node
    # Before Python 3.12, a field of an f-string can hold neither its quotes nor a line break.
    strings = [each for each in tree.ancestors(node) if isinstance(each, cst.FormattedString)]
    require(not any(each.end in code or "\n" in code for each in strings))
    holders = (cst.Arg, cst.BaseElement, cst.BaseDictElement, cst.Index, cst.BaseSmallStatement, cst.If, cst.WithItem)
    return fitted(code, expression(code), set_off=isinstance(tree.parent(node), holders))


def _after_comma(arguments: str) -> str:
    if not arguments.strip():
        return ""
    return f",{arguments}" if arguments[0].isspace() else f", {arguments}"


def _variable(draft: Draft, place: Place, wish: str) -> str:
    """The same wish gives the same name throughout a function."""
    name = scopes.fresh_name(place.tree, place.node, (wish,), set())
    draft.names.add(name)
    return name
