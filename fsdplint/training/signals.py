"""Signal handlers. A signal reaches each rank at its own moment, so the ranks can disagree on what a handler sets."""

from __future__ import annotations

from fsdplint.index.seeds import CONTEXT
from fsdplint.interpreter import calls, functions
from fsdplint.interpreter.values import NONE, TRUE, Bound, Func, Obj, Partial, Value, atoms, positional
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import ALWAYS, Test, holds

_IS_SET = ("is set",)  # no attribute of the program's can have this key


@effect
def signal(run: Trace, call: Invocation) -> Value:
    handler, count, reached = call.need("handler"), len(run.events), set(run.reached)
    for each in atoms(handler):
        func = each.callee if isinstance(each, Bound | Partial) else each
        if isinstance(func, Func):
            func.reach = functions.reach(run, func) | CONTEXT  # what it sets matters, whatever else it calls
    with run.under(run.pc & holds(Test(call.site, local="signal"))):
        calls.call(run, handler, positional(call.site, run.unknown(), run.unknown()))
    # It runs at any later moment, so only what it sets is kept. What it does is judged in a walk of its own.
    run.take_back(count)
    run.reached &= reached
    return run.unknown()


@effect
def event_flag(run: Trace, call: Invocation) -> Value:
    if not isinstance(event := call.receiver, Obj):
        return run.unknown()
    flag = event.attrs.get(_IS_SET) or run.unknown()  # another thread may set it
    if not call.option("sets"):
        return flag
    event.attrs[_IS_SET] = run.choose([(run.pc, TRUE), (ALWAYS, flag)], ALWAYS)
    return NONE
