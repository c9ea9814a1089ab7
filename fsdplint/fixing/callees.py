"""What a call calls: a library's function, by the file's imports, or a function whose body is in the file."""

from __future__ import annotations

import builtins
import functools

import libcst as cst

from fsdplint.fixing import nodes, scopes
from fsdplint.fixing.tree import Tree
from fsdplint_rules.library import Library, load_library


@functools.cache
def library() -> Library:
    return load_library()


def qualified(tree: Tree, node: cst.CSTNode, at: cst.CSTNode | None = None) -> str:
    """The imported or built-in thing that a name stands for; empty for any other. New code is read as if it stood `at`.

    An object goes by what made it, so after `log = logging.getLogger()`, `log.info` is `logging.getLogger.info`.
    """
    return _qualified(tree, node, at or node, frozenset())


def imported(tree: Tree, node: cst.CSTNode, at: cst.CSTNode | None = None) -> bool:
    """Whether an import binds this name, or the first of a dotted one."""
    return any(isinstance(each, cst.ImportAlias) for each in _binders(tree, nodes.root(nodes.path(node)), at or node))


def is_module(tree: Tree, node: cst.CSTNode, at: cst.CSTNode | None = None) -> bool:
    binders = _binders(tree, node.value, at or node) if isinstance(node, cst.Name) else []
    return any(isinstance(each, cst.ImportAlias) and isinstance(tree.parent(each), cst.Import) for each in binders)


def is_library(tree: Tree, call: cst.Call) -> bool:
    """It is a function of torch, numpy or Python, and so can reach only the objects that it is handed."""
    name = qualified(tree, call.func)
    return nodes.root(name) in library().packages and (imported(tree, call.func) or isinstance(call.func, cst.Name))


def bodies(tree: Tree, call: cst.Call, at: cst.CSTNode | None = None) -> list[cst.FunctionDef]:
    """The functions of this file, one of which it calls. Empty if it may call another, or a decorator's wrapper."""
    name, at = nodes.callee(call), at or call
    found: list[cst.CSTNode | None] = []
    if isinstance(call.func, cst.Name):
        found = [each and tree.located.whole(each) for each in _binders(tree, name, at)]
    elif nodes.path(call.func) == f"self.{name}" and not scopes.field_writes(tree, name):
        owner = next((each for each in tree.ancestors(at) if isinstance(each, cst.ClassDef)), None)
        if owner and any(each.name.value == name for each in tree.methods(owner)):
            found = [*methods(tree, name)]
    functions = [each for each in found if isinstance(each, cst.FunctionDef) and not each.decorators]
    return functions if len(functions) == len(found) else []


def methods(tree: Tree, name: str) -> list[cst.FunctionDef]:
    """Those of any class in the file."""
    return [each for each in tree.functions_named(name) if isinstance(tree.scope(each), cst.ClassDef)]


def values(tree: Tree, node: cst.CSTNode, at: cst.CSTNode | None = None) -> list[cst.CSTNode]:
    """All that is assigned to a variable or an attribute of `self`. Empty if it can get a value in another way."""
    found = [_value(each) for each in _binders(tree, nodes.path(node), at or node)]
    return [arm for each in found if each for arm in _arms(each) if not nodes.is_none(arm)] if all(found) else []


def _arms(value: cst.CSTNode) -> list[cst.CSTNode]:
    return [*_arms(value.body), *_arms(value.orelse)] if isinstance(value, cst.IfExp) else [value]


def _qualified(tree: Tree, node: cst.CSTNode, at: cst.CSTNode, seen: frozenset[str]) -> str:
    if isinstance(node, cst.Call):
        return _qualified(tree, node.func, at, seen)
    if isinstance(node, cst.BaseString):
        return "builtins.str"
    if isinstance(node, cst.Attribute) and nodes.path(node.value) != "self":
        base = _qualified(tree, node.value, at, seen)
        return base and library().join(base, node.attr.value)
    if not (dotted := nodes.path(node)) or dotted in seen:
        return ""
    binders = _binders(tree, dotted, at)
    if not binders and dotted in tree.new_imports:
        return tree.new_imports[dotted]
    if not binders:
        return f"builtins.{dotted}" if hasattr(builtins, dotted) else dotted * (dotted in library().packages)
    meanings = set()
    for binder in binders:
        if isinstance(binder, cst.ImportAlias):
            meanings.add(library().canonical(_target(tree, binder)))
        elif not nodes.is_none(value := _value(binder)):  # None stands in for what only some ranks make
            meanings.add(_qualified(tree, value, value, seen | {dotted}) if value else "")
    return meanings.pop() if len(meanings) == 1 else ""


def _binders(tree: Tree, dotted: str, at: cst.CSTNode) -> list[cst.CSTNode | None]:
    """The imports, definitions and assignments that give it a value, with None for a caller."""
    if not dotted:
        return []
    home = scopes.owner(tree, at, nodes.root(dotted))
    targets = [each for each in scopes.assignments_to(tree, at, dotted) if nodes.path(each) == dotted]
    parents = (tree.parent(each) for each in (*targets, *scopes.outer_writes(tree, dotted)))
    found = [_past_names(tree, each) for each in parents if not isinstance(each, cst.Del)]
    is_parameter = isinstance(home, cst.FunctionDef | cst.Lambda) and dotted in nodes.parameters(home)
    return [*found, *[None] * is_parameter]


def _past_names(tree: Tree, node: cst.CSTNode | None) -> cst.CSTNode | None:
    while isinstance(node, cst.AsName | cst.AssignTarget | cst.Attribute):
        node = tree.parent(node)
    return node


def _value(binder: cst.CSTNode | None) -> cst.CSTNode | None:
    if isinstance(binder, cst.WithItem):
        return binder.item
    return binder.value if isinstance(binder, cst.Assign | cst.AnnAssign) else None


def _target(tree: Tree, alias: cst.ImportAlias) -> str:
    statement, dotted = tree.parent(alias), nodes.path(alias.name)
    if isinstance(statement, cst.ImportFrom):
        return f"{'_' * len(statement.relative)}{nodes.path(statement.module)}.{dotted}"
    return dotted if alias.asname else nodes.root(dotted)
