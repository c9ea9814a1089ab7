"""Effects of optimizers and schedulers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from fsdplint.interpreter import classes, containers, hints, predicates
from fsdplint.interpreter.values import (
    NONE,
    TRUE,
    Arguments,
    Bound,
    Const,
    Dict,
    Func,
    Obj,
    Partial,
    Proxy,
    Scope,
    Seq,
    Value,
    atoms,
    pack,
    sample,
)
from fsdplint.training import facts, modules
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Group, Optim, Sched, Weights, WrappedOptimizer
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Build, Framework, How, Optimizer, Scheduler, Step, Use
from fsdplint_rules.places import Site

OPTIMIZER = "torch.optim.Optimizer"
SCHEDULER = "torch.optim.lr_scheduler.LRScheduler"
_ALWAYS_CURRENT = 2**62  # an order after every wrap, so that the optimizer is never taken to be stale
_FACTORY_NAME = re.compile(r"(create|build|make|get|init|setup)_\w*optimizer(_v\d)?$")
_FUNCTIONS = (Func, Partial, Bound)
_OPTIMIZER_NAME = re.compile(r"optim|adam|sgd|lion|lamb$|muon|shampoo", re.IGNORECASE)
_MAKES_STATE = re.compile(r"state(?!_dict)|moments|step", re.IGNORECASE)
_SCHEDULER_NAME = re.compile(r"[Ss]chedul|LR$")


def _report(run: Trace, kind: type[Build | Step], value: Value, site: Site) -> None:
    for when, thing in facts.of(run, value):
        if isinstance(thing, Optimizer | Scheduler):
            run.emit(kind(run.at(site, when), thing))


def confirm(run: Trace, value: Value) -> None:
    """It is used as an optimizer, so it is one."""
    for option in atoms(value):
        if isinstance(option, Obj) and isinstance(option.role, Optim) and not option.role.sure:
            option.role.sure = True


def training(run: Trace, value: Value, model: Value) -> Value:
    """What a value is in a call that takes it as this model's optimizer. That says nothing of other paths."""

    def one(option: Value) -> Value:
        if not isinstance(option, Obj):
            return option
        role = (
            Optim(run.key(("optimizer", option.key)), None, stepped=None) if hints.is_unknown(option) else option.role
        )
        if not isinstance(role, Optim) or role.weights is not None:
            return option
        return replace(option, kind=OPTIMIZER, role=replace(role, weights=Weights(model, _ALWAYS_CURRENT), sure=True))

    return run.each(value, one) if _is_model(model) else value


def recognize(run: Trace, result: Obj, arguments: Arguments) -> None:
    """What unknown code makes from parameters may be an optimizer; from an optimizer, a scheduler."""
    values = arguments.all()
    for value in values if heuristics.NAMED_LIKE_A_STEP(_MAKES_STATE.search(result.name)) else ():
        _may_have_state(value)
    given = (modules.weights_of(run, value) for value in values if modules.weights_in(value))
    if weights := next((found for found in given if found and not found.name), None):
        sure = heuristics.NAMED_OPTIMIZER(_OPTIMIZER_NAME.search(result.name))
        result.kind, result.role = (
            OPTIMIZER,
            Optim(run.number(), _telling_site(run, arguments.site), weights, sure=sure),
        )
    elif (held := next(filter(is_optimizer, values), None)) and heuristics.NAMED_SCHEDULER(
        _SCHEDULER_NAME.search(result.name)
    ):
        result.kind, result.role = SCHEDULER, Sched(run.number(), arguments.site, held, positioned=None)
    elif (model := next(filter(_is_model, values), None)) and heuristics.NAMED_OPTIMIZER(
        _FACTORY_NAME.match(result.name)
    ):
        result.kind, result.role = OPTIMIZER, Optim(run.number(), arguments.site, Weights(model, run.number()))
    else:
        return
    _report(run, Build, result, arguments.site)


def _telling_site(run: Trace, site: Site) -> Site:
    """A factory that builds anything from a config is no place for a finding: its caller is."""
    for frame in reversed(run.frames):
        if frame.func is None or frame.site is None or any(map(_OPTIMIZER_NAME.search, frame.func.function.words)):
            break
        site = frame.site
    return site


def is_optimizer(value: Value) -> bool:
    return any(isinstance(option, Obj) and isinstance(option.role, Optim) for option in atoms(value))


def _is_model(value: Value) -> bool:
    return any(map(modules.net_of, atoms(value)))


def _class_name(obj: Obj) -> str:
    return obj.cls.node.name if obj.cls else (obj.kind or "").rpartition(".")[2]


@effect
def optimizer(run: Trace, call: Invocation) -> Value:
    obj = call.new()
    obj.kind = obj.kind if OPTIMIZER in run.library.lineage(obj.kind or "") else OPTIMIZER
    has_state = (
        predicates.decided(run, call.get("momentum"), False) if call.option("stateless") else obj.cls is None or None
    )
    weights = modules.weights_of(run, call.need("parameters"))
    obj.role = Optim(run.number(), obj.source, weights, _class_name(obj), has_state)
    _report(run, Build, obj, obj.source or call.site)
    return obj


