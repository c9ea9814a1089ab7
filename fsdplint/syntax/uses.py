"""The names that a stretch of code uses, from Python's own syntax tree. Every file of a project goes through here."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fsdplint.syntax import ir
from fsdplint.syntax.validity import MAX_CHAIN, TooDeep

# Common calls that would pass for `torch.load` or a trainer's `run`, and draw much code into the analysis.
_NAMESAKES = {"json": "load", "yaml": "load", "subprocess": "run", "asyncio": "run"}
_NO_SYNTAX = ("ctx", "op", "ops", "type_comment", "type_ignores", "is_async", "conversion", "simple", "str")
_LONG = 100  # LibCST nests what Python lists; shorter lists cannot add up to a depth that matters


@dataclass(slots=True)
class Facts:
    """What counts for the whole file, wherever in it it stands."""

    imports: list[tuple[str, str]] = field(default_factory=list)
    classes: list[ir.ClassOutline] = field(default_factory=list)
    aliases: list[tuple[str, str]] = field(default_factory=list)
    assigned_aliases: list[tuple[str, str]] = field(default_factory=list)
    is_script: bool = False


class _Scope:
    __slots__ = ("bound", "depth", "loads", "nodes", "parent", "shared")

    def __init__(self, nodes: list[Any], parent: _Scope | None, depth: int, bound: Iterable[str] = ()) -> None:
        self.nodes, self.parent, self.depth = nodes, parent, depth
        self.bound = set(bound)
        self.loads: set[str] = set()
        self.shared: set[str] = set()  # bound here, yet no plain local: by `import`, `global` or `nonlocal`


class Uses:
    """Raises `TooDeep`. Unless `enter_functions`, a `def` is passed over."""

    def __init__(self, nodes: Iterable[ast.AST], facts: Facts, *, enter_functions: bool = True) -> None:
        self.words: set[str] = set()
        self.calls: set[str] = set()
        self.assigned_attributes: set[str] = set()
        self._attributes: set[str] = set()
        self._chains: dict[str, list[str]] = {}  # the attributes in `root.a.b`, by root
        self._facts = facts
        self._enter_functions = enter_functions
        self._scopes = [_Scope(list(nodes), None, 0)]
        for scope in self._scopes:  # it grows
            self._walk(scope)
        for scope in reversed(self._scopes):
            self.words.update(scope.loads, scope.bound, scope.shared)
            if scope.parent:
                scope.parent.loads |= scope.loads - (scope.bound - scope.shared)
        self._free = self._scopes[0].loads
        self.words.update(self._attributes, self.assigned_attributes, *self._chains.values())
        self._scopes.clear()

    def names_and_attributes(self, imported: set[str]) -> tuple[frozenset[str], frozenset[str]]:
        """As in `ir.Definition`."""
        names, attributes = set(self._free), set(self._attributes)
        for root, chain in self._chains.items():
            (names if root in imported and root in self._free else attributes).update(chain)
        return frozenset(names), frozenset(attributes)

    def _walk(self, scope: _Scope) -> None:
        """Level by level, which gives the depth for nothing. The commonest nodes are handled in line."""
        level, loads, chains, calls, words = scope.nodes, scope.loads, self._chains, self.calls, self.words
        name, attribute, call, constant, load = ast.Name, ast.Attribute, ast.Call, ast.Constant, ast.Load
        while level:
            scope.depth += 1
            if scope.depth > MAX_CHAIN:
                raise TooDeep(next((node.lineno for node in level if hasattr(node, "lineno")), 1))
            below: list[Any] = []
            for node in level:
                kind: Any = type(node)
                if kind is name:
                    (loads if type(node.ctx) is load else scope.bound).add(node.id)
                elif kind is constant or node is None:
                    pass
                elif kind is attribute:
                    if type(node.ctx) is not load:
                        (self.assigned_attributes if type(node.ctx) is ast.Store else words).add(node.attr)
                        below.append(node.value)
                        continue
                    chain, root = [node.attr], node.value
                    while type(root) is attribute:
                        chain.append(root.attr)
                        root = root.value
                    if len(chain) > _LONG:
                        scope.depth += len(chain)
                    below.append(root)
                    if type(root) is not name:
                        self._attributes.update(chain)
                    elif root.id in chains:
                        chains[root.id] += chain
                    else:
                        chains[root.id] = chain
                elif kind is call:
                    callee = node.func
                    below.append(callee)
                    below += node.args
                    for keyword in node.keywords:
                        below.append(keyword.value)
                        if keyword.arg:
                            words.add(keyword.arg)
                    if type(callee) is name:
                        called = callee.id
                    elif type(callee) is attribute:
                        called = callee.attr
                        if type(callee.value) is name and _NAMESAKES.get(callee.value.id) == called:
                            continue
                    else:
                        continue
                    calls.add(called)
                    if called == "partial" and node.args and (deferred := last_name(node.args[0])):
                        calls.add(deferred)
                elif kind in _HANDLERS:
                    below += _HANDLERS[kind](self, node, scope)
                else:
                    for part in _parts(kind):
                        value = getattr(node, part)
                        if type(value) is list:
                            below += value
                        elif type(value) is str:  # the name in `except E as name`, a pattern or a type parameter
                            scope.bound.add(value)
                        else:
                            below.append(value)
            level = below

    def _function(self, node: ast.FunctionDef, scope: _Scope) -> list[Any]:
        if not self._enter_functions:
            return []
        scope.bound.add(node.name)
        head = [*node.decorator_list, node.returns, *getattr(node, "type_params", ())]
        return head + self._signature(node.args, node.body, scope)

    def _lambda(self, node: ast.Lambda, scope: _Scope) -> list[Any]:
        return self._signature(node.args, [node.body], scope)

    def _signature(self, args: ast.arguments, body: list[Any], scope: _Scope) -> list[Any]:
        every = [each for each in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if each]
        self._scopes.append(_Scope(body, scope, scope.depth, [each.arg for each in every]))
        return [*args.defaults, *args.kw_defaults, *[each.annotation for each in every]]

    def _comprehension(self, node: Any, scope: _Scope) -> list[Any]:
        first, *rest = node.generators
        inside = [node.key, node.value] if type(node) is ast.DictComp else [node.elt]
        self._scopes.append(_Scope([first.target, *first.ifs, *rest, *inside], scope, scope.depth + len(rest)))
        return [first.iter]

    def _class(self, node: ast.ClassDef, scope: _Scope) -> list[Any]:
        scope.bound.add(node.name)
        plain = (base.value if isinstance(base, ast.Subscript) else base for base in node.bases)
        bases = tuple(name for base in plain if (name := last_name(base)))
        self._facts.classes.append(ir.ClassOutline(node.name, bases, decorator_names(node)))
        self._facts.aliases += [(node.name, base) for base in bases]
        self.words.update(keyword.arg for keyword in node.keywords if keyword.arg)
        # What a class binds hides nothing from its methods, so its body is a scope without a parent that shares loads.
        body = _Scope(node.body, None, scope.depth)
        body.loads = scope.loads
        self._scopes.append(body)
        keywords = [keyword.value for keyword in node.keywords]
        return [*node.decorator_list, *node.bases, *keywords, *getattr(node, "type_params", ())]

    def _import(self, node: ast.Import | ast.ImportFrom, scope: _Scope) -> list[Any]:
        module = prefix = ""
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            prefix = module + "." if node.module else module
        for each in node.names:
            target = module if each.name == "*" else prefix + each.name
            bound = each.asname or each.name.partition(".")[0]
            self._facts.imports.append((bound, target))
            self.words.update(filter(None, target.split(".")))
            if bound != "*":
                scope.shared.add(bound)
            if each.asname:
                self._facts.aliases.append((bound, each.name.rpartition(".")[2]))
        return []

    def _outer(self, node: ast.Global | ast.Nonlocal, scope: _Scope) -> list[Any]:
        scope.shared.update(node.names)
        return []

    def _assign(self, node: ast.Assign, scope: _Scope) -> list[Any]:
        if pair := alias(node):
            self._facts.assigned_aliases.append(pair)
        return [*node.targets, node.value]

    def _compare(self, node: ast.Compare, scope: _Scope) -> list[Any]:
        sides = [node.left, *node.comparators]
        for side in sides:
            if type(side) is ast.Name and side.id == "__name__":
                parts = (part for other in sides for part in getattr(other, "elts", (other,)))
                self._facts.is_script |= any(getattr(part, "value", None) == "__main__" for part in parts)
        return sides

    def _boolean(self, node: ast.BoolOp, scope: _Scope) -> list[Any]:
        if len(node.values) > _LONG:
            scope.depth += len(node.values)
        return node.values

    def _class_pattern(self, node: ast.MatchClass, scope: _Scope) -> list[Any]:
        self.words.update(node.kwd_attrs)
        return [node.cls, *node.patterns, *node.kwd_patterns]


def last_name(node: ast.AST) -> str | None:
    return node.id if type(node) is ast.Name else node.attr if type(node) is ast.Attribute else None


def decorator_names(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> tuple[str, ...]:
    return tuple([name for decorator in node.decorator_list for name in reversed(list(_callee_names(decorator)))])


def alias(node: ast.Assign) -> tuple[str, str] | None:
    """(new, old) of `save = torch.save`, `self.save = torch.save` and `wrap = partial(FSDP, ...)`."""
    target, value = node.targets[0], node.value
    if type(value) is ast.Call and value.args and last_name(value.func) == "partial":
        value = value.args[0]
    old = last_name(value)
    if old is None or (type(target) is ast.Attribute and last_name(target.value) != "self"):
        return None
    while type(value) is ast.Attribute:
        value = value.value
    new = last_name(target)
    return (new, old) if new and type(value) is ast.Name else None


def _callee_names(node: ast.expr) -> Iterator[str]:
    """From the last to the first."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            yield node.attr
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        yield node.id


@cache
def _parts(kind: type[ast.AST]) -> tuple[str, ...]:
    return () if kind is ast.MatchSingleton else tuple(part for part in kind._fields if part not in _NO_SYNTAX)


_HANDLERS: dict[type, Any] = {
    ast.Assign: Uses._assign,
    ast.BoolOp: Uses._boolean,
    ast.ClassDef: Uses._class,
    ast.Compare: Uses._compare,
    ast.Lambda: Uses._lambda,
    ast.MatchClass: Uses._class_pattern,
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), Uses._function),
    **dict.fromkeys((ast.Global, ast.Nonlocal), Uses._outer),
    **dict.fromkeys((ast.Import, ast.ImportFrom), Uses._import),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), Uses._comprehension),
}
