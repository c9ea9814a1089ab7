"""Effects that tell ranks apart, or make them meet."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fsdplint.interpreter import calls, contents, escapes, predicates
from fsdplint.interpreter.state import Guard
from fsdplint.interpreter.values import (
    NONE,
    SHARED,
    TRUE,
    UNKNOWN,
    Arguments,
    Const,
    Context,
    Flag,
    Native,
    Obj,
    RankNumber,
    Value,
    WorldSize,
)
from fsdplint.training import backends, groups, plans, waiting
from fsdplint.training.groups import whole_job as whole_job
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, Condition, Test
from fsdplint_rules.facts import Collective, Shutdown

_SHARD_TESTS = frozenset(("DTensor", "full_tensor", "to_local", "_local_tensor"))


def _start(run: Trace, call: Invocation) -> Value:
    run.use_backend(backends.name_of(call.get("backend")))
    run.started(1 if is_one(run, call.given("size")) else None)
    if not is_single(run, call):
        run.emit(Collective(run.at(call.site), "start", call.name, makes_default_group=True))
    return NONE


def is_one(run: Trace, count: Value | None) -> bool:
    """By a constant, or because the program raises otherwise."""
    return count is not None and not run.survives(run.pc & ~predicates.compare(run, "==", count, Const(1)))


@effect
def shutdown(run: Trace, call: Invocation) -> Value:
    run.emit(Shutdown(run.at(call.site)))
    if call.arguments.values or call.arguments.keywords:
        return NONE  # it may be another group than the default one
    run.ended = run.entry, run.pc
    return NONE


@effect
def initialized(run: Trace, call: Invocation) -> Value:
    """A job of one process has nothing to report, so there is a group until the program is seen to end it."""
    entry, when = run.ended
    if entry != run.entry or not run.pc.implies(when):
        return TRUE
    last = next((e for e in reversed(run.events) if isinstance(e, Shutdown) or getattr(e, "op", "") == "start"), None)
    return Const(not isinstance(last, Shutdown))


def _tests_below_guard(run: Trace) -> frozenset[Test]:
    """The tests on this path that helpers made after their caller's rank test."""
    if not run.rank_tests or len(run.frames) <= (guard := run.rank_tests[-1]).depth:
        return frozenset()
    return run.pc.tests - guard.outer.tests


def flag_below_guard(run: Trace) -> None:
    """Note what must be assumed of a helper's own tests, for a caller on one rank to get here."""
    below = _tests_below_guard(run)
    words = sorted({word for test in below for word in backends.words_of(run, test)})
    flags = [word for word in words if backends.named(word)]
    if heuristics.BACKEND_FLAG_MAY_BE_OFF(flags):
        run.assumed.append(f"`{flags[0]}` can be set in this run")
    if heuristics.SHARD_TEST_MAY_FAIL(_SHARD_TESTS.intersection(words)):
        run.assumed.append("this caller's tensors are sharded")
    # A test of a value's truth also asks whether it is None, and is no test for an optional value.
    settled = dict(backends.settled(run.pc, below))
    others = {word for test in settled if not backends.is_none_test(run, test) for word in backends.words_of(run, test)}
    present = (test for test, is_none in settled.items() if backends.is_none_test(run, test) and not is_none)
    needed = [word for test in present for word in backends.words_of(run, test) if word not in others]
    if not run.assumed and heuristics.OPTIONAL_MAY_BE_ABSENT(needed):
        run.assumed.append(f"`{needed[0]}` is not None for this caller")


@effect
def rank(run: Trace, call: Invocation) -> Value:
    if is_single(run, call):
        return Const(0)
    group = call.get("group")
    if not run.pc.implies(whole_job(run, group)):
        return groups.rank_in(run, group or NONE)
    return RankNumber(call.option("scope", "global"))


@effect
def is_first(run: Trace, call: Invocation) -> Value:
    return TRUE if is_single(run, call) else Flag(predicates.first(call.option("scope", "global")))


@effect
def world_size(run: Trace, call: Invocation) -> Value:
    if is_single(run, call):
        return Const(1)
    group = call.get("group")
    return WorldSize() if run.pc.implies(whole_job(run, group)) else groups.size_of(run, group or NONE)


@effect
def first_only(run: Trace, call: Invocation) -> Value:
    """A decorator under which other ranks skip the function."""
    function, passes = call.need("function"), predicates.first(call.option("scope", "global"))

    def guarded(arguments: Arguments) -> Value:
        with run.under(run.pc, Guard(call.site, len(run.frames) + 1)):
            result = run.cases([(run.pc & passes, function)], lambda callee: calls.call(run, callee, arguments))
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
    op, work = call.option("op", call.row.short), None
    if under := call.option("under"):
        plans.each(run, call, lambda plan: meet(run, call, op, plan, under))
    elif not is_single(run, call) and not _is_local(run, call):
        event = Collective(run.at(call.site, _when(run, call)), op, call.name, result_dropped=call.arguments.dropped)
        if heuristics.FLAG_OF_OTHER_BACKEND(backends.needs_unused_wrapper(run, _tests_below_guard(run))):
            event = Collective(event.at, "?")
        work = waiting.issue(run, call, _by_group(run, event, call.get("group")))
    if (shared := call.given("shared")) is not None:
        escapes.share(run, shared)
    if call.option("keeps"):
        for value in call.arguments.all():
            escapes.escape(run, value, call.site, reshapes=False)
    sent = call.arguments.values[0].value if call.arguments.values else call.receiver
    return work or contents.holding(run.unknown(SHARED), contents.of_part(sent) if sent else UNKNOWN)


def _when(run: Trace, call: Invocation) -> Condition:
    when = run.pc
    if (needed := call.get("when")) is not None:
        when &= predicates.truth(run, needed)
    if (off := call.get("unless")) is not None:
        when &= ~predicates.truth(run, off)
    return when


def _by_group(run: Trace, event: Collective, group: Value | None) -> list[Collective]:
    everyone, at = whole_job(run, group), event.at
    found: list[Collective | None] = [groups.on_all_ranks(run, replace(event, at=replace(at, when=at.when & everyone)))]
    for when, option in run.split(group) if group and at.when.meets(~everyone) else ():
        if (part := when & at.when & ~everyone).possible:
            found.append(groups.on_subgroup(run, replace(event, at=replace(at, when=part)), option))
    return [each for each in found if each and each.at.when.possible]


def _is_local(run: Trace, call: Invocation) -> bool:
    if call.given("source") is not None and call.get("source") is None:
        return True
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


def is_single(run: Trace, call: Invocation) -> bool:
    if run.world_size == 1:
        return True
    plans = run.split(call.runner.plan) if call.runner else []
    return bool(plans) and all(getattr(plan, "single", False) for _, plan in plans)
