"""Waiting for asynchronous saves."""

from __future__ import annotations

from fsdplint.interpreter.values import Arguments, Native, Obj, Value
from fsdplint.training.objects import Future
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Wait


def may_await_last_round(run: Trace) -> bool:
    """An attribute that is None in a loop's first round can hold the last round's future in the others."""
    func = run.frame.func
    return bool(run.loops) and func is not None and "result" in func.function.words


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
