"""Lowers LibCST's statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import libcst as cst

from fsdplint.syntax import ir
from fsdplint.syntax.expressions import OPERATORS, Expressions
from fsdplint.syntax.patterns import captures, pattern_test
from fsdplint.syntax.pieces import ORDINAL_BITS, Keys


class Statements(Expressions):
    """The walk of one function, with those nested in it."""

    def __init__(self, base: int) -> None:
        super().__init__(base)
        self.owner: str | None = None
        self.bound: list[str] = []

    def define(self, node: cst.FunctionDef) -> ir.Define:
        number, words, calls = self.number(node), len(self.words), len(self.calls)
        outer = self.yields, self.bound
        self.yields, self.bound = False, []
        name = self.word(node.name)
        head = (
            self.number(node.name),
            self.parameters(node.params),
            self._decorators(node),
            self.annotation(node.returns),
        )
        code = ir.Code(*head, self.block(node.body.body), self.yields)
        self.yields, self.bound = outer
        self.bound.append(name)
        function = ir.Function(name, frozenset(self.words[words:]), frozenset(self.calls[calls:]), lambda: code)
        return ir.Define(number, function)

    def block(self, nodes: Iterable[cst.CSTNode]) -> ir.Block:
        lowered: list[ir.Stmt] = []
        for line in nodes:
            for node in line.body if type(line) is cst.SimpleStatementLine else (line,):
                if type(node) is cst.Match:
                    lowered += self._match(node)
                elif (lowering := _LOWERINGS.get(type(node).__name__)) and (statement := lowering(self, node)):
                    lowered.append(statement)
        return tuple(lowered)

    def _clause(self, node: cst.Else | cst.Finally | None) -> ir.Block:
        return () if node is None else self.block(node.body.body)

    def _decorators(self, node: cst.FunctionDef | cst.ClassDef) -> tuple[ir.Expr, ...]:
        return tuple(self.expr(each.decorator) for each in node.decorators)

    def _target(self, node: cst.CSTNode) -> ir.Expr:
        target = self.expr(node)
        self._bind(target)
        return target

    def _bind(self, target: ir.Expr) -> None:
        if isinstance(target, ir.Name):
            self.bound.append(target.name)
        elif isinstance(target, ir.Starred):
            self._bind(target.value)
        elif isinstance(target, ir.Sequence):
            for item in target.items:
                self._bind(item)

    def _function(self, node: cst.FunctionDef) -> ir.Stmt:
        return self.define(node)

    def _class(self, node: cst.ClassDef) -> ir.Stmt:
        number, name, decorators = self.number(node), self.word(node.name), self._decorators(node)
        bases, _ = self.arguments([*node.bases, *node.keywords])
        outer = self.owner, self.bound
        self.owner, self.bound = name, []
        body = self.block(node.body.body)
        self.owner, self.bound = outer
        self.bound.append(name)
        return ir.Class(number, name, bases, decorators, body)

    def _evaluate(self, node: cst.Expr) -> ir.Stmt | None:
        if isinstance(node.value, cst.SimpleString):
            return None
        return ir.Evaluate(self.number(node), self.expr(node.value))

    def _assign(self, node: cst.Assign) -> ir.Stmt:
        number = self.number(node)
        return ir.Assign(number, tuple(self._target(each.target) for each in node.targets), self.expr(node.value), None)

    def _annotated(self, node: cst.AnnAssign) -> ir.Stmt:
        number = self.number(node)
        return ir.Assign(
            number, (self._target(node.target),), self.optional(node.value), self.annotation(node.annotation)
        )

    def _augment(self, node: cst.AugAssign) -> ir.Stmt:
        operator = OPERATORS[type(node.operator).__name__.removesuffix("Assign")]
        return ir.Augment(self.number(node), self._target(node.target), operator, self.expr(node.value))

    def _delete(self, node: cst.Del) -> ir.Stmt:
        number, target = self.number(node), self.expr(node.target)
        return ir.Delete(number, target.items if isinstance(target, ir.Sequence) else (target,))

    def _return(self, node: cst.Return) -> ir.Stmt:
        return ir.Return(self.number(node), self.optional(node.value))

    def _raise(self, node: cst.Raise) -> ir.Stmt:
        return ir.Raise(self.number(node))

    def _assert(self, node: cst.Assert) -> ir.Stmt:
        return ir.Assert(self.number(node), self.expr(node.test))

    def _jump(self, node: cst.Break | cst.Continue) -> ir.Stmt:
        return ir.Jump(self.number(node), type(node).__name__.lower())

    def _outer(self, node: cst.Global | cst.Nonlocal) -> ir.Stmt:
        names = tuple(self.word(item.name) for item in node.names)
        return ir.Outer(self.number(node), names, type(node).__name__.lower())

    def _if(self, node: cst.If) -> ir.Stmt:
        number, branches = self.number(node), []
        rest: cst.If | cst.Else | None = node
        while isinstance(rest, cst.If):
            branches.append((self.expr(rest.test), self.block(rest.body.body)))
            rest = rest.orelse
        return ir.If(number, tuple(branches), self._clause(rest))

    def _match(self, node: cst.Match) -> list[ir.Stmt]:
        number, subject = self.number(node), self.expr(node.subject)
        before: list[ir.Stmt] = []
        if not isinstance(subject, ir.Name | ir.Attribute):  # it is evaluated once, however many cases test it
            value, subject = subject, ir.Name(self.number(node.subject), f"<match {number - self.base}>")
            before.append(ir.Assign(self.number(node.subject), (subject,), value, None))
        branches: list[tuple[ir.Expr, ir.Block]] = []
        for case in node.cases:
            assignments = captures(self, case.pattern, subject)
            for assignment in assignments:
                self._bind(assignment.targets[0])
            tests = [test for test in (pattern_test(self, case.pattern, subject), self.optional(case.guard)) if test]
            if case.guard is not None:  # the guard reads what the pattern captures
                before += assignments
            body = (*assignments, *self.block(case.body.body))
            if not tests:
                return [*before, ir.If(number, tuple(branches), body)] if branches else [*before, *body]
            test = tests[0] if len(tests) == 1 else ir.Boolean(self.number(case.pattern), "and", tuple(tests))
            branches.append((test, body))
        return [*before, ir.If(number, tuple(branches), ())]

    def _loop(self, node: cst.For | cst.While) -> ir.Stmt:
        number = self.number(node)
        target = self._target(node.target) if isinstance(node, cst.For) else None
        source = self.expr(node.iter if isinstance(node, cst.For) else node.test)
        bound, nodes = len(self.bound), len(self.nodes)
        body = self.block(node.body.body)
        walruses = [each.target for each in self.nodes[nodes:] if type(each) is cst.NamedExpr]
        names = self.bound[bound:] + [name.value for name in walruses if isinstance(name, cst.Name)]
        return ir.Loop(number, target, source, body, self._clause(node.orelse), tuple(dict.fromkeys(names)))

    def _with(self, node: cst.With) -> ir.Stmt:
        number = self.number(node)
        items = tuple((self.expr(i.item), self._target(i.asname.name) if i.asname else None) for i in node.items)
        return ir.With(number, items, self.block(node.body.body))

    def _try(self, node: cst.Try | cst.TryStar) -> ir.Stmt:
        number, body, handlers = self.number(node), self.block(node.body.body), []
        for handler in node.handlers:
            name = self._alias(handler.name)
            self.bound += [name] if name else []
            handlers.append(ir.Handler(self.optional(handler.type), name, self.block(handler.body.body)))
        return ir.Try(number, body, tuple(handlers), self._clause(node.orelse), self._clause(node.finalbody))

    def _import(self, node: cst.Import) -> ir.Stmt:
        names = []
        for each in node.names:
            dotted, alias = self._dotted(each.name), self._alias(each.asname)
            package = dotted.partition(".")[0]
            names.append((alias, dotted) if alias else (package, package))
        self.bound += [name for name, _ in names]
        return ir.Import(self.number(node), tuple(names))

    def _import_from(self, node: cst.ImportFrom) -> ir.Stmt:
        module = "." * len(node.relative) + (self._dotted(node.module) if node.module else "")
        if isinstance(node.names, cst.ImportStar):
            return ir.Import(self.number(node), (("*", module),))
        prefix = module + "." if node.module else module
        names = []
        for each in node.names:
            name = self._dotted(each.name)
            names.append((self._alias(each.asname) or name, prefix + name))
        self.bound += [name for name, _ in names]
        return ir.Import(self.number(node), tuple(names))

    def _alias(self, node: cst.AsName | None) -> str | None:
        return self._dotted(node.name) if node else None

    def _dotted(self, node: Any) -> str:
        return self.word(node) if type(node) is cst.Name else f"{self._dotted(node.value)}.{self.word(node.attr)}"


class Skeleton(Statements):
    """The walk of a module, which leaves its functions to `function_for(key, owner, node)`."""

    def __init__(self, function_for: Callable[[int, str | None, cst.FunctionDef], ir.Function]) -> None:
        super().__init__(0)
        self._function_for = function_for
        self._keys = Keys()

    def define(self, node: cst.FunctionDef) -> ir.Define:
        key = self._keys.next(self.owner, node.name.value)
        self.bound.append(node.name.value)
        return ir.Define(key << ORDINAL_BITS, self._function_for(key, self.owner, node))


_LOWERINGS: dict[str, Callable[[Statements, Any], ir.Stmt | None]] = {
    "FunctionDef": Statements._function,
    "ClassDef": Statements._class,
    "Expr": Statements._evaluate,
    "Assign": Statements._assign,
    "AnnAssign": Statements._annotated,
    "AugAssign": Statements._augment,
    "Del": Statements._delete,
    "Return": Statements._return,
    "Raise": Statements._raise,
    "Assert": Statements._assert,
    "If": Statements._if,
    "With": Statements._with,
    **dict.fromkeys(("Break", "Continue"), Statements._jump),
    **dict.fromkeys(("Global", "Nonlocal"), Statements._outer),
    **dict.fromkeys(("For", "While"), Statements._loop),
    **dict.fromkeys(("Try", "TryStar"), Statements._try),
    **dict.fromkeys(("Import", "LazyImport"), Statements._import),
    **dict.fromkeys(("ImportFrom", "LazyImportFrom"), Statements._import_from),
}
