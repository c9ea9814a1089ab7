"""Walks statements. Both arms of a test are walked, each under its condition, and a loop's body once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fsdplint.interpreter import attributes, containers, contexts, expressions, hints, imports, limits, predicates
from fsdplint.interpreter.history import INITIALLY, Increment, Loop
from fsdplint.interpreter.state import Exits, Frame, Run
from fsdplint.interpreter.values import (
    NONE,
    NUMBER,
    Choice,
    Class,
    Const,
    Dict,
    External,
    Func,
    Imported,
    Obj,
    Scope,
    Seq,
    Value,
    atoms,
)
from fsdplint.syntax import ir
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, Test


def body(run: Run, statements: ir.Block) -> None:
    """The outermost block of a function or a module."""
    scope = run.frame.scope
    for statement in statements:
        if run.pc is NEVER:
            return
        scope.born = run.pc
        run.limits.steps += 1
        _HANDLERS[type(statement)](run, statement)


def block(run: Run, statements: ir.Block) -> None:
    for statement in statements:
        if run.pc is NEVER:
            return
        run.limits.steps += 1
        _HANDLERS[type(statement)](run, statement)


def define(run: Run, scope: Scope, node: ir.Import | ir.Define | ir.Class) -> None:
    """Bind a module's name by a statement that evaluates nothing."""
    pc, run.pc = run.pc, ALWAYS
    run.frames.append(Frame(scope))
    _HANDLERS[type(node)](run, node)
    run.frames.pop()
    run.pc = pc


def assign(run: Run, target: ir.Expr, value: Value, source: ir.Expr | None = None) -> None:
    if not run.loops and isinstance(value, Const | Obj) and value not in run.history.assigned:
        run.history.assigned[value] = run.site(target)
    if isinstance(target, ir.Name):
        imports.bind(run, target.name, value)
    elif isinstance(target, ir.Attribute):
        attributes.write(run, expressions.evaluate(run, target.value), target.name, value, run.site(target))
    elif isinstance(target, ir.Subscript):
        holder, key = expressions.evaluate(run, target.value), expressions.evaluate(run, target.index)
        containers.write(run, holder, key, value, run.site(source or target))
    elif isinstance(target, ir.Sequence):
        stars = [position for position, item in enumerate(target.items) if isinstance(item, ir.Starred)]
        for position, item in enumerate(target.items):
            if isinstance(item, ir.Starred):
                assign(run, item.value, run.unknown())
            else:
                index = position - len(target.items) if stars and position > stars[0] else position
                assign(run, item, hints.guessed(run, containers.unpack(run, value, index), name_of(item)))


def name_of(target: ir.Expr) -> str:
    return target.name if isinstance(target, ir.Name | ir.Attribute) else ""


def _evaluate(run: Run, node: ir.Evaluate) -> None:
    if isinstance(node.value, ir.Call):
        expressions.call(run, node.value, dropped=True)
    else:
        expressions.evaluate(run, node.value)


def _assign(run: Run, node: ir.Assign) -> None:
    if node.value is None:
        return
    value, sum_ = expressions.evaluate(run, node.value), node.value
    if isinstance(sum_, ir.Binary) and isinstance(sum_.right, ir.Constant) and _is_target(sum_.left, node):
        _note_increment(run, sum_.op, expressions.evaluate(run, sum_.left), Const(sum_.right.value), node)
    if node.annotation is not None and isinstance(value, Obj) and not run.frame.owner:
        value = hints.annotated(run, value, node.annotation)
    for target in node.targets:
        assign(run, target, hints.guessed(run, value, name_of(target)), node.value)


def _is_target(operand: ir.Expr, node: ir.Assign) -> bool:
    return bool(name_of(operand)) and name_of(operand) == name_of(node.targets[0])


def _augment(run: Run, node: ir.Augment) -> None:
    old, operand = expressions.evaluate(run, node.target), expressions.evaluate(run, node.value)
    if isinstance(old, Seq) and old.kind == "list" and node.op == "+":
        containers.extend(run, old, operand)
    else:
        new = expressions.binary(run, node.op, old, operand, folds=False)
        if isinstance(new, Obj) and isinstance(operand, Const) and getattr(old, "kind", NUMBER) == NUMBER:
            new.kind = NUMBER
        counts = node.op == "+" and contexts.is_entering(run)
        if isinstance(new, Obj) and isinstance(operand, Const) and heuristics.DEPTH_COUNTER(counts):
            predicates.count_up(run, new, operand)
        _note_increment(run, node.op, old, operand, node)
        assign(run, node.target, new)


