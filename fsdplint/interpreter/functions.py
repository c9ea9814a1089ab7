"""Follows a call into one of the project's functions, when that can tell anything."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from fsdplint.index.reach import FOREIGN
from fsdplint.index.seeds import ASKS_RANK, CONTEXT, EVENT, MAYBE, STORES, VALUE
from fsdplint.interpreter import (
    calls,
    contexts,
    decorators,
    dispatch,
    escapes,
    expressions,
    hints,
    imports,
    limits,
    statements,
    summaries,
)
from fsdplint.interpreter.state import Frame, Run
from fsdplint.interpreter.values import (
    MISSING,
    NONE,
    Arguments,
    Bound,
    Choice,
    Const,
    Context,
    Dict,
    Flag,
    Func,
    Obj,
    Partial,
    Proxy,
    RankNumber,
    Scope,
    Seq,
    Slot,
    Value,
    WorldSize,
    atoms,
    sample,
)
from fsdplint.syntax import ir
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.places import Site


def call(run: Run, func: Func, arguments: Arguments) -> Value:
    if (recipe := _recipe(func, arguments)) in run.constants:
        return run.constants[recipe]
    if not _can_tell(run, func, arguments):
        return skip(run, func, arguments)
    if not _is_affordable(run, func, arguments):
        return (
            summaries.apply(run, func, arguments)
            if _needs_summary(run, func, arguments)
            else skip(run, func, arguments)
        )
    receiver = arguments.values[0].value if func.owner and arguments.values else None
    if isinstance(receiver, Obj) and not receiver.built and receiver.cls and dispatch.is_abstract(func):
        rest = replace(arguments, values=arguments.values[1:])
        return dispatch.by_name(run, receiver, func.function.name, rest) or skip(run, func, arguments)
    if not func.raw and (decorated := decorators.decorated(run, func)) is not func:
        return calls.call(run, decorated, arguments)
    if func.manager:
        return Context(lambda inside: enter(run, func, arguments, contexts.once_on_each_rank(run, inside)))
    result = enter(run, func, arguments)
    if not reach(run, func) & EVENT:
        if recipe is not None and isinstance(result, RankNumber | WorldSize):
            run.constants[recipe] = result
        if isinstance(result, RankNumber | WorldSize) or (isinstance(result, Flag) and result.condition.by_rank):
            run.rank_helpers.add(func.function)
    return result if func.owner and func.function.name.startswith("__") else _named(run, func, result, arguments)


def _recipe(func: Func, arguments: Arguments) -> Hashable | None:
    values = arguments.all()
    constants = tuple(value.value for value in values if isinstance(value, Const))
    return (func.function, constants, *arguments.keywords) if len(constants) == len(values) else None


def _named(run: Run, func: Func, result: Value, arguments: Arguments) -> Value:
    """A function whose name suggests a rank may return one, even where its code was not understood."""
    name = func.function.name
    if not hints.name_taint(name) or not hints.is_unknown(result):
        return result
    named = expressions.derived(run, name, result)
    if named.taint or len(arguments.all()) > bool(func.owner):
        named.taint |= hints.name_taint(name)
        named.name = f"result of {name}"
        return named
    return hints.guessed(run, named, name)


def reach(run: Run, func: Func) -> int:
    """What a call of it may do, as the bits of `index.seeds`."""
    if func.reach is None:
        function, index = func.function, run.index
        if func.scope.parent is None and function.name != "<lambda>":
            prefix = f"{func.owner.node.name}." if func.owner else ""
            func.reach = index.reach(func.scope.file, prefix + function.name)
        else:
            # The index knows a nested function only as a part of the one around it.
            func.reach = VALUE
            for name in function.calls:
                func.reach |= index.name_reach(name)
    return func.reach


def matters(run: Run, func: Func, interest: int) -> bool:
    return bool(reach(run, func) & (EVENT | MAYBE if interest > 1 else CONTEXT))


def _can_tell(run: Run, func: Func, arguments: Arguments) -> bool:
    """Whether walking it can bear on an event."""
    bits = reach(run, func)
    if bits & (EVENT | CONTEXT | ASKS_RANK) or func.scope.parent is not None or (bits & MAYBE and run.pc.by_rank):
        return True
    values = arguments.all()
    receiver = values[0] if func.owner and values and isinstance(values[0], Obj) else None
    if receiver is not None and receiver.role is not None and func.function.name == "__init__":
        return True
    if bits & VALUE and (receiver is not None or not arguments.dropped or bits & MAYBE):
        return True
    if not bits & FOREIGN and (run.testing or func.function.calls <= run.index.plain_calls):
        return True  # a predicate, a getter or a setter
    if receiver is not None:
        if receiver.cls and (receiver.cls.reach or 0) & EVENT and (bits & MAYBE or not bits & FOREIGN):
            return True  # such an object keeps futures and flags for its events
        words = func.function.words
        values = [*values[1:], *(value for name, value in receiver.attrs.items() if name in words)]
    handed = (value.callee if isinstance(value, Bound | Partial) else value for value in values)
    return any(map(escapes.is_tracked, values)) or any(isinstance(f, Func) and reach(run, f) & EVENT for f in handed)


def _is_affordable(run: Run, func: Func, arguments: Arguments) -> bool:
    function, spent, bits = func.function, run.limits, reach(run, func)
    run.tests.adjust()
    active = sum(frame.func is not None and frame.func.function is function for frame in run.frames)
    if (active > func.raw and not _descends(run, func, arguments, active)) or len(run.frames) > limits.DEPTH:
        return False
    if run.summarising and func.scope.parent is None and function not in run.rank_helpers:
        return False
    if function in run.rank_helpers or func.scope.parent is not None:
        return spent.used < limits.RESERVE
    if _may_make_event(run, func, arguments):
        cost = spent.costs.get(function, 0) / limits.PER_FUNCTION
        if max(cost, spent.used) < 1:
            return True
        # A summary knows nothing of the arguments, so the reserve goes to the calls where they decide.
        given = any(map(escapes.is_tracked, arguments.all()))
        reserve = limits.RESERVE_FOR_STORES if bits & STORES else limits.RESERVE
        return given and spent.used < reserve and cost < (limits.RESERVE if run.pc.by_rank else 1)
    if spent.costs.get(function, 0) >= limits.PER_FUNCTION_FOR_VALUES:
        return False
    if bits & ASKS_RANK and not arguments.dropped and function.name != "__init__":
        return spent.used < limits.RESERVE
    far = run.frame.distance >= (limits.DISTANCE if run.breadth <= limits.NESTED_BREADTH else 1)
    bears = bits & CONTEXT or function.name == "state_dict" or any(map(escapes.is_tracked, _handed(func, arguments)))
    if far and not (bears or run.returning):
        return False
    return spent.used < (1 if bears else 1 / 2) and run.breadth <= limits.BREADTH


def _descends(run: Run, func: Func, arguments: Arguments, active: int) -> bool:
    """A function that calls itself on an entry of a container which was built in view comes to an end."""
    frame = next(frame for frame in reversed(run.frames) if frame.func and frame.func.function is func.function)
    held = (imports.lookup(run, parameter.name, frame.scope) for parameter in func.function.code().parameters)
    entries = [entry for value in held if isinstance(value, Seq | Dict) for entry in escapes.inside(value)]
    return active <= limits.NESTING and any(value in entries for value in arguments.all())


def _may_make_event(run: Run, func: Func, arguments: Arguments) -> bool:
    """On some ranks alone, even a call of a model is one."""
    bits = reach(run, func)
    given = (option for value in _handed(func, arguments) for option in atoms(value))
    handed = (
        isinstance(value, Proxy) or (isinstance(value, Obj) and value.role and value.role.tracked) for value in given
    )
    return bool(bits & EVENT or (run.pc.by_rank and (bits & MAYBE or any(handed))))


def _needs_summary(run: Run, func: Func, arguments: Arguments) -> bool:
    bits = reach(run, func)
    return _may_make_event(run, func, arguments) or bool(bits & ASKS_RANK and not arguments.dropped)


def _handed(func: Func, arguments: Arguments) -> list[Value]:
    return arguments.all()[func.function.name == "__init__" :]


def skip(run: Run, func: Func, arguments: Arguments, inert: bool | None = None) -> Value:
    """What it returns is unknown, and so is what it may assign."""
    function = func.function
    if func.owner and arguments.values and isinstance(receiver := arguments.values[0].value, Obj):
        for name in function.words & func.scope.rebound:
            if isinstance(receiver.attrs.get(name), Const | Choice) and not escapes.is_tracked(receiver.attrs[name]):
                del receiver.attrs[name]
        run.hooks.changed(receiver)
        identity: object = (function, receiver.key)
        arguments = replace(arguments, values=arguments.values[1:])
    else:
        identity = function
    return calls.opaque(
        run, function.name, identity, arguments, not reach(run, func) & EVENT if inert is None else inert
    )


def enter(run: Run, func: Func, arguments: Arguments, on_yield: Callable[[Value], None] | None = None) -> Value:
    function, outer = func.function, func.scope
    code = function.code()
    run.reached.add(function)
    steps, summarised = run.limits.steps, run.limits.summarised
    before, guards, testing, run.testing = run.pc, run.guards, run.testing, False
    frame = Frame(Scope(outer.file, outer, before, rebound=outer.rebound), func, arguments.site, on_yield=on_yield)
    if arguments.site.node < 0:
        frame.site = None
    frame.tested, returning, run.returning = testing, run.returning, False
    frame.distance = 0 if reach(run, func) & EVENT else run.frame.distance + (not returning or not run.frame.distance)
    run.frames.append(frame)
    _bind(run, func, code, arguments)
    if func.owner and code.parameters:
        frame.receiver = frame.scope.names[code.parameters[0].name]
    statements.body(run, code.body)
    if not run.pc.implies(frame.raised):
        frame.returns.append((run.pc, NONE))
    run.pc, run.guards, run.testing, run.returning = before, guards, testing, returning
    if code.yields:
        result: Value = sample(*frame.yields)
    else:
        abstract = not code.body and func.owner is not None
        result = run.unknown() if abstract else run.choose([case for case in frame.returns if case[0] is not NEVER])
        if code.returns is not None and isinstance(result, Obj):
            result = hints.annotated(run, result, code.returns)
    run.frames.pop()
    if outer.file != run.file and run.limits.summarised == summarised:
        run.entered.add(Site(outer.file, code.node))
    run.limits.costs[function] = run.limits.costs.get(function, 0) + run.limits.steps - steps
    return result


def _bind(run: Run, func: Func, code: ir.Code, arguments: Arguments) -> None:
    names = run.frame.scope.names
    values, keywords = list(arguments.values), dict(arguments.keywords)
    for parameter in code.parameters:
        if parameter.kind == "*":
            names[parameter.name], values = Seq(values, arguments.more_values, "tuple", run.pc), []
            continue
        if parameter.kind == "**":
            names[parameter.name] = Dict(dict(keywords.items()), arguments.more_keywords, run.pc)
            continue
        slot = values.pop(0) if values and parameter.kind == "positional" else keywords.pop(parameter.name, None)
        if slot is None:
            unseen = arguments.more_keywords or func.relayed or (arguments.more_values and parameter.kind != "keyword")
            slot = Slot(_absent(run, parameter, unseen))
        value = slot.value
        if isinstance(value, Choice) and any(option is MISSING for _, option in value.options):
            # Without a default, the call raises on those paths.
            default = _absent(run, parameter, False) if parameter.default else MISSING
            given = ((when, default if option is MISSING else option) for when, option in value.options)
            value = run.choose([(when, option) for when, option in given if option is not MISSING])
        if isinstance(value, Obj):
            value = hints.annotated(run, value, parameter.annotation) if parameter.annotation else value
            value = hints.guessed(run, value, parameter.name)
        names[parameter.name] = value


def _absent(run: Run, parameter: ir.Parameter, unseen: bool) -> Value:
    if parameter.default is None or unseen:
        value = run.unknown(hints.name_taint(parameter.name), parameter.name)
        value.optional = isinstance(parameter.default, ir.Constant) and parameter.default.value is None
        return value
    return expressions.evaluate(run, parameter.default)
