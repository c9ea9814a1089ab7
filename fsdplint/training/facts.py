"""Describes a value as the rules know it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from fsdplint.interpreter import classes, limits
from fsdplint.interpreter.values import (
    CLOCK,
    DATA,
    LOCAL_RANK,
    NONE,
    NUMBER,
    RANDOM,
    RANK,
    SHARED,
    Bound,
    Choice,
    Class,
    Const,
    Dict,
    Flag,
    Func,
    Obj,
    Partial,
    RankNumber,
    Seq,
    Text,
    Value,
    WorldSize,
    atoms,
)
from fsdplint.training import modules
from fsdplint.training.objects import (
    Loaded,
    Module,
    Optim,
    RankOwn,
    Sched,
    StateDict,
    Weights,
    Wrapped,
    WrappedOptimizer,
)
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.facts import (
    Foreign,
    Layout,
    Model,
    Optimizer,
    Parameter,
    Plain,
    Scheduler,
    State,
    Stateful,
    Thing,
    Wrapper,
)

DATUM = Plain("value")
_HOLD_DATA = ("argparse.Namespace", "builtins.range", NUMBER)

Cases = list[tuple[Condition, Thing | None]]


def of(run: Trace, value: Value) -> Cases:
    """One description for each way that the value can be here."""
    found = Cases()
    for when, option in run.split(value):
        with run.under(when):
            found += _of(run, option)
    return found


def _of(run: Trace, value: Value) -> Cases:
    role = value.role if isinstance(value, Obj) else None
    if isinstance(value, Wrapped) or isinstance(role, Module):
        return [(view.when, view.model) for view in modules.views(run, value)]
    if isinstance(value, Obj) and isinstance(role, Optim):
        return list(optimizers(run, value, role)) if role.sure else [(run.pc, None)]
    if isinstance(role, Sched):
        inner = [(when, thing if isinstance(thing, Optimizer) else None) for when, thing in of(run, role.optimizer)]
        positioned = any(map(_is_loaded, used_by(role.functions))) or role.positioned
        scheduler = Scheduler(role.id, None, role.class_name, positioned, role.site, role.keeps_rate)
        return [(when, replace(scheduler, optimizer=held)) for when, held in inner]
    if isinstance(role, Weights):
        return _parameters(run, role)
    if isinstance(role, StateDict):
        run.assumed += role.state.taken.assumptions if role.state.taken else ()
        return [(run.pc, None if role.part == "key" else role.state)]
    return [(run.pc, role.fact if isinstance(role, RankOwn) else _plain(run, value))]


def used_by(functions: Iterable[Value]) -> list[Value]:
    """What the functions of a schedule read, such as the step to go on from."""
    used: list[Value] = []
    for function in functions:
        while isinstance(function, Partial | Bound):
            used += function.arguments.all() if isinstance(function, Partial) else [function.receiver]
            function = function.callee
        if isinstance(function, Func):
            words, scope = function.function.words, function.scope
            for names in (scope.names, *([scope.parent.names] if scope.parent else [])):
                used += [names[word] for word in words & names.keys()]
            holders = [option for value in used for option in atoms(value) if isinstance(option, Obj)]
            used += [value for holder in holders for name, value in holder.attrs.items() if name in words]
    return used


def is_number(value: Value) -> bool:
    if isinstance(value, Const):
        return type(value.value) in (int, float)
    return isinstance(value, Obj) and value.kind == NUMBER


def _is_loaded(value: Value) -> bool:
    return any(isinstance(option, Obj) and isinstance(option.role, Loaded) for option in atoms(value))


def _plain(run: Trace, value: Value) -> Thing | None:
    if isinstance(value, Const):
        return Plain(type(value.value).__name__)
    if isinstance(value, Obj) and value.kind == NUMBER:
        return Plain("int")
    if isinstance(value, Obj) and (found := stateful(run, value)):
        return found
    name = None if run.safe_globals else _foreign_name(run, value)
    if name and isinstance(value, Obj):
        held = any(_is_object(run, each) for each in list(value.attrs.values()))
        return Foreign(name, holds_objects=held, site=value.source)
    return Foreign(name) if name else DATUM if _is_datum(run, value) else None


def _is_datum(run: Trace, value: Value) -> bool:
    """Whatever its type, it is no model, optimizer or scheduler."""
    if not isinstance(value, Obj):
        return isinstance(value, Text | Flag | RankNumber | WorldSize)
    if value.role or value.cls:
        return False
    if value.taint & (CLOCK | RANDOM | DATA | SHARED | RANK | LOCAL_RANK):
        return True
    while value.owner is not None and not (value.kind or value.cls or value.role):
        value = value.owner
    return value.kind in _HOLD_DATA or (value.cls is not None and not value.role and _is_options(run, value.cls))


def _is_options(run: Trace, cls: Class) -> bool:
    return heuristics.OPTIONS_ARE_DATA(not classes.has_behaviour(run, cls) and any(classes.fields(run, cls)))


def _is_object(run: Trace, value: Value, depth: int = 3) -> bool:
    """Whether it is, or holds, more than plain data."""
    for option in atoms(value):
        if isinstance(option, Seq | Dict):
            slots = option.slots if isinstance(option, Seq) else option.slots.values()
            if depth and any(_is_object(run, slot.value, depth - 1) for slot in slots):
                return True
        elif (
            isinstance(option, Wrapped)
            or isinstance(getattr(option, "role", None), Module | Optim | Sched)
            or _foreign_name(run, option)
        ):
            return True
    return False


def stateful(run: Trace, value: Obj) -> Stateful | None:
    row = run.library.row(value.kind) if value.kind else None
    if row and value.kind and "stateful" in row.options:
        return Stateful(value.key, row.options["stateful"], value.kind.rpartition(".")[2], value.source)
    if is_stateful(run, value) and value.cls:
        return Stateful(value.key, "object", value.cls.node.name, value.source)
    return None


def is_stateful(run: Trace, value: Obj) -> bool:
    """The project gives it both state dict methods."""
    cls = value.cls
    return cls is not None and all(classes.find(run, cls, name) for name in ("state_dict", "load_state_dict"))


def _foreign_name(run: Trace, value: Value) -> str | None:
    if isinstance(value, Text):
        return "pathlib.PosixPath" if value.is_path else None
    if isinstance(value, Partial):
        return "functools.partial"
    if isinstance(value, Class | Func):
        return value.node.name if isinstance(value, Class) else value.function.name
    if not isinstance(value, Obj):
        return None
    if value.cls is not None:
        bases = classes.names(run, value.cls)
        return None if value.cls.opaque or "TypedDict" in bases or "Protocol" in bases else value.cls.node.name
    row = run.library.row(value.kind) if value.kind else None
    return value.kind if (row and row.options.get("foreign")) or value.kind == "builtins.range" else None


def optimizers(run: Trace, value: Obj, role: Optim) -> list[tuple[Condition, Optimizer]]:
    via = value.via if isinstance(value, WrappedOptimizer) else None
    base = Optimizer(role.id, None, via, None, None, role.stepped, role.has_state, role.class_name, role.site)
    found = []
    model = role.weights.model if role.weights else NONE
    if isinstance(model, Choice) and len(model.options) > limits.KINDS:
        # Its parameters are the same through any wrapper object.
        model = run.choose([(when, modules.core_of(option)) for when, option in model.options], ALWAYS)
    for view in modules.views(run, model):
        since = max(role.weights.order if role.weights else 0, role.repointed)
        wraps = [*(wrap for owner in view.net.upwards() for wrap in owner.wraps), *view.net.inner]
        rest, known = view.when, replace(base, model=view.model)
        for when, wrapping in wraps if view.model.wrapper else ():
            if wrapping.replaces and wrapping.order > since and rest.meets(when):
                when = rest if rest.implies(when) else run.tests.here(when, run.pc, 1)
                found.append((rest & when, replace(known, stale=True, stale_site=wrapping.site)))
                rest &= ~when
        found += [] if rest is NEVER else [(rest, replace(known, stale=False))]
    return found or [(run.pc, base)]


def _parameters(run: Trace, weights: Weights) -> Cases:
    found = Cases()
    for view in [] if weights.named else modules.views(run, weights.model):
        if weights.name:
            rule = modules.excluding_policy(run, view)
            name = f"{view.net.path}.{weights.name}".lstrip(".")
            found.append((view.when, Parameter(name, view.model, rule.site if rule else None, rule is not None)))
        else:
            layout = raw_layout(view.model)
            state = State(weights.order, view.model, layout, "parameters", not weights.copied, weights.copied)
            found.append((view.when, state))
    return found


def raw_layout(model: Model | None) -> Layout | None:
    """How a model's parameters, and so its optimizer's moments, lie on one rank."""
    wrapper = model.wrapper if model else None
    if model is None or wrapper is None:
        return None
    if wrapper is Wrapper.FSDP2:
        return None if model.gathered else Layout.SHARDED
    return Layout.FLAT if wrapper.sharded and not model.gathered else Layout.FULL
