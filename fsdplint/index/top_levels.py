"""A module's top level, cut by name, so that a walk evaluates only what it imports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fsdplint.syntax import ir


class TopLevel:
    """Worked out once for a module, and shared by all walks."""

    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self._names: dict[ir.Stmt, frozenset[str]] = {}
        self._functions = {each.function.name: each.function for each in module.body if isinstance(each, ir.Define)}
        self._slices: dict[str, ir.Block] = {}
        self._statements: dict[str, list[ir.Stmt]] = {}
        self._variables = {name for each in module.body if isinstance(each, ir.Assign) for name in self._touched(each)}
        self._variables |= {each.name for each in module.body if isinstance(each, ir.Class)}
        for statement in module.body:
            for name in self._touched(statement):
                self._statements.setdefault(name, []).append(statement)
        self.names = frozenset(self._statements)

    def slice(self, name: str) -> ir.Block:
        """The statements that bind or change a name, under the tests and loops that they are in. "*" is a name too."""
        if name not in self._slices:
            self._slices[name] = self._kept(self._statements.get(name, ()), name)
        return self._slices[name]

    def bound_with(self, name: str) -> set[str]:
        """The names that the same statements bind."""
        return {other for each in self._statements[name] if isinstance(each, ir.Assign) for other in self._names[each]}

    def _touched(self, statement: ir.Stmt) -> frozenset[str]:
        if statement not in self._names:
            self._names[statement] = frozenset(self._names_in(statement))
        return self._names[statement]

    def _names_in(self, statement: ir.Stmt) -> Iterator[str]:
        match statement:
            case ir.Import():
                yield from (name for name, _ in statement.names)
            case ir.Define():
                yield statement.function.name
            case ir.Class():
                yield statement.name
            case ir.Assign():
                yield from (name for target in statement.targets for name in _roots(target))
            case ir.Augment():
                yield from _roots(statement.target)
            case ir.Evaluate(value=ir.Call(callee=ir.Name(name=name))) if name in self._functions:
                yield from self._variables & self._functions[name].words
            case ir.Evaluate(value=ir.Call(callee=callee)):
                yield from self._variables.intersection(_roots(callee))
            case ir.With():
                yield from (name for _, target in statement.items if target for name in _roots(target))
        for block in _blocks(statement):
            for inner in block:
                yield from self._touched(inner)

    def _kept(self, block: Iterable[ir.Stmt], name: str) -> ir.Block:
        return tuple(self._cut(statement, name) for statement in block if name in self._touched(statement))

    def _cut(self, statement: ir.Stmt, name: str) -> ir.Stmt:
        match statement:
            case ir.Import():
                return replace(statement, names=tuple(pair for pair in statement.names if pair[0] == name))
            case ir.If():
                branches = tuple((test, self._kept(block, name)) for test, block in statement.branches)
                return ir.If(statement.node, branches, self._kept(statement.otherwise, name))
            case ir.Try():
                handlers = tuple(replace(each, body=self._kept(each.body, name)) for each in statement.handlers)
                parts = (statement.body, statement.otherwise, statement.final)
                body, otherwise, final = (self._kept(block, name) for block in parts)
                return ir.Try(statement.node, body, tuple(each for each in handlers if each.body), otherwise, final)
        return statement


def _blocks(statement: ir.Stmt) -> tuple[ir.Block, ...]:
    match statement:
        case ir.If():
            return (*(block for _, block in statement.branches), statement.otherwise)
        case ir.Try():
            return (statement.body, *(each.body for each in statement.handlers), statement.otherwise, statement.final)
        case ir.Loop() | ir.With():
            return (statement.body,)
    return ()


def _roots(target: ir.Expr) -> Iterator[str]:
    while isinstance(target, ir.Attribute | ir.Subscript | ir.Starred):
        target = target.value
    if isinstance(target, ir.Name):
        yield target.name
    elif isinstance(target, ir.Sequence):
        yield from (name for item in target.items for name in _roots(item))
