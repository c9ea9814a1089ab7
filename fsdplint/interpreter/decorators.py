"""Decorators: those that change who runs a function, and those that fill a registry."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.index.seeds import ASKS_RANK, EVENT
from fsdplint.interpreter import calls, expressions, functions, hints, imports, limits
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    Arguments,
    Bound,
    Class,
    Context,
    Dict,
    External,
    Func,
    Member,
    Native,
    Obj,
    Scope,
    Seq,
    Value,
    positional,
)
from fsdplint.syntax import ir
from fsdplint_rules.places import Site

_DECORATORS = ("first_only", "remote")  # effects
_TRANSPARENT = ("builtins.", "functools.", "abc.", "typing.", "torch.", "dataclasses.")


def decorated(run: Run, func: Func) -> Value:
    """What the function's name stands for. It is worked out at the first call."""
    if func.decorated is None:
        func.decorated = func
        if nodes := func.function.code().decorators:
            value: Value = replace(func, raw=True)
            with run.apart(func.scope):
                for node in reversed(nodes):
                    if not _is_torchs(run, node):
                        value = _decorate(run, expressions.evaluate(run, node), value, run.site(node))
            func.decorated = value
    return func.decorated


def _is_torchs(run: Run, node: ir.Expr) -> bool:
    """`@torch.no_grad()` and its like supply no arguments."""
    maker = expressions.evaluate(run, node.callee) if isinstance(node, ir.Call) else None
    return isinstance(maker, External) and maker.name.startswith("torch.") and not run.library.row(maker.name)


def of_class(run: Run, cls: Class) -> Value:
    """What a library's decorator makes of a class."""
    value: Value = cls
    with run.apart(cls.scope):
        for node in reversed(cls.node.decorators):
            if not isinstance(decorator := run.narrow(expressions.evaluate(run, node)), Func):
                value = _decorate(run, decorator, value, run.site(node))
    return value


def _decorate(run: Run, decorator: Value, value: Value, site: Site) -> Value:
    decorator = run.narrow(decorator)
    name = decorator.name if isinstance(decorator, External) else ""
    if name.endswith("contextmanager") and isinstance(value, Func):
        return replace(value, manager=True)
    row = run.library.row(name) if name else decorator.row if isinstance(decorator, Member) else None
    if isinstance(decorator, Native) or (row and row.effect in _DECORATORS):
        return calls.call(run, decorator, positional(site, value))
    if isinstance(decorator, Func) and _may_guard(run, decorator):
        result = run.narrow(functions.enter(run, decorator, positional(site, value)))
        return value if hints.is_unknown(result) else result
    plain = name.startswith(_TRANSPARENT) or isinstance(decorator, Func | Context) or getattr(decorator, "cls", None)
    return replace(value, relayed=True) if isinstance(value, Func) and not plain else value


def _may_guard(run: Run, decorator: Func) -> bool:
    names = decorator.function.words
    return bool(functions.reach(run, decorator) & (EVENT | ASKS_RANK)) or any(map(hints.name_taint, names))


def fill_registry(run: Run, scope: Scope, name: str) -> None:
    """Run the decorators that may put a definition into this variable or class, wherever they are."""
    places, registry = scope.registries.pop(name), scope.names[name]
    if not isinstance(registry, Dict | Seq | Class) and not (isinstance(registry, Obj) and registry.cls):
        return
    if len(places) > limits.REGISTERED:
        return
    for file, defined in places:
        module = imports.scope_of(run, file)
        value = imports.top_name(run, module, defined)
        if value is None and file == run.file:
            scope.registries.setdefault(name, []).append((file, defined))  # the script has yet to get there
        elif isinstance(value, Class | Func):
            nodes = value.node.decorators if isinstance(value, Class) else value.function.code().decorators
            with run.apart(module):
                for node in reversed(nodes):
                    _register(run, run.narrow(expressions.evaluate(run, node)), positional(run.site(node), value))


def _register(run: Run, decorator: Value, arguments: Arguments) -> None:
    if isinstance(decorator, Bound):
        arguments, decorator = arguments.after(decorator.receiver), decorator.callee
    if isinstance(decorator, Func):
        functions.enter(run, decorator, arguments)
