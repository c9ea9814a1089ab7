"""Functions that are held in the fields of an object which was built out of sight, such as a spec from a registry."""

from __future__ import annotations

import os
from collections.abc import Iterator

from fsdplint.index.seeds import CONTEXT, SETUP
from fsdplint.interpreter import calls, expressions, functions, imports, limits, statements
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Arguments, Class, Func, Native, Value
from fsdplint.syntax import ir
from fsdplint_rules import heuristics


def function_in(run: Run, owner: Class, name: str) -> Value | None:
    """One that the project puts into this field and that can bear on an event. It stands for any other."""
    func = next(
        (each for each in _given(run, owner.node.name, name) if functions.reach(run, each) & (SETUP | CONTEXT)), None
    )
    if func is None or not heuristics.FIELD_HOLDS_WHAT_IS_GIVEN():
        return None

    def call(arguments: Arguments) -> Value:
        with run.supposing(f"`{name}` is `{func.function.name}`"):
            return calls.call(run, func, arguments)

    return Native(call)


def _given(run: Run, cls: str, field: str) -> Iterator[Func]:
    """Each `function` of a `Class(field=function)`, the commonest first."""

    def distance(file: str) -> tuple[int, int]:
        return -len(os.path.commonpath([file, run.file])), file.count(os.sep)

    uses: dict[str, list[tuple[str, ir.Expr]]] = {}
    for file in sorted(run.index.ask("builders", cls, field).splitlines(), key=distance)[: limits.CANDIDATES]:
        top = run.index.top_level(file)
        for node in _calls(top.module.body if top else (), {cls, field}):
            value = dict(node.keywords).get(field)
            if statements.name_of(node.callee) == cls and isinstance(value, ir.Name | ir.Attribute):
                uses.setdefault(value.name, []).append((file, value))
    for (file, value), *_ in sorted(uses.values(), key=len, reverse=True):
        with run.apart(imports.scope_of(run, file)):
            found = run.narrow(expressions.evaluate(run, value))
        if isinstance(found, Func):
            yield found


def _calls(block: ir.Block, words: set[str]) -> Iterator[ir.Call]:
    """In the order of the text. Of functions, only those that hold these words are parsed."""
    pending: list[object] = [block]
    while pending:
        node = pending.pop()
        if isinstance(node, tuple):
            pending += reversed(node)
        elif isinstance(node, ir.Expr | ir.Stmt):
            if isinstance(node, ir.Call):
                yield node
            pending += [getattr(node, field) for field in reversed(node.__match_args__)]
        elif isinstance(node, ir.Function) and words <= node.words:
            pending.append(node.code().body)