def _note_increment(run: Run, op: str, old: Value, added: Value, node: ir.Stmt) -> None:
    if run.loops and op == "+" and isinstance(added, Const) and added.value == 1:
        run.history.increments.append(Increment(run.narrow(old), run.pc, run.loops, run.site(node)))


def _delete(run: Run, node: ir.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ir.Subscript):
            holder, key = expressions.evaluate(run, target.value), expressions.evaluate(run, target.index)
            containers.pop(run, holder, key, None, run.site(target))
        elif isinstance(target, ir.Attribute) and isinstance(holder := expressions.evaluate(run, target.value), Dict):
            containers.pop(run, holder, Const(target.name), None, run.site(target))


def _return(run: Run, node: ir.Return) -> None:
    run.testing = run.frame.tested
    if isinstance(node.value, ir.Call):
        value = expressions.call(run, node.value, returned=True)
    else:
        value = expressions.evaluate(run, node.value) if node.value else NONE
    run.testing = False
    if run.frame.site in run.exit_statuses and isinstance(value, Const) and type(value.value) is int and value.value:
        return abort(run)  # the process ends with a failing status
    run.frame.returns.append((run.pc, value))
    run.pc = NEVER
    return None


def abort(run: Run) -> None:
    run.frame.raised |= run.pc
    if not run.tolerant:
        run.die(run.pc)
    run.pc = NEVER


def _raise(run: Run, _: ir.Raise) -> None:
    run.hooks.raised()
    abort(run)


def _assert(run: Run, node: ir.Assert) -> None:
    run.saw_size = False
    passes, guards = expressions.test(run, node.test)
    if _is_rank_test(passes):
        run.pc &= passes
        run.guards += guards
    elif not run.tolerant and run.pc.meets(passes):
        run.die(run.pc & ~passes)
    elif not run.tolerant and run.saw_size:
        _refuse_several_ranks(run)
    elif not run.tolerant and _asserts_unset(node.test):
        abort(run)  # it was seen to be set
    elif not run.tolerant and run.whole:
        # Either the job ends here, or a value was set out of sight. What follows is still judged.
        run.doubts.append((run.entry, run.pc, "an earlier `assert` passes, although it is seen to fail"))


def _refuse_several_ranks(run: Run) -> None:
    """What follows is for one process: the whole program, or else a path that a job of several never takes."""
    if run.whole and not run.survives(~run.pc):
        run.hooks.one_process()
    else:
        abort(run)


def _asserts_unset(test: ir.Expr) -> bool:
    if isinstance(test, ir.Compare):
        return test.op == "is" and isinstance(test.right, ir.Constant) and test.right.value is None
    return isinstance(test, ir.Not) and isinstance(test.value, ir.Name | ir.Attribute)


def _is_rank_test(condition: Condition) -> bool:
    return condition.by_rank and not condition.length


def _jump(run: Run, node: ir.Jump) -> None:
    if run.frame.loops:
        exits = run.frame.loops[-1]
        if node.kind == "break":
            exits.broke |= run.pc
            exits.guards += run.guards
        else:
            exits.continued |= run.pc
    run.pc = NEVER


def _only_raises(statements: ir.Block) -> bool:
    return len(statements) == 1 and isinstance(statements[0], ir.Raise)


def _if(run: Run, node: ir.If) -> None:
    before, outer, frame = run.pc, run.guards, run.frame
    rest, after, left, by_rank = before, NEVER, False, False
    raised, frame.raised = frame.raised, NEVER
    for test, statements in (*node.branches, (None, node.otherwise)):
        run.pc = rest
        run.saw_size = False
        passes, guards = expressions.test(run, test) if test else (ALWAYS, ())
        if run.saw_size and passes is ALWAYS and len(node.branches) == 1 and _only_raises(statements):
            _refuse_several_ranks(run)
            passes = NEVER if run.pc is rest else passes
        by_rank = by_rank or _is_rank_test(passes)
        tested = run.guards = run.guards + guards
        start = run.pc = run.tests.narrowed(rest, passes)
        block(run, statements)
        left = left or run.pc is not start
        after |= run.pc
        outer_guards, run.guards = run.guards, tested
        if run.pc is not start and run.pc is not NEVER:
            run.guards = outer_guards
        if (rest := run.tests.narrowed(rest, ~passes)) is NEVER:
            break
    # A path that raises ends the job loudly. Counting it in keeps conditions small; `Run.die` keeps it harmless.
    if after is not NEVER and not by_rank:
        after |= before & frame.raised.on_some_rank if frame.raised.by_rank else frame.raised
    # A function that validates its settings raises under hundreds of conditions, whose union has no small form.
    frame.raised = frame.raised | raised if frame.raised.length + raised.length <= limits.RAISING_TESTS else raised
    run.pc = run.tests.narrowed(before, after) if left else before
    if run.pc is before or not run.pc.by_rank:
        run.guards = outer


