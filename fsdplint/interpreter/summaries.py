"""What a function does for any caller. It stands in wherever a bound keeps the body from being walked.

A summary is made once, from the function's own body and the summaries of what it calls.
"""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint.index.seeds import EVENT, SETUP
from fsdplint.interpreter import classes, functions, imports
from fsdplint.interpreter.hooks import Replay
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Arguments, Class, Const, Flag, Func, RankNumber, Value, WorldSize
from fsdplint_rules.conditions import TooComplex
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Summary:
    result: Value | None = None  # if it is a rank, a test of one, or a constant
    replay: Replay | None = None


def apply(run: Run, func: Func, arguments: Arguments) -> Value:
    """Stand in for a call that a bound keeps from being walked."""
    if any(frame.func and frame.func.function is func.function for frame in run.frames):
        return functions.skip(run, func, arguments)  # the walk that is under way has its events
    summary = of(run, func)
    run.limits.summarised += bool(functions.reach(run, func) & EVENT)
    if summary.replay is None and functions.reach(run, func) & EVENT:
        run.left_out[arguments.site] = f"`{func.function.name}` is too tangled to summarise"
    elif summary.replay is not None:
        run.hooks.summarised(func, arguments)
        summary.replay(run, arguments.site)
    unknown = functions.skip(run, func, arguments, inert=not functions.reach(run, func) & SETUP)
    return summary.result or unknown


def of(run: Run, func: Func) -> Summary:
    if func.function not in run.summaries:
        run.summaries[func.function] = Summary(None, lambda run, site: None)  # a call of itself adds nothing
        try:
            run.summaries[func.function] = _summarise(run, func)
        except TooComplex:
            run.summaries[func.function] = Summary()
    return run.summaries[func.function]


def _summarise(run: Run, func: Func) -> Summary:
    """Walk it once, for unknown arguments, in a run whose objects are its own."""
    with run.hooks.aside(run) as (aside, record):
        same = _counterpart(aside, func)
        arguments = Arguments(Site(run.file), more_values=True, more_keywords=True)
        if same.owner is not None and "staticmethod" not in same.function.words:
            arguments = arguments.after(classes.assume(aside, aside.unknown(), same.owner))
        with aside.apart(same.scope), aside.limits.afresh():
            result = functions.enter(aside, same, arguments, (lambda _: None) if func.manager else None)
        known = isinstance(result, RankNumber | WorldSize | Const) or (
            isinstance(result, Flag) and result.condition.by_rank
        )
        return Summary(result if known and not func.manager else None, record())


def _counterpart(aside: Run, func: Func) -> Func:
    """The same function, in the other run's own module."""
    scope = imports.scope_of(aside, func.scope.file)
    if func.owner is None:
        return Func(func.function, scope, raw=True)
    owner = imports.top_name(aside, scope, func.owner.node.name)
    return Func(func.function, scope, owner if isinstance(owner, Class) else Class(func.owner.node, scope), raw=True)