@effect
def scheduler(run: Trace, call: Invocation) -> Value:
    obj, held, position = call.new(), call.need("optimizer"), call.get("position")
    kind = run.narrow(call.given("kind") or NONE)
    name = "get_constant_schedule" if isinstance(kind, Const) and kind.value == "constant" else _class_name(obj)
    obj.kind = obj.kind if SCHEDULER in run.library.lineage(obj.kind or "") else SCHEDULER
    confirm(run, held)
    if call.instance is not None and len(call.arguments.values) > 1:
        position = position or call.arguments.values[-1].value
    from_start = position is None or (isinstance(position, Const) and position.value == -1)
    obj.role = Sched(
        run.number(), obj.source, held, name, False if from_start else True if call.slot("position") else None
    )
    factor = call.given("factor")
    obj.role.keeps_rate = isinstance(factor, Const) and factor.value == 1
    given = (option for value in call.arguments.all() for option in containers.members(run, value))
    obj.role.functions = tuple(each for value in given for each in atoms(value) if isinstance(each, _FUNCTIONS))
    run.notes.schedules[obj.role.id] = pack(*call.arguments.all(), *facts.used_by(obj.role.functions))
    # `SequentialLR` and its kin step and save the schedulers that they are given.
    for value in call.arguments.all():
        for slot in getattr(run.narrow(value), "slots", ()):
            if isinstance(inner := getattr(getattr(slot, "value", None), "role", None), Sched):
                inner.positioned = None
    _report(run, Build, obj, obj.source or call.site)
    return pack(obj, run.counter()) if call.option("with_length") else obj


@effect
def step(run: Trace, call: Invocation) -> Value:
    value = call.need("value")
    confirm(run, value)
    for option in atoms(value):
        role = option.role if isinstance(option, Obj) else None
        if isinstance(role, Sched) and call.arguments.values and role.class_name != "ReduceLROnPlateau":
            role.positioned = True
    _report(run, Step, value, call.site)
    if isinstance(scaler := call.receiver, Obj) and not scaler.role and (fact := facts.stateful(run, scaler)):
        enabled = predicates.truth(run, scaler.attrs.get("enabled", TRUE))
        run.emit(Use(run.at(call.site, run.pc & enabled), fact, How.SCALE))
    for option in atoms(value):
        if isinstance(option, Obj) and isinstance(option.role, Optim):
            option.role.stepped = True
    return run.unknown()


def own_step(run: Trace, value: Obj, site: Site) -> None:
    """An optimizer of the project's own class steps without any library call."""
    if isinstance(value.role, Optim):
        _report(run, Step, value, site)
        value.role.stepped = True


def own_method(run: Trace, scheduler: Obj, role: Sched, name: str) -> None:
    """A method of the project's that takes a value before the loop may tell the schedule its step."""
    method = classes.find(run, scheduler.cls, name) if scheduler.cls else None
    if isinstance(method, Func) and len(method.function.code().parameters) > 1 and not name.startswith("__"):
        role.positioned = role.positioned or None


@effect
def groups(run: Trace, call: Invocation) -> Value:
    """`param_groups`, through which code can point an optimizer at new parameters."""
    role = call.receiver.role if isinstance(call.receiver, Obj) else None
    if not isinstance(role, Optim):
        return run.unknown()
    if not call.row.attribute:
        role.repointed = run.number()
    return sample(Obj(run.number(), role=Group(role)))


@effect
def moments(run: Trace, call: Invocation) -> Value:
    """`state`, which a program can fill without a step."""
    _may_have_state(call.receiver)
    return run.unknown()


def _may_have_state(value: Value | None) -> None:
    for option in atoms(value) if value else ():
        if isinstance(option, Obj) and isinstance(option.role, Optim):
            option.role.stepped = option.role.stepped or None


def group_entry(run: Trace, group: Group, key: Value) -> Value:
    if not isinstance(key, Const) or key.value == "params":
        group.optimizer.repointed = _ALWAYS_CURRENT
    return run.unknown()


def through(run: Trace, value: Obj, framework: Framework) -> Obj:
    """A framework's wrapper of an optimizer."""
    confirm(run, value)
    wrapper = WrappedOptimizer(
        run.number(), kind=value.kind, role=value.role, via=framework, born=run.pc, source=value.source
    )
    wrapper.attrs["optimizer"] = value
    return wrapper


def unreachable(run: Trace) -> tuple[int, ...]:
    """The optimizers that were built so far, and that no variable leads to any more."""
    lost = {event.value.id for event in run.events if isinstance(event, Build) and isinstance(event.value, Optimizer)}
    pending: list[Value | Scope] = [*run.modules.values(), *(frame.scope for frame in run.frames)]
    seen = set[Value | Scope]()
    while pending and lost:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if isinstance(value, Obj) and isinstance(value.role, Optim):
                lost.discard(value.role.id)
            pending += _referents(value)
    return tuple(sorted(lost))


def _referents(value: Value | Scope) -> Iterable[Value | Scope]:
    match value:
        case Scope():
            kept = [held for name, held in value.names.items() if not heuristics.UNDERSCORE_DISCARDS(name == "_")]
            return [*kept, value.parent] if value.parent else kept
        case Obj():
            return [*value.attrs.values(), *([value.role.optimizer] if isinstance(value.role, Sched) else [])]
        case Seq() | Dict():
            return [slot.value for slot in (value.slots if isinstance(value, Seq) else value.slots.values())]
        case Proxy():
            return [value.inner]
        case Func():
            return [value.scope]
        case Bound():
            return [value.receiver]
        case Partial():
            return [value.callee, *value.arguments.all()]
    return atoms(value)
