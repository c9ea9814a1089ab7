"""Walks `with` and `try` statements."""

from __future__ import annotations

from collections.abc import Callable

from fsdplint.interpreter import attributes, expressions, imports, statements
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import MISSING, NONE, Context, Value, positional
from fsdplint.syntax import ir
from fsdplint_rules.conditions import NEVER

_FILE_ERRORS = {"OSError", "IOError", "FileNotFoundError", "FileExistsError", "Exception", "BaseException"}
_ANY_ERROR = {"RuntimeError", "Exception", "BaseException"}
_KEY_ERRORS = {"KeyError", "LookupError", "Exception", "BaseException"}


def with_(run: Run, node: ir.With, position: int = 0) -> None:
    if position == len(node.items):
        return statements.block(run, node.body)
    expression, target = node.items[position]
    frames, ends = list(run.frames), []

    def inside(value: Value) -> None:
        saved = run.pc, run.frames
        run.frames = list(frames)
        if target is not None:
            statements.assign(run, target, value)
        with_(run, node, position + 1)
        ends.append((saved[0], run.pc, run.guards))
        run.pc, run.frames = saved

    before, guards = run.pc, run.guards
    manager = _manager(run, expressions.evaluate(run, expression), expression)
    manager.around(inside)
    run.pc, run.guards = before, guards
    if not ends:
        inside(run.unknown())
    for start, end, held in ends:
        if end is not start:
            run.pc, run.guards = run.pc & (~start | end), held
    return None


def once_on_each_rank(run: Run, inside: Callable[[Value], None]) -> Callable[[Value], None]:
    """A generator that yields on rank 0 first and on the others later runs one body, which the ranks take in turns."""
    start, guards, done = run.pc, run.guards, [NEVER]

    def at_yield(value: Value) -> None:
        everyone = start & run.pc.on_some_rank
        if everyone is run.pc:
            inside(value)
        elif (left := everyone & ~done[0]) is not NEVER:
            done[0] |= everyone
            with run.under(left):
                run.guards, run.tolerant = guards, run.tolerant + 1
                inside(value)
                run.tolerant -= 1

    return at_yield


def is_entering(run: Run) -> bool:
    func = run.frame.func
    return func is not None and (func.manager or func.function.name == "__enter__")


def _manager(run: Run, value: Value, node: ir.Expr) -> Context:
    options = [(when, option) for when, option in run.split(value) if option is not MISSING]
    managers = [(when, option) for when, option in options if isinstance(option, Context)]
    if len(options) > 1 and managers:
        # The body is walked under each, so that "gathered if sharded" keeps its condition.
        rest = run.pc
        for when, _ in managers:
            rest &= ~when
        cases = [*managers[:3], (rest, Context(lambda inside: inside(run.unknown())))]
        return Context(lambda inside: run.cases(cases, lambda manager: (manager.around(inside), NONE)[1]))
    if managers:
        return managers[0][1]
    value, site = run.narrow(value), run.site(node)

    def around(inside: Callable[[Value], None]) -> None:
        entered = attributes.call_own(run, value, "__enter__", positional(site))
        inside(entered or value)
        attributes.call_own(run, value, "__exit__", positional(site, NONE, NONE, NONE))

    return Context(around)


def try_(run: Run, node: ir.Try) -> None:
    before = run.pc
    caught = [_caught(handler.types) for handler in node.handlers]
    # A handler that only re-raises tolerates nothing.
    recovers = not all(h.body and isinstance(h.body[-1], ir.Raise) for h in node.handlers)
    tolerant = recovers and any(not names or names & _FILE_ERRORS for names in caught)
    lenient = recovers and any(not names or names & _KEY_ERRORS for names in caught)
    run.tolerant += tolerant
    run.lenient += lenient
    first = run.number()
    statements.block(run, node.body)
    last = run.number()
    run.tolerant -= tolerant
    run.lenient -= lenient
    statements.block(run, node.otherwise)
    after = run.pc
    for handler, names in zip(node.handlers, caught, strict=True):
        if not names & {"ImportError", "ModuleNotFoundError"}:
            start = run.pc = before & run.tests.failure()
            if handler.name:
                imports.bind(run, handler.name, run.unknown())
            raised = run.frame.raised
            statements.block(run, handler.body)
            if run.frame.raised is raised and (not names or names & (_ANY_ERROR | _FILE_ERRORS)):
                site = run.site(handler.types or next(iter(handler.body), node))
                run.hooks.recovered(first, last, site, not names or bool(names & _ANY_ERROR), run.pc is NEVER)
            after |= run.pc if after is not before or run.pc is not start else NEVER
    if node.final:
        run.pc = before
        statements.block(run, node.final)
        after = after if run.pc is before else after & run.pc
    run.pc = after


def _caught(types: ir.Expr | None) -> set[str]:
    items = types.items if isinstance(types, ir.Sequence) else (types,) if types else ()
    return {statements.name_of(item) for item in items}