def _loop(run: Run, node: ir.Loop) -> None:
    before, guards, outer = run.pc, run.guards, run.loops
    rounds: list[Value] = [NONE]
    if node.target is not None:
        source = expressions.evaluate(run, node.source)
        rounds = [] if getattr(source, "kind", "") == "range" else containers.rounds(run, source, limits.UNROLLED)
    _forget_constants(run, node.assigned)
    exits = Exits(run.number())
    run.frame.loops.append(exits)
    run.loops = (*outer, exits.id)
    start, skipped, returns = run.number(), NEVER, len(run.frame.returns)
    element = rounds[0] if rounds else NONE
    run.history.loops[exits.id] = Loop(run.site(node.source), outer, element, before, Test().level, len(run.frames))
    if node.target is None:
        passes, tested = expressions.test(run, node.source)
        if not before.meets(passes) or passes.by_rank or any(test.local == "clock" for test in passes.tests):
            skipped, run.pc, run.guards = before & ~passes, before & passes, guards + tested
    for value in rounds:
        there = containers.is_there(run, value)
        absent, run.pc = run.pc & ~there, run.pc & there
        if node.target is not None:
            assign(run, node.target, value)
        block(run, node.body)
        run.pc |= exits.continued | absent
    run.frame.loops.pop()
    run.hooks.loop_end(start, exits.broke, exits.guards)
    run.loops = outer
    run.pc |= skipped
    block(run, node.otherwise)
    # A loop may also run no times, or end in a later round.
    returned = (when for when, _ in run.frame.returns[returns:])
    if any(when.by_rank for when in returned) and (run.pc | exits.broke) is not NEVER:
        run.pc |= exits.broke
    else:
        run.pc, run.guards = before, guards


def _forget_constants(run: Run, names: tuple[str, ...]) -> None:
    """In a later round, what the body assigns is no longer its first value."""
    scope = run.frame.scope
    for name in names:
        old = scope.names.get(name)
        if old is not None and all(isinstance(option, Const) for option in atoms(old)):
            if isinstance(old, Const) and (old.value is None or isinstance(old.value, bool)):
                later: Value = Choice(((run.tests.new(), run.unknown()), (ALWAYS, old)))
            else:
                is_number = isinstance(old, Const) and isinstance(old.value, int | float)
                later = run.history.made(run.counter() if is_number else run.unknown(), INITIALLY, old)
                if site := run.history.assigned.get(old):
                    run.history.assigned[later] = site
            scope.names[name] = run.store(old, later, scope.born) if run.pc.by_rank else later


def _import(run: Run, node: ir.Import) -> None:
    scope = run.frame.scope
    for name, target in node.names:
        if name == "*":
            scope.stars.append(target)
        elif run.pc is scope.born or not isinstance(scope.names.get(name), Imported):
            scope.names[name] = Imported(target, run.site(node))


def _outer(run: Run, node: ir.Outer) -> None:
    run.frame.scope.outer.update(dict.fromkeys(node.names, node.kind))


def _define(run: Run, node: ir.Define) -> None:
    frame, name = run.frame, node.function.name
    if frame.owner and name in frame.scope.names and not node.function.words.isdisjoint(("setter", "deleter")):
        return
    scope = frame.owner.scope if frame.owner else frame.scope
    imports.bind(run, name, _declared(run, name) or Func(node.function, scope, frame.owner))


def _declared(run: Run, name: str) -> Value | None:
    """The project's settings can say what one of its own functions does."""
    frame = run.frame
    if not run.library.user or frame.func or frame.owner:
        return None
    dotted = f"{run.index.ask('dotted', frame.scope.file)}.{name}"
    return External(dotted, dotted) if dotted in run.library.user else None


def _class(run: Run, node: ir.Class) -> None:
    imports.bind(run, node.name, _declared(run, node.name) or Class(node, run.frame.scope))


_HANDLERS: dict[type, Callable[[Run, Any], None]] = {
    ir.Evaluate: _evaluate,
    ir.Assign: _assign,
    ir.Augment: _augment,
    ir.Delete: _delete,
    ir.Return: _return,
    ir.Raise: _raise,
    ir.Assert: _assert,
    ir.Jump: _jump,
    ir.If: _if,
    ir.Loop: _loop,
    ir.With: lambda run, node: contexts.with_(run, node),
    ir.Try: lambda run, node: contexts.try_(run, node),
    ir.Import: _import,
    ir.Outer: _outer,
    ir.Define: _define,
    ir.Class: _class,
}
