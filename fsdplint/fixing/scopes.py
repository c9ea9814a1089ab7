"""Which names are bound where, and whether they still mean the same."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from fsdplint.fixing import nodes
from fsdplint.fixing.nodes import Unfit, require
from fsdplint.fixing.tree import Scope, Tree

# After `x = prepare(x)`, the name stands for the same model, optimizer or scheduler.
_REWRAPS = re.compile(r".+\.(prepare(_model|_optimizer|_scheduler)?|setup(_module|_optimizers)?|compile|to|cuda)")


@dataclass(frozen=True)
class Place:
    """Where new code runs: in place of a node, or just before or after a statement."""

    tree: Tree
    node: cst.CSTNode
    after: bool = False

    @property
    def offset(self) -> int:
        return self.tree.bounds(self.node)[self.after]

    @property
    def scope(self) -> Scope:
        return self.tree.scope(self.node)

    def passed(self) -> list[cst.CSTNode]:
        """The statements of this scope that have always run by now, in order."""
        holders = reversed(self.tree.statements(self.node))
        return [each for holder in holders for each in self.tree.earlier(holder)] + [self.node] * self.after


def inside(scope: Scope) -> cst.CSTNode:
    return scope if isinstance(scope, cst.Module) else scope.body


@nodes.remembered
def bindings(scope: Scope, dotted: str) -> Sequence[cst.CSTNode]:
    """The targets in a scope that give the path, or an object that holds it, a new value."""
    return [each for each in nodes.targets(inside(scope)) if nodes.within(dotted, nodes.path(each))]


def owner(tree: Tree, node: cst.CSTNode, name: str) -> Scope:
    """The scope whose variable the name is at this node."""
    for scope in tree.ancestors(node):
        if isinstance(scope, cst.FunctionDef | cst.Lambda) and _is_local(scope, name):
            return scope
    return tree.located.module


def assignments_to(tree: Tree, node: cst.CSTNode, dotted: str) -> list[cst.CSTNode]:
    """Where a path is assigned or changed: in its variable's scope, and for `self` in all methods of the class."""
    home = owner(tree, node, nodes.root(dotted))
    homes: list[Scope] = [home]
    is_self = isinstance(home, cst.FunctionDef) and nodes.parameters(home)[:1] == [nodes.root(dotted)]
    if is_self and isinstance(outer := tree.scope(home), cst.ClassDef):
        homes = list(tree.methods(outer))
    changed = (place for each in homes for place, name in nodes.mutations(inside(each)) if name == dotted)
    return [*(target for each in homes for target in bindings(each, dotted)), *changed]


def in_force(place: Place, dotted: str, targets: list[cst.CSTNode]) -> list[cst.CSTNode]:
    """Leaves out what a later assignment replaces, and what comes only after the place."""
    tree = place.tree
    last = next((each for each in reversed(place.passed()) if always_binds(each, dotted)), None)
    first = tree.start(last) if last else 0
    loops = [each for each in tree.statements(place.node) if isinstance(each, nodes.LOOPS)]
    end = tree.end(loops[-1] if loops else place.node)
    local = "." not in dotted
    return [
        each for each in targets if not local or tree.scope(each) is not place.scope or first <= tree.start(each) < end
    ]


def outer_writes(tree: Tree, name: str) -> list[cst.CSTNode]:
    """Where functions assign a variable of this name that is not their own."""
    if not any(re.search(rf"\b{re.escape(name)}\b", line) for line in tree.outer_declarations):
        return []
    inside_parts = (each for part in tree.parts_with(name) for each in nodes.walk(part))
    functions = (each for each in inside_parts if isinstance(each, cst.FunctionDef) and not _is_local(each, name))
    return [target for function in functions for target in bindings(function, name)]


def field_writes(tree: Tree, name: str) -> list[cst.CSTNode]:
    """Where the file assigns an attribute or an entry of this name, of any object."""
    return [target for part in tree.parts_with(name) for target, field in _fields_in(part) if field == name]


