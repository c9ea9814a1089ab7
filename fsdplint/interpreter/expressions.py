"""Evaluates expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from fsdplint.interpreter import (
    attributes,
    calls,
    containers,
    contents,
    imports,
    limits,
    predicates,
    statements,
    strings,
)
from fsdplint.interpreter.history import Comparison
from fsdplint.interpreter.state import Guard, Run
from fsdplint.interpreter.values import (
    ANY_RANK,
    MAYBE_RANK,
    MISSING,
    NONE,
    UNKNOWN,
    Arguments,
    Const,
    Dict,
    External,
    Flag,
    Func,
    LastRank,
    Obj,
    RankNumber,
    Remainder,
    Scope,
    Seq,
    Slot,
    Value,
    WorldSize,
    sample,
    taint_of,
)
from fsdplint.syntax import ir
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}


def evaluate(run: Run, node: ir.Expr) -> Value:
    return _HANDLERS[type(node)](run, node)


def test(run: Run, node: ir.Expr) -> tuple[Condition, tuple[Guard, ...]]:
    """When a test passes, and those of its operands that depend on the rank."""
    if isinstance(node, ir.Not) and isinstance(node.value, ir.Boolean):
        passes, guards = test(run, node.value)
        return ~passes, guards
    if isinstance(node, ir.Boolean):
        before, outer, both = run.pc, run.guards, node.op == "and"
        going = ALWAYS  # no operand has decided yet
        for operand in node.values:
            passes, guards = test(run, operand)
            going &= passes if both else ~passes
            run.pc, run.guards = before & going, run.guards + guards
            if run.pc is NEVER:
                break
        guards, run.pc, run.guards = run.guards[len(outer) :], before, outer
        return run.tests.bounded(going if both else ~going), guards
    site = run.site(node)
    run.guess, run.tests.site, run.saw_rank = None, site, False
    run.tests.one_sided = False
    outside, run.testing = run.testing, True
    value = evaluate(run, node)
    run.tests.site, run.testing = site, outside
    passes = predicates.truth(run, value)
    run.tests.one_sided = False
    return passes, (run.guard(site),) if passes.by_rank or (run.saw_rank and run.pc.by_rank) else ()


def under(run: Run, when: Condition, guards: tuple[Guard, ...], node: ir.Expr) -> tuple[Condition, Value]:
    before, outer = run.pc, run.guards
    run.pc, run.guards = before & when, outer + guards
    value = evaluate(run, node)
    run.pc, run.guards = before, outer
    return when, value


def call(run: Run, node: ir.Call, dropped: bool = False, returned: bool = False) -> Value:
    callee = evaluate(run, node.callee)
    arguments = Arguments(
        run.site(node), dropped=dropped, callee=callee, is_method=isinstance(node.callee, ir.Attribute)
    )
    if isinstance(callee, External) and (row := run.library.row(callee.name)) and row.effect == "exit":
        run.exit_statuses.update(map(run.site, node.args))
    for argument in node.args:
        if isinstance(argument, ir.Starred):
            spread = run.narrow(evaluate(run, argument.value))
            if isinstance(spread, Seq) and not spread.open and not arguments.more_values:
                arguments.values += spread.slots
            else:
                arguments.more_values = True
                arguments.spread = spread if len(node.args) == 1 else None
        else:
            slot = Slot(evaluate(run, argument), run.site(argument), name=getattr(argument, "name", ""))
            arguments.values += [] if arguments.more_values else [slot]
    for name, argument in node.keywords:
        value = evaluate(run, argument)
        if name is not None:
            arguments.keywords[name] = Slot(value, run.site(argument))
        elif isinstance(spread := run.narrow(value), Dict):
            arguments.keywords.update((key, slot) for key, slot in spread.slots.items() if isinstance(key, str))
            arguments.more_keywords |= spread.open
        else:
            arguments.keywords.update(_known_entries(run, spread))
            arguments.unlisted = UNKNOWN if arguments.more_keywords else contents.of_part(spread)
            arguments.more_keywords = True
    run.returning = returned
    result = calls.call(run, callee, arguments)
    run.returning = False
    return result


def _known_entries(run: Run, mapping: Value) -> dict[str, Slot]:
    """The constants that the program has written into a mapping, whichever one it is."""
    before, found = run.pc, []
    for when, option in run.split(mapping):
        run.pc = when
        entries = option.attrs if isinstance(option, Obj) and option.cls is None else {}
        entries = {key: slot.value for key, slot in option.slots.items()} if isinstance(option, Dict) else entries
        here = ((key, run.narrow(value)) for key, value in entries.items() if isinstance(key, str))
        found.append(
            {(key, value.value) for key, value in here if isinstance(value, Const) and value.value is not None}
        )
    run.pc = before
    return {key: Slot(Const(value)) for key, value in sorted(set.intersection(*found))} if found else {}


def binary(run: Run, op: str, left: Value, right: Value, folds: bool = True) -> Value:
    left, right = run.narrow(left), run.narrow(right)
    if folds and op in _ARITHMETIC and isinstance(left, Const) and isinstance(right, Const):
        numbers = [value for value in (left.value, right.value) if isinstance(value, int | float) and abs(value) < 1e15]
        if len(numbers) == 2:
            return Const(_ARITHMETIC[op](*numbers))
    if op == "%" and isinstance(left, RankNumber) and left.scope == "global" and not left.guess:
        if not isinstance(right, WorldSize):
            return Remainder(derived(run, op, left, right).key, taint=MAYBE_RANK, made_of=frozenset())
    elif op == "-" and isinstance(left, WorldSize) and isinstance(right, Const) and right.value == 1:
        return LastRank(derived(run, op, left, right).key, made_of=frozenset())
    if op == "+" and isinstance(left, Seq) and isinstance(right, Seq):
        return Seq([*left.slots, *right.slots][: limits.SLOTS], left.open or right.open, left.kind, run.pc)
    if op == "|" and isinstance(left, Dict):
        merged = Dict(dict(left.slots), left.open, run.pc)
        containers.update(run, merged, right)
        return merged
    if op in "&|" and isinstance(left, Flag) and isinstance(right, Flag):
        both = left.condition & right.condition if op == "&" else left.condition | right.condition
        return Flag(both, left.guess or right.guess)
    return strings.operate(run, op, left, right) or derived(run, op, left, right)


def derived(run: Run, how: str, *inputs: Value) -> Obj:
    """An unknown value that is computed from these."""
    taint, source = 0, None
    for value in inputs:
        taint |= taint_of(value)
        source = source or strings.unstable_source(value)
    if how == "%" and taint & ANY_RANK:
        taint = taint & ~ANY_RANK | MAYBE_RANK
    key = run.key((how, *(predicates.key_of(run, value) for value in inputs)))
    return Obj(key, "", taint, source, born=run.pc, made_of=run.hooks.contents(how, inputs))


def _compare(run: Run, node: ir.Compare) -> Value:
    left, right = evaluate(run, node.left), evaluate(run, node.right)
    run.hooks.compared(left, right, run.site(node))
    outer, run.guess = run.guess, None
    run.tests.site = run.site(node)
    flag = Flag(predicates.compare(run, node.op, left, right), run.guess)
    run.guess = outer
    if run.loops and node.op[0] in "<>":
        sides = (left, right) if node.op[0] == "<" else (right, left)
        run.history.comparisons.append(
            Comparison(*sides, flag.condition, run.pc, run.loops, run.number(), run.site(node))
        )
    return flag


def _not(run: Run, node: ir.Not) -> Value:
    passes, guards = test(run, node.value)
    return Flag(~passes, next((guard.guess for guard in guards if guard.guess), None))


def _boolean(run: Run, node: ir.Boolean) -> Value:
    options: list[tuple[Condition, Value]] = []
    going, guards = ALWAYS, tuple[Guard, ...]()
    for operand in node.values:
        value = under(run, going, guards, operand)[1]
        run.guess, run.tests.site = None, run.site(operand)
        passes = predicates.truth(run, value)
        decides = ~passes if node.op == "and" else passes
        options.append((decides, value))
        guards += (run.guard(run.site(operand)),) if passes.by_rank else ()
        if not run.pc.meets(going := going & ~decides):
            break
    options[-1] = (ALWAYS, options[-1][1])
    if any(isinstance(value, Flag) for _, value in options):
        guess = next((guard.guess for guard in guards if guard.guess), None)
        return Flag(run.tests.bounded(going if node.op == "and" else ~going), guess)
    return run.choose(options)


def _conditional(run: Run, node: ir.Conditional) -> Value:
    passes, guards = test(run, node.test)
    arms = ((passes, node.then), (~passes, node.otherwise))
    return run.choose([under(run, when, guards, arm) for when, arm in arms if run.pc.meets(when)])


def _sequence(run: Run, node: ir.Sequence) -> Value:
    sequence = Seq([], kind=node.kind, born=run.pc)
    for item in node.items:
        if isinstance(item, ir.Starred):
            containers.extend(run, sequence, evaluate(run, item.value))
        else:
            sequence.slots.append(Slot(evaluate(run, item), run.site(item)))
    return sequence


def _dict(run: Run, node: ir.Dict) -> Value:
    mapping = Dict({}, born=run.pc)
    for key, item in node.items:
        if key is None:
            containers.update(run, mapping, evaluate(run, item))
        else:
            name = evaluate(run, key)
            containers.write(run, mapping, name, evaluate(run, item), run.site(item))
            if isinstance(name, Const):
                mapping.slots[name.value].key_site = run.site(key)
    return mapping


def _comprehension(run: Run, node: ir.Comprehension) -> Value:
    frame, before = run.frame, run.pc
    outer = frame.scope
    frame.scope = Scope(outer.file, outer, before, rebound=outer.rebound)
    results: list[tuple[Value, Value, Condition]] = []
    exact = _clauses(run, node, 0, results)
    frame.scope, run.pc = outer, before
    site = run.site(node.value)
    made = [(key, run.choose([(when, value), (ALWAYS, MISSING)]) if exact else value) for key, value, when in results]
    if node.key is None:
        return Seq([Slot(value, site) for _, value in made], not exact, "list", before)
    if len(made) == 1 and (state := run.hooks.rebuilt(*made[0])):
        return state
    mapping = Dict({}, not exact, before)
    for key, value in made:
        containers.write(run, mapping, key, value, site)
    return mapping


def _clauses(run: Run, node: ir.Comprehension, position: int, results: list[tuple[Value, Value, Condition]]) -> bool:
    """Gathers the keys and values that a comprehension makes, and says whether those are all."""
    if position == len(node.clauses):
        key, value = evaluate(run, node.key) if node.key else NONE, evaluate(run, node.value)
        results.append((run.narrow(key), value, run.pc))
        return True
    clause, before = node.clauses[position], run.pc
    source = run.narrow(evaluate(run, clause.source))
    rounds = containers.rounds(run, source, 8 if position == 0 else 1)
    exact = containers.length(source) == len(rounds)
    for value in rounds if before is not NEVER else ():
        run.pc = before
        start = run.pc = before & containers.is_there(run, value)
        statements.assign(run, clause.target, value)
        for condition in clause.tests:
            run.pc &= test(run, condition)[0]
        exact &= run.pc in (start, NEVER)
        if run.pc is not NEVER:
            exact &= _clauses(run, node, position + 1, results)
    return exact


def _walrus(run: Run, node: ir.Walrus) -> Value:
    value = evaluate(run, node.value)
    imports.bind(run, node.name, value)
    return value


def _yield(run: Run, node: ir.Yield) -> Value:
    value, frame = evaluate(run, node.value) if node.value else NONE, run.frame
    if frame.on_yield is None:
        frame.yields.append(value)
    else:
        frame.on_yield(value)
    return run.unknown()


def _other(run: Run, node: ir.Other) -> Value:
    parts = [evaluate(run, part) for part in node.parts]
    if node.kind == "padded":
        return strings.padded(run, parts[0])
    if node.kind == "yield from":
        run.frame.yields += containers.rounds(run, parts[0], 1)
    value = derived(run, node.kind, *parts) if parts else run.unknown()
    value.name = node.kind
    value.made_of = contents.of_operation(node.kind, tuple(parts))
    return value


_HANDLERS: dict[type, Callable[[Run, Any], Value]] = {
    ir.Constant: lambda run, node: NONE if node.value is None else Const(node.value),
    ir.Name: lambda run, node: imports.lookup(run, node.name, run.frames[-1].scope),
    ir.Attribute: lambda run, node: attributes.read(run, evaluate(run, node.value), node.name, run.site(node)),
    ir.Subscript: lambda run, node: containers.read(
        run, evaluate(run, node.value), evaluate(run, node.index), run.site(node)
    ),
    ir.Starred: lambda run, node: sample(evaluate(run, node.value)),
    ir.Call: call,
    ir.Sequence: _sequence,
    ir.Dict: _dict,
    ir.Formatted: lambda run, node: strings.concatenate(run, [evaluate(run, part) for part in node.parts]),
    ir.Binary: lambda run, node: binary(run, node.op, evaluate(run, node.left), evaluate(run, node.right)),
    ir.Compare: _compare,
    ir.Boolean: _boolean,
    ir.Not: _not,
    ir.Conditional: _conditional,
    ir.Walrus: _walrus,
    ir.Comprehension: _comprehension,
    ir.Lambda: lambda run, node: Func(node.function, run.frame.scope, raw=True),
    ir.Yield: _yield,
    ir.Other: _other,
}
