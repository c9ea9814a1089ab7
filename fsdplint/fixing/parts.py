"""Finds the expression that a `Part` describes, and spells it for the place where it is wanted."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from fsdplint.fixing import containers, endings, guards, nodes, options, purity, scopes
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.nodes import Unfit, expect, only, require
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Scope, Tree
from fsdplint_rules.intents import Part

_TEXTS = ("arguments", "rest", "keys")  # steps that give text, and so come last
_WRAPPERS = (cst.Arg, cst.Element, cst.DictElement, cst.Index, cst.SubscriptElement, cst.AssignTarget)


def resolve(draft: Draft, part: Part, place: Place | None = None) -> tuple[Tree, cst.CSTNode]:
    tree, node = draft.find(part.site)
    if isinstance(node, cst.Expr):
        node = node.value
    for step in part.steps:
        name, _, detail = step.partition(":")
        if name == "target":
            node = _target(tree, node, int(detail) if detail else None, place)
        elif name == "for":
            takers = containers.takers(tree, node, detail)
            unknown = (call for call in takers if not containers.only_stores(tree, call))
            draft.doubts += (f"`{nodes.callee(call)}` must only {detail} what it is given" for call in unknown)
        elif name in _CHECKS:
            require(_CHECKS[name](tree, node, detail))
        elif name in _MOVES:
            node = _MOVES[name](tree, node)
        elif name == "" or name.isdigit():
            node = argument(expect(node, cst.Call), int(name) if name else None, detail).value
        elif name not in _TEXTS:
            raise ValueError(f"unknown step {step!r}")
    return tree, node


def spelled(draft: Draft, part: Part, place: Place) -> tuple[str, cst.CSTNode | None]:
    """The text, and its syntax unless it is a list of arguments."""
    tree, node = resolve(draft, part, place)
    name, _, detail = part.steps[-1].partition(":") if part.steps else ("", "", "")
    if name == "keys":
        return "".join(f"[{_spelled_key(tree, key, place)}]" for key in _keys(tree, node, int(detail))), None
    if name == "key":
        return _spelled_key(tree, node, place), node
    if name in _TEXTS:
        return _arguments(tree, expect(node, cst.Call), _listed(node, name, detail), place), None
    try:
        scopes.check_meaning(tree, node, place)
    except Unfit:
        return _parameter_for(tree, node, place), node
    if tree.scope(node) is not place.scope and nodes.reads(node):
        # An object from outside the function goes with what one caller passes, and not with what another does.
        statement = nodes.executed(place.tree.statements(place.node)[0])
        require(all(containers.is_one_thing(place.tree, each) for each in statement if isinstance(each, cst.Name)))
    return tree.source(node), node


def covered(draft: Draft, part: Part, place: Place) -> list[cst.CSTNode]:
    """The expressions whose text a part brings into new code."""
    tree, node = resolve(draft, part, place)
    name, _, detail = part.steps[-1].partition(":") if part.steps else ("", "", "")
    if name == "keys":
        return _keys(tree, node, int(detail))
    return [arg.value for arg in _listed(node, name, detail)] if name in _TEXTS else [node]


def argument(call: cst.Call, position: int | None, name: str) -> cst.Arg:
    if found := nodes.keyword(call, name):
        return found
    require(position is not None and position < len(call.args))
    leading = call.args[: (position or 0) + 1]
    require(not any(arg.star or arg.keyword for arg in leading))
    return leading[-1]


def _listed(node: cst.CSTNode, step: str, first: str) -> list[cst.Arg]:
    call = expect(node, cst.Call)
    skipped = argument(call, 0, first) if step == "rest" else None
    return [arg for arg in call.args if arg is not skipped]


def _arguments(tree: Tree, call: cst.Call, wanted: list[cst.Arg], place: Place) -> str:
    for arg in wanted:
        scopes.check_meaning(tree, arg.value, place)
    if wanted and len(wanted) == len(call.args):
        return tree.text[tree.masked.index("(", tree.end(call.func)) + 1 : _closing(tree, call)]
    if wanted and wanted == list(call.args[1:]):
        return tree.text[tree.start(wanted[0]) : tree.end(wanted[-1].value)]
    return ", ".join(tree.text[tree.start(arg) : tree.end(arg.value)] for arg in wanted)


def _closing(tree: Tree, call: cst.Call) -> int:
    return tree.masked.index(")", tree.end(call.args[-1].value))


def _parameter_for(tree: Tree, node: cst.CSTNode, place: Place) -> str:
    """The parameter under which the function at the place gets this object."""
    function, dotted = expect(place.scope, cst.FunctionDef), nodes.path(node)
    require(tree is place.tree and dotted)
    found: set[str] = set()
    for call in _calls_of(tree, function, tree.scope(node)):
        scopes.check_meaning(tree, node, Place(tree, call))
        arg = only(arg for arg in call.args if nodes.path(arg.value) == dotted)
        position = list(call.args).index(arg) + isinstance(call.func, cst.Attribute)
        require(not any(each.star for each in call.args) and not function.decorators)
        named = [each.name.value for each in (*function.params.posonly_params, *function.params.params)]
        require(arg.keyword or position < len(named))
        found.add(arg.keyword.value if arg.keyword else named[position])
    name = only(found)
    require(name in nodes.parameters(function) and not scopes.bindings(function, name))
    return name


def _calls_of(tree: Tree, function: cst.FunctionDef, scope: Scope) -> list[cst.Call]:
    is_method = isinstance(tree.scope(function), cst.ClassDef)
    spelling = f"self.{function.name.value}" if is_method else function.name.value
    return [call for call in nodes.calls(scopes.inside(scope)) if nodes.path(call.func) == spelling]


def _target(tree: Tree, node: cst.CSTNode, index: int | None, place: Place | None) -> cst.CSTNode:
    small, parent = tree.small(node), tree.parent(node)
    if isinstance(parent, cst.Element) and tree.parent(parent) is getattr(small, "value", None):
        whole = expect(tree.parent(parent), cst.Tuple)
        require(index is None)
        node, index = whole, list(whole.elements).index(parent)
    require(node is getattr(small, "value", None))
    if isinstance(small, cst.Return):
        return _received(tree, small, index, place)
    assigned = nodes.assignment(small)
    require(assigned)
    assert assigned is not None
    target = _element(assigned[0], index)
    if place and isinstance(target, cst.Name) and (returned := _returned(tree, target, place)):
        return _target(tree, returned, None, place)
    return target


def _element(target: cst.CSTNode, index: int | None) -> cst.CSTNode:
    if index is None or (index == 0 and not isinstance(target, cst.Tuple | cst.List)):
        return target
    elements = getattr(target, "elements", ())
    require(index < len(elements) and all(isinstance(each, cst.Element) for each in elements))
    return expect(elements[index], cst.Element).value


def _returned(tree: Tree, name: cst.Name, place: Place) -> cst.CSTNode | None:
    """Where the function returns this variable, if the place lies in one of its callers."""
    function = tree.scope(name)
    if (
        tree is not place.tree
        or not isinstance(function, cst.FunctionDef)
        or not _calls_of(tree, function, place.scope)
    ):
        return None
    value = expect(only(nodes.exits(function.body)), cst.Return).value
    found = only(each for each in nodes.unpacked(value or function) if nodes.path(each) == name.value)
    scopes.check_meaning(tree, name, Place(tree, found))
    return found


def _received(tree: Tree, small: cst.Return, index: int | None, place: Place | None) -> cst.CSTNode:
    """The target at the call. Of several calls, that one counts whose other results are used at the place."""
    function = expect(tree.scope(small), cst.FunctionDef)
    require(place and place.tree is tree)
    assert place is not None
    made = [call for call in _calls_of(tree, function, place.scope) if tree.end(call) <= place.offset]
    if len(made) > 1:
        used = nodes.reads(tree.statements(place.node)[0])
        made = [call for call in made if nodes.overlap(nodes.writes(tree.small(call)), used)][-1:]
    return _target(tree, only(made), index, place)


def _receiver(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    node = expect(node.func, cst.Attribute) if isinstance(node, cst.Call) else node
    return node.value if isinstance(node, cst.Attribute) else expect(node, cst.Subscript).value


def _index(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    return expect(only(expect(node, cst.Subscript).slice).slice, cst.Index).value


def _key(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    """In a dict display, a `dict(...)` call or an assignment to a subscript."""
    parent = tree.parent(node)
    if isinstance(parent, cst.Arg) and parent.keyword:
        require(nodes.callee(expect(tree.parent(parent), cst.Call)) in ("dict", "update"))
        return parent.keyword
    if (assigned := nodes.assignment(parent)) and assigned[1] is node:
        return _index(tree, assigned[0])
    element = expect(parent, cst.DictElement)
    require(element.value is node)
    return element.key


def _keys(tree: Tree, node: cst.CSTNode, count: int) -> list[cst.CSTNode]:
    """Outermost first. The dicts must be written one inside the other."""
    if not count:
        return []
    key = _key(tree, node)
    return [*_keys(tree, _parent(tree, node), count - 1), key] if count > 1 else [key]


def _spelled_key(tree: Tree, key: cst.CSTNode, place: Place) -> str:
    if isinstance(tree.parent(key), cst.Arg):
        return f"{place.tree.quote}{tree.source(key)}{place.tree.quote}"
    require(purity.is_uniform(tree, key))
    scopes.check_meaning(tree, key, place)
    return tree.source(key)


def _parent(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    parent = next(each for each in tree.ancestors(node) if not isinstance(each, _WRAPPERS))
    require(isinstance(parent, cst.BaseExpression))
    return parent


def _has_only(tree: Tree, node: cst.CSTNode, names: str) -> bool:
    """Positional arguments count as the first of the names."""
    allowed = [name for name in names.split(",") if name]
    return (
        isinstance(node, cst.Call)
        and len(node.args) <= len(allowed)
        and all(not arg.star and (not arg.keyword or arg.keyword.value in allowed) for arg in node.args)
    )


def _always_runs(tree: Tree, node: cst.CSTNode, _: str) -> bool:
    tests = (test for test in guards.tests_over(tree, node) if "__name__" not in nodes.words(test.node))
    return not any(tests) and not any(isinstance(each, cst.Try) for each in tree.statements(node))


def _is_under_a_comparison(tree: Tree, node: cst.CSTNode, _: str) -> bool:
    code = [each for test in guards.tests_over(tree, node) for each in nodes.walk(test.node)]
    ordering = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)
    return any(isinstance(each, ordering) for each in code) and not any(isinstance(each, cst.Modulo) for each in code)


def _is_lasting_assignment(tree: Tree, node: cst.CSTNode, _: str) -> bool:
    """Repeating it would undo a change in place, such as a new entry."""
    changed = {dotted for _, dotted in nodes.mutations(scopes.inside(tree.scope(node)))}
    return nodes.assignment(node) is not None and not nodes.overlap(nodes.writes(node), changed)


def _is_unfiltered(tree: Tree, node: cst.CSTNode, _: str) -> bool:
    """Its function takes no entry out of any dict, and hands the result of this call only to a load."""
    code = list(tree.everything(tree.scope(node)))
    calls = [each for each in code if isinstance(each, cst.Call)]
    removes = any(nodes.callee(call) in ("pop", "popitem") for call in calls) or any(
        isinstance(each, cst.DictComp) or (isinstance(each, cst.Del) and nodes.mutations(each)) for each in code
    )
    names = nodes.writes(tree.small(node))
    others = (call for call in calls if call is not node and not containers.only_stores(tree, call))
    return not removes and not any(tree.holds(call, node) or names & nodes.handed(call) for call in others)


_MOVES: dict[str, Callable[[Tree, cst.CSTNode], cst.CSTNode]] = {
    "receiver": _receiver,
    "callee": lambda tree, node: expect(node, cst.Call).func,
    "index": _index,
    "key": _key,
    "parent": _parent,
    "value": scopes.last_value,
    "statement": Tree.small,
}
_CHECKS: dict[str, Callable[[Tree, cst.CSTNode, str], object]] = {
    "call": lambda tree, node, name: isinstance(node, cst.Call) and name in ("", nodes.callee(node)),
    "attribute": lambda tree, node, name: isinstance(node, cst.Attribute) and node.attr.value == name,
    "name": lambda tree, node, _: nodes.path(node),
    "del": lambda tree, node, _: isinstance(tree.parent(node), cst.Del),
    "alone": lambda tree, node, _: isinstance(tree.parent(node), cst.Expr),
    "passed": lambda tree, node, _: isinstance(tree.parent(node), cst.Arg),
    "entry": lambda tree, node, _: containers.is_entry(tree, node),
    "string": lambda tree, node, _: nodes.string(node) is not None,
    "sole": lambda tree, node, _: containers.is_one_thing(tree, node),
    "only": _has_only,
    "literal": lambda tree, node, _: nodes.is_literal(node),
    "subscript": lambda tree, node, _: isinstance(node, cst.Subscript),
    "pure": lambda tree, node, _: purity.is_uniform(tree, node),
    "always": _always_runs,
    "finished": lambda tree, node, _: endings.is_finished(tree, node),
    "compared": _is_under_a_comparison,
    "unopened": lambda tree, node, _: containers.is_unopened(tree, node),
    "unfiltered": _is_unfiltered,
    "assignment": _is_lasting_assignment,
    "plain options": lambda tree, node, _: options.are_plain(tree, node),
    "optional": lambda tree, node, _: True,
}
