"""Waiting for asynchronous saves."""

from __future__ import annotations

from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import classes
from fsdplint.interpreter.values import Arguments, Class, Func, Native, Obj, Value
from fsdplint.training.objects import Future
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Wait


def may_await_last_round(run: Trace, holder: Obj, name: str) -> bool:
    """A loop's body is walked once, as its first round."""
    func = run.frame.func
    if func is None:
        return False
    # One method may test the attribute, and call another that waits.
    called = (classes.find(run, holder.cls, each) for each in sorted(func.function.calls)) if holder.cls else ()
    waiting = (each for each in called if isinstance(each, Func) and {name, "result"} <= each.function.words)
    return heuristics.RESULT_AWAITS_LAST_ROUND("result" in func.function.words or any(waiting))


def may_have_waited(run: Trace, holder: Value) -> None:
    """A method of it was not followed. If its class can wait for a future, that method may have."""
    cls = holder.cls if isinstance(holder, Obj) else None
    if cls is not None and (cls.reach or 0) & EVENT:
        bases = (base for base in classes.lineage(run, cls) if isinstance(base, Class))
        methods = (each for base in bases for each in classes.members(run, base).values() if isinstance(each, Func))
        if any("result" in method.function.calls for method in methods):
            run.emit(Wait(run.at(None), None, escaped=True))


def attribute(run: Trace, holder: Obj, name: str) -> Value | None:
    future = holder.role.id if isinstance(holder.role, Future) else None
    if name == "upload_completion":
        return holder
    if name not in ("result", "wait", "exception", "add_done_callback", "done"):
        return None

    def wait(arguments: Arguments) -> Value:
        run.emit(Wait(run.at(arguments.site), future, escaped=name in ("add_done_callback", "done")))
        return run.unknown()

    return Native(wait)
