"""Effects that tell ranks apart, or make them meet."""

from __future__ import annotations

from collections.abc import Callable

from fsdplint.interpreter import calls, escapes, expressions, predicates
from fsdplint.interpreter.state import Guard
from fsdplint.interpreter.values import (
    MAYBE_RANK,
    NONE,
    SHARED,
    TRUE,
    Arguments,
    Const,
    Context,
    External,
    Flag,
    Native,
    Obj,
    RankNumber,
    Seq,
    Value,
    WorldSize,
)
from fsdplint.training import backends, plans, waiting
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import ALWAYS, Condition
from fsdplint_rules.facts import Collective, Shutdown

_FAR = 3  # calls
_SHARD_TESTS = frozenset(("DTensor", "full_tensor", "to_local", "_local_tensor"))


def whole_job(run: Trace, group: Value | None) -> Condition:
    """When a group argument means all ranks."""
    if group is None:
        return ALWAYS

    def is_everyone(option: Value) -> Condition:
        if isinstance(option, Obj) and option.optional:
            return predicates.compare(run, "is", option, NONE)
        named = isinstance(option, Obj) and run.library.guesses.get(option.name) == "everyone"
        return predicates.known(named or (isinstance(option, Const) and option.value is None))

    return predicates.over(run, group, is_everyone)


@effect
def group(run: Trace, call: Invocation) -> Value:
    return run.unknown(name="world_group" if call.get("ranks") is None else "")


def _start(run: Trace, call: Invocation) -> Value:
    given = call.get("backend")
    name = (
        given.value
        if isinstance(given, Const)
        else given.name.rpartition(".")[2]
        if isinstance(given, External)
        else None
    )
    run.use_backend(name.lower() if isinstance(name, str) else None)
    if not is_single(run, call):
        run.emit(Collective(run.at(call.site), "start", call.name, makes_default_group=True))
    return NONE


@effect
def shutdown(run: Trace, call: Invocation) -> Value:
    run.emit(Shutdown(run.at(call.site)))
    return NONE


def flag_below_guard(run: Trace) -> None:
    """A helper's own test, as for a backend or a sharded tensor, may never pass for a caller on one rank."""
    if run.guards and len(run.frames) > (guard := run.guards[-1]).depth:
        below = run.pc.tests - guard.outer.tests
        names = (run.tests.names.get(test, "") for test in below)
        words = sorted({word for name in names for word in name.split()})
        run.assumed += [f"`{word}` can be set in this run" for word in words if backends.named(word)][:1]
        run.assumed += ["this caller's tensors are sharded"] if _SHARD_TESTS.intersection(words) else []
        if below and len(run.frames) - guard.depth >= _FAR and not run.assumed:
            run.assumed.append("the tests on the way there can pass for this caller")


@effect
def rank(run: Trace, call: Invocation) -> Value:
    if is_single(run, call):
        return Const(0)
    group = call.get("group")
    if not run.pc.implies(whole_job(run, group)):
        return Obj(run.key(("rank in", predicates.key_of(run, group or NONE))), "group rank", MAYBE_RANK)
    return RankNumber(call.option("scope", "global"))


@effect
def is_first(run: Trace, call: Invocation) -> Value:
    return TRUE if is_single(run, call) else Flag(predicates.first(call.option("scope", "global")))


@effect
def world_size(run: Trace, call: Invocation) -> Value:
    if is_single(run, call):
        return Const(1)
    group = call.get("group")
    return WorldSize() if run.pc.implies(whole_job(run, group)) else expressions.derived(run, "size", group or NONE)


@effect
def first_only(run: Trace, call: Invocation) -> Value:
    """A decorator under which other ranks skip the function."""
    function, passes = call.need("function"), predicates.first(call.option("scope", "global"))

    def guarded(arguments: Arguments) -> Value:
        outer, run.guards = run.guards, (*run.guards, Guard(call.site, len(run.frames) + 1))
        result = run.cases([(run.pc & passes, function)], lambda callee: calls.call(run, callee, arguments))
        run.guards = outer
        return run.choose([(passes, result), (ALWAYS, NONE)])

    return Native(guarded)