@nodes.remembered
def _fields_in(part: cst.CSTNode) -> Sequence[tuple[cst.CSTNode, str]]:
    statements = (each for each in nodes.walk(part) if isinstance(each, cst.Assign | cst.AugAssign | cst.AnnAssign))
    return [(each, field[1]) for small in statements for each in nodes.targets(small) if (field := nodes.field(each))]


def is_bound(place: Place, name: str) -> bool:
    """False if some way to this place leaves a variable of its scope without a value."""
    tree, scope = place.tree, place.scope
    if owner(tree, place.node, name) is not scope or not (found := bindings(scope, name)):
        return True
    if any(is_deleted(tree, each) and tree.start(each) < place.offset for each in found):
        return False
    if isinstance(scope, cst.FunctionDef | cst.Lambda) and name in nodes.parameters(scope):
        return True
    headers = (_header_binds(parent, name) for child, parent in tree.ascent(place.node) if _is_body(child, parent))
    return any(headers) or any(always_binds(statement, name) for statement in place.passed())


def is_deleted(tree: Tree, target: cst.CSTNode) -> bool:
    holders = (each for each in tree.ancestors(target) if not isinstance(each, cst.Element | cst.Tuple | cst.List))
    return isinstance(next(holders), cst.Del)


def always_binds(node: cst.CSTNode | None, dotted: str) -> bool:
    """Whether the path has been assigned when control comes out at the end of this."""
    if isinstance(node, cst.IndentedBlock | cst.SimpleStatementSuite | cst.SimpleStatementLine):
        return any(always_binds(each, dotted) for each in node.body)
    if isinstance(node, cst.If):
        return always_binds(node.body, dotted) and always_binds(node.orelse, dotted)
    if isinstance(node, cst.With | cst.Else):
        return _header_binds(node, dotted) or always_binds(node.body, dotted)
    if isinstance(node, cst.Try):
        return always_binds(node.body, dotted) and all(always_binds(each.body, dotted) for each in node.handlers)
    if isinstance(node, cst.Return | cst.Raise | cst.Break | cst.Continue):
        return True
    return isinstance(node, cst.BaseSmallStatement | cst.FunctionDef | cst.ClassDef) and dotted in nodes.writes(node)


def last_value(tree: Tree, name: cst.CSTNode) -> cst.BaseExpression:
    """What every way to this name assigned to it last."""
    dotted, place = nodes.path(name), Place(tree, name)
    for statement in reversed(place.passed()):
        found = nodes.assignment(statement)
        if dotted and found and nodes.path(found[0]) == dotted:
            require(not any(_rebindings(found[0], place, dotted)))
            return found[1]
    raise Unfit


def check_meaning(tree: Tree, part: cst.CSTNode, place: Place) -> None:
    """Raises `Unfit` unless the text of `part`, put at the place, stands for the same objects."""
    if tree is place.tree and not place.after and not isinstance(place.node, cst.BaseCompoundStatement):
        if part in nodes.targets(place.node):
            require(_has_earlier_value(place, part))
            require(not nodes.overlap({nodes.path(part)}, nodes.reads(place.node)))
        elif tree.holds(place.node, part):
            return
    for dotted in nodes.reads(part):
        name = nodes.root(dotted)
        require(tree is place.tree)
        require(owner(tree, part, name) is owner(tree, place.node, name) or _same_self(tree, part, place.node, name))
        require(is_bound(place, name))
        require(all(_rewraps(tree, each) for each in _rebindings(part, place, dotted)))


