"""Effects of the language and its standard library."""

from __future__ import annotations

from collections.abc import Callable

from fsdplint.analysis import calls, containers, expressions, nets, statements, states
from fsdplint.analysis.effects.invocation import Invocation, effect
from fsdplint.analysis.roles import Loaded, Net, Plan, Snap
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import (
    CLOCK,
    MAYBE_RANK,
    NONE,
    RANDOM,
    Arguments,
    Const,
    Context,
    Dict,
    Native,
    Obj,
    Partial,
    RankNumber,
    Seq,
    Slot,
    Value,
    Wrapped,
    atoms,
    scoped,
)
from fsdplint_rules.facts import Collective, How, PerRank, Use, Wrapper


@effect
def new(run: Run, call: Invocation) -> Value:
    if call.receiver is not None:
        return run.unknown()
    obj = call.new()
    if fields := call.option("fields"):
        names = fields if isinstance(fields, list) else ()
        obj.attrs.update(dict.fromkeys(names, Const(False)) if not call.arguments.more_keywords else {})
        obj.attrs.update((name, slot.value) for name, slot in zip(names, call.arguments.values, strict=False))
        obj.attrs.update((name, slot.value) for name, slot in call.arguments.keywords.items())
    return obj


@effect
def part(run: Run, call: Invocation) -> Value:
    """An object of a library class, which belongs to the same framework object as the receiver."""
    found = Obj(run.number(), call.row.short, kind=call.option("kind"), role=call.runner, born=run.pc)
    if call.runner and (found.kind or "").endswith("Plugin"):
        wrappers = {plan.launch.wrapper if isinstance(plan, Plan) else None for plan in atoms(call.runner.plan)}
        found.built = not wrappers.isdisjoint((Wrapper.FSDP1, Wrapper.FSDP2))
    if found.kind == "argparse.Namespace" and isinstance(call.receiver, Obj):
        found.source = call.receiver.source
    if call.row.attribute and isinstance(call.receiver, Obj):
        call.receiver.attrs[call.row.short] = found
    return found


@effect
def same(run: Run, call: Invocation) -> Value:
    return call.need("value")


@effect
def progress(run: Run, call: Invocation) -> Value:
    """A progress bar yields what it wraps. It is mostly disabled on other ranks, and then does not count."""
    source = call.need("value")
    if isinstance(source, Seq):
        return source
    bar = run.unknown(MAYBE_RANK)
    bar.attrs["[]"] = containers.rounds(run, source, 1)[0]
    return bar


@effect
def constant(run: Run, call: Invocation) -> Value:
    return Const(call.option("value"))


@effect
def partial(run: Run, call: Invocation) -> Value:
    given = call.arguments
    rest = Arguments(call.site, given.values[1:], given.keywords, given.more_values, given.more_keywords)
    return Partial(given.values[0].value, rest) if given.values else run.unknown()


@effect
def submit(run: Run, call: Invocation) -> Value:
    calls.call(run, partial(run, call), Arguments(call.site))
    return run.unknown()


@effect
def copy(run: Run, call: Invocation) -> Value:
    value = call.need("value")
    return _deep_copy(run, value, call, 3) if call.option("deep") else run.each(value, lambda v: _shallow(run, v))


def _shallow(run: Run, value: Value) -> Value:
    return Dict(dict(value.slots), value.open, run.pc) if isinstance(value, Dict) else value


def _deep_copy(run: Run, value: Value, call: Invocation, depth: int) -> Value:
    def one(option: Value) -> Value:
        if isinstance(option, Dict) and depth:
            slots = {k: Slot(_deep_copy(run, s.value, call, depth - 1), s.site, s.key) for k, s in option.slots.items()}
            return Dict(slots, option.open, run.pc)
        if isinstance(option, Wrapped) or (isinstance(option, Obj) and isinstance(option.role, Net)):
            return copy_of_model(run, option, call)
        if isinstance(option, Obj) and isinstance(option.role, Snap):
            return states.copied(run, option)
        is_data = isinstance(option, Const) or (isinstance(option, Obj) and option.role is None)
        return option if is_data or isinstance(getattr(option, "role", None), Loaded) else run.unknown()

    return run.each(value, one)


def copy_of_model(run: Run, model: Value, call: Invocation) -> Value:
    views = nets.views(run, model)
    for view in views:
        run.emit(Use(run.at(call.site, view.when), view.model, How.COPY, call.name))
    twin = run.unknown()
    nets.promote(run, twin)
    if views and all(view.wrapping is None and view.net.plain and view.reference is view.core for view in views):
        core, net = views[0].core, views[0].net
        twin.cls, twin.kind, twin.built = core.cls, core.kind, core.built
        twin.role = Net(run.number(), call.site, classes=net.classes, plain=True, has_parameters=net.has_parameters)
    return twin


@effect
def exit_(run: Run, call: Invocation) -> Value:
    statements.abort(run)
    return NONE


@effect
def unstable(run: Run, call: Invocation) -> Value:
    if (moment := call.get("moment")) is not None:
        return expressions.derived(run, call.row.short, moment)
    return Obj(run.number(), taint=CLOCK if call.option("source") == "clock" else RANDOM, source=call.site)


@effect
def per_rank(run: Run, call: Invocation) -> Value:
    found = Obj(run.number(), role=PerRank(call.option("what")))
    foreign = call.option("foreign")
    return Seq([Slot(found), Slot(Obj(run.number(), kind=foreign))], kind="tuple") if foreign else found


@effect
def spawn(run: Run, call: Invocation) -> Value:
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


def is_single(run: Run, call: Invocation) -> bool:
    if run.world_size == 1:
        return True
    plans = run.split(call.runner.plan) if call.runner else []
    return bool(plans) and all(getattr(plan, "single", False) for _, plan in plans)


@effect
def tolerate(run: Run, call: Invocation) -> Value:
    def leave() -> None:
        run.tolerant -= 1
        run.lenient -= 1

    def enter() -> Callable[[], None]:
        run.tolerant += 1
        run.lenient += 1
        return leave

    return scoped(enter, run.unknown())


@effect
def exit_stack(run: Run, call: Invocation) -> Value:
    stack, leaves = call.new(), list[Callable[[], None]]()

    def push(manager: Value) -> Value:
        if isinstance(manager, Context) and manager.enter:
            leaves.append(manager.enter())
        elif isinstance(manager, Context):
            manager.around(lambda _: None)
        return run.unknown()

    def close() -> None:
        while leaves:
            leaves.pop()()

    stack.attrs["enter_context"] = Native(lambda arguments: run.each(next(iter(arguments.all()), NONE), push))
    return scoped(lambda: close, stack)


@effect
def allow_globals(run: Run, call: Invocation) -> Value:
    run.safe_globals = True
    return run.unknown()
