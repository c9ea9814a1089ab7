"""Waiting for asynchronous saves."""

from __future__ import annotations

from fsdplint.interpreter.values import Arguments, Native, Obj, Value
from fsdplint.training.objects import Future
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Wait


def may_await_last_round(run: Trace) -> bool:
    """A loop's body is walked once, as its first round."""
    func = run.frame.func
    return heuristics.RESULT_AWAITS_LAST_ROUND(run.loops and func is not None and "result" in func.function.words)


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
