"""Follows a call into one of the project's functions, when that can tell anything."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from fsdplint.interpreter import calls, dispatch, escapes, expressions, hints, statements
from fsdplint.interpreter.state import Frame, Run
from fsdplint.interpreter.values import (
    MISSING,
    NONE,
    Arguments,
    Choice,
    Const,
    Context,
    Dict,
    External,
    Func,
    Member,
    Obj,
    RankNumber,
    Scope,
    Seq,
    Slot,
    Value,
    WorldSize,
    positional,
    sample,
)
from fsdplint.syntax import ir
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.places import Site

_MAX_DEPTH = 16
_SHORT = 6  # lines: a getter or a predicate
_MAX_VISITS = 12  # of one function in one entry
_MAX_SHORT_VISITS = 300
_MAX_BREADTH = 6
_MAX_NESTED_MODULES = 3
_PLAIN_DECORATORS = ("builtins.", "functools.", "abc.", "typing.", "torch.", "dataclasses.")


def call(run: Run, func: Func, arguments: Arguments) -> Value:
    if (recipe := _recipe(func, arguments)) in run.constants:
        return run.constants[recipe]
    if not _is_worth(run, func, arguments):
        return _skip(run, func, arguments)
    receiver = arguments.values[0].value if func.owner and arguments.values else None
    if isinstance(receiver, Obj) and not receiver.built and receiver.cls and dispatch.is_abstract(func):
        rest = replace(arguments, values=arguments.values[1:])
        return dispatch.by_name(run, receiver, func.function.name, rest) or _skip(run, func, arguments)
    if not func.raw and (decorated := _decorated(run, func)) is not func:
        return calls.call(run, decorated, arguments)
    if func.manager:
        return Context(lambda inside: enter(run, func, arguments, inside))
    result = enter(run, func, arguments)
    if recipe is not None and isinstance(result, RankNumber | WorldSize) and not matters(run, func, 2):
        run.constants[recipe] = result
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


def matters(run: Run, func: Func, interest: int) -> bool:
    return run.index.matters(func.function, func.scope.file, interest)


def _is_worth(run: Run, func: Func, arguments: Arguments) -> bool:
    function = func.function
    short = function.lines <= _SHORT
    if run.budget <= 0 or (run.tests.exhausted() and not short) or len(run.frames) > _MAX_DEPTH + 4 * short:
        return False
    if run.visits.get(function, 0) >= (_MAX_SHORT_VISITS if short else _MAX_VISITS):
        return False
    if sum(frame.func is not None and frame.func.function is function for frame in run.frames) > func.raw:
        return False
    if short or matters(run, func, 2) or (func.scope.parent is not None and func.owner is None):
        return True
    if "sleep" in function.words and run.pc.by_rank:
        return True  # these ranks may be waiting for a file
    if run.breadth > _MAX_BREADTH:
        return False
    values = arguments.all()
    receiver = values[0] if func.owner and values and isinstance(values[0], Obj) else None
    if receiver is not None and receiver.role is not None:
        building = sum(isinstance(frame.receiver, Obj) and frame.receiver.role is not None for frame in run.frames)
        if function.name == "__init__":
            return building <= _MAX_NESTED_MODULES
    if matters(run, func, 1) or (function.lines < 40 and any(map(hints.name_taint, function.words))):
        return True
    if receiver is not None:
        used = (value for name, value in receiver.attrs.items() if name in function.words)
        values = [*values[1:], *used]
    return any(map(escapes.is_tracked, values)) or (not func.owner and _builds_module(function))


def _builds_module(function: ir.Function) -> bool:
    return "nn" in function.words and function.lines < 40


def _skip(run: Run, func: Func, arguments: Arguments) -> Value:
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
    return calls.opaque(run, function.name, identity, arguments, inert=not matters(run, func, 2))


def _decorated(run: Run, func: Func) -> Value:
    if func.decorated is None:
        func.decorated = func
        if decorators := func.function.code().decorators:
            value: Value = replace(func, raw=True)
            run.frames.append(Frame(func.scope))
            for node in reversed(decorators):
                value = _decorate(run, expressions.evaluate(run, node), value, run.site(node))
            run.frames.pop()
            func.decorated = value
    return func.decorated


def _decorate(run: Run, decorator: Value, value: Value, site: Site) -> Value:
    decorator = run.narrow(decorator)
    name = decorator.name if isinstance(decorator, External) else ""
    if name.endswith("contextmanager") and isinstance(value, Func):
        return replace(value, manager=True)
    row = run.library.row(name) if name else decorator.row if isinstance(decorator, Member) else None
    if row and row.effect == "first_only":
        return calls.call(run, decorator, positional(site, value))
    if isinstance(decorator, Func) and _asks_rank(run, decorator):
        result = run.narrow(enter(run, decorator, positional(site, value)))
        return value if hints.is_unknown(result) else result
    plain = name.startswith(_PLAIN_DECORATORS) or isinstance(decorator, Func | Context)
    return replace(value, relayed=True) if isinstance(value, Func) and not plain else value


def _asks_rank(run: Run, decorator: Func) -> bool:
    return matters(run, decorator, 2) or any(map(hints.name_taint, decorator.function.words))


def enter(run: Run, func: Func, arguments: Arguments, on_yield: Callable[[Value], None] | None = None) -> Value:
    function, outer = func.function, func.scope
    code = function.code()
    run.reached.add(function)
    run.visits[function] = run.visits.get(function, 0) + 1
    before, guards = run.pc, run.guards
    frame = Frame(Scope(outer.file, outer, before, rebound=outer.rebound), func, arguments.site, on_yield=on_yield)
    if arguments.site.node < 0:
        frame.site = None
    run.frames.append(frame)
    _bind(run, func, code, arguments)
    if func.owner and code.parameters:
        frame.receiver = frame.scope.names[code.parameters[0].name]
    statements.body(run, code.body)
    if not run.pc.implies(frame.raised):
        frame.returns.append((run.pc, NONE))
    run.pc, run.guards = before, guards
    if code.yields:
        result: Value = sample(*frame.yields)
    else:
        abstract = not code.body and func.owner is not None
        result = run.unknown() if abstract else run.choose([case for case in frame.returns if case[0] is not NEVER])
        if code.returns is not None and isinstance(result, Obj):
            result = hints.annotated(run, result, code.returns)
    run.frames.pop()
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
            default = _absent(run, parameter, False)
            value = run.choose([(when, default if option is MISSING else option) for when, option in value.options])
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