@effect
def goes_first(run: Trace, call: Invocation) -> Value:
    def around(inside: Callable[[Value], None]) -> None:
        # The ranks take turns, so what they write does not race.
        run.emit(Collective(run.at(call.site), "barrier", call.name))
        run.tolerant += 1
        inside(NONE)
        run.tolerant -= 1

    return Context(around)


@effect
def collective(run: Trace, call: Invocation) -> Value:
    if "backend" in call.row.args:
        return _start(run, call)
    flag_below_guard(run)
    everyone = whole_job(run, call.get("group"))
    when = run.pc & everyone
    if (needed := call.get("when")) is not None:
        when &= predicates.truth(run, needed)
    if (off := call.get("unless")) is not None:
        when &= ~predicates.truth(run, off)
    if run.pc.meets(~everyone):
        run.emit(Collective(run.at(call.site, run.pc & ~everyone), "?"))
    op, work = call.option("op", call.row.short), None
    if under := call.option("under"):
        plans.each(run, call, lambda plan: meet(run, call, op, plan, under))
    elif not is_single(run, call) and not _is_local_metric(run, call):
        event = Collective(run.at(call.site, when), op, call.name, result_dropped=call.arguments.dropped)
        work = waiting.issue(run, call, event, run.backend)
    if (shared := call.given("shared")) is not None:
        escapes.share(run, shared)
    if op == "guard" or call.option("keeps"):
        for value in call.arguments.all():
            escapes.escape(run, value, call.site, reshapes=False)
    return work or run.unknown(SHARED)


def _is_local_metric(run: Trace, call: Invocation) -> bool:
    settings = call.receiver.attrs if isinstance(call.receiver, Obj) else {}
    return predicates.decided(run, settings.get("sync_on_compute"), True) is not True


def meet(run: Trace, call: Invocation, op: str, plan: Plan, under: list[str] | None = None) -> Value:
    """A framework's call that communicates, under any strategy or only under these."""
    wrapper = plan.launch.wrapper
    if not plan.single and (under is None or (wrapper is not None and wrapper.name.lower() in under)):
        site = plan.launch.site if under else None
        at = run.at(call.site) if under else plans.without_assumption(run.at(call.site), plan)
        run.emit(Collective(at, op, call.name, None, site, call.arguments.dropped))
    return NONE


@effect
def spawn(run: Trace, call: Invocation) -> Value:
    if call.option("first") == "self":
        arguments = call.arguments
        if not (call.runner and is_single(run, call)):
            run.emit(Collective(run.at(call.site), "launch"))
        rest = Arguments(
            call.site, arguments.values[1:], arguments.keywords, arguments.more_values, arguments.more_keywords
        )
        function = call.get("function")
        return calls.call(run, function, rest.after(call.receiver or NONE)) if function else NONE
    extra = call.get("args") or Seq([])
    known = isinstance(extra, Seq) and not extra.open
    arguments = Arguments(call.site, list(extra.slots) if isinstance(extra, Seq) and known else [], {}, not known)
    if call.option("first") == "rank":
        # The index is the local rank, but scripts that spawn mostly run on one node and use it as the global one.
        arguments = arguments.after(RankNumber("global"))
    elif "kwargs" in call.arguments.keywords:
        arguments.more_keywords = True
    # What the ranks do is no sequel to what the process that starts them does.
    entry, run.entry = run.entry, -run.number() if call.option("first") else run.entry
    calls.call(run, call.need("function"), arguments)
    run.entry = entry
    return run.unknown()


def is_single(run: Trace, call: Invocation) -> bool:
    if run.world_size == 1:
        return True
    plans = run.split(call.runner.plan) if call.runner else []
    return bool(plans) and all(getattr(plan, "single", False) for _, plan in plans)