def fresh_name(tree: Tree, node: cst.CSTNode, wishes: tuple[str, ...], taken: set[str]) -> str:
    used = {name for name, _ in mentions(tree, tree.scope(node), wishes[0])} | taken
    numbered = (f"{wishes[0]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(wishes, numbered) if name not in used)


def mentions(tree: Tree, scope: Scope, like: str = "") -> Iterator[tuple[str, cst.Name]]:
    """Each use of a variable whose name holds `like`, in the scope and in the functions inside it."""
    for node in tree.everything(scope):
        if isinstance(node, cst.Name) and like in node.value:
            parent = tree.parent(node)
            if node is not getattr(parent, "attr", None) and node is not getattr(parent, "keyword", None):
                yield node.value, node


def _has_earlier_value(place: Place, target: cst.CSTNode) -> bool:
    """Whether what is assigned here holds an object already, and not a placeholder."""
    tree, others = place.tree, assignments_to(place.tree, target, nodes.path(target))
    found = [nodes.assignment(tree.statements(each)[0]) for each in others if each is not target]
    is_parameter = isinstance(place.scope, cst.FunctionDef) and nodes.path(target) in nodes.parameters(place.scope)
    return (is_parameter or bool(found)) and all(each is None or _may_be_live(each[1]) for each in found)


def _may_be_live(value: cst.CSTNode) -> bool:
    if isinstance(value, cst.Call):
        return nodes.callee(value) not in ("load", "dict", "get")
    return bool(nodes.path(value))


def _is_local(function: cst.FunctionDef | cst.Lambda, name: str) -> bool:
    return name in _locals(function)


@nodes.remembered
def _locals(function: cst.FunctionDef | cst.Lambda) -> frozenset[str]:
    declared = (each for each in nodes.executed(function.body) if isinstance(each, cst.Global | cst.Nonlocal))
    outer = {item.name.value for each in declared for item in each.names}
    return frozenset({*nodes.parameters(function), *nodes.writes(function.body)} - outer)


def _is_body(child: cst.CSTNode, parent: cst.CSTNode) -> bool:
    return child is getattr(parent, "body", None)


def _header_binds(node: cst.CSTNode, name: str) -> bool:
    if isinstance(node, cst.For):
        return name in map(nodes.path, nodes.unpacked(node.target))
    return isinstance(node, cst.With) and any(name in nodes.writes(item) for item in node.items)


def _same_self(tree: Tree, first: cst.CSTNode, second: cst.CSTNode, name: str) -> bool:
    methods = [owner(tree, node, name) for node in (first, second)]
    if not all(isinstance(each, cst.FunctionDef) and nodes.parameters(each)[:1] == [name] for each in methods):
        return False
    static = any("staticmethod" in nodes.words(d) for each in methods for d in getattr(each, "decorators", ()))
    classes = [tree.scope(each) for each in methods]
    return isinstance(classes[0], cst.ClassDef) and classes[0] is classes[1] and not static


def _rebindings(part: cst.CSTNode, place: Place, dotted: str) -> Iterator[cst.CSTNode]:
    """The targets that may be assigned between the part and the place."""
    tree, home = place.tree, place.tree.scope(part)
    here, there = tree.start(part), place.offset
    loops = [
        each for each in tree.statements(place.node) if isinstance(each, nodes.LOOPS) and not tree.holds(each, part)
    ]
    for scope in {home, place.scope}:
        for target in bindings(scope, dotted):
            holder = tree.statements(target)[0]
            done = tree.end(holder if isinstance(holder, cst.SimpleStatementLine) else target)
            if home is place.scope:
                between = min(here, there) < done <= max(here, there)
            else:
                between = done > here if scope is home else done <= there
            if target is not part and (between or any(tree.holds(loop, target) for loop in loops)):
                yield target


def _rewraps(tree: Tree, target: cst.CSTNode) -> bool:
    found = nodes.assignment(tree.statements(target)[0])
    call = found[1] if found else None
    return (
        isinstance(call, cst.Call)
        and bool(_REWRAPS.fullmatch(nodes.path(call.func)))
        and not tree.functions_named(nodes.callee(call))
        and nodes.path(target) in nodes.handed(call)
    )
