"""Values that leave the analysis's sight."""

from __future__ import annotations

from fsdplint.analysis import nets, things
from fsdplint.analysis.roles import Future, Group, Loaded, Net, Optim, Snap, Stream, Weights, Wrapping
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import (
    SHARED,
    Bound,
    Choice,
    Dict,
    Flag,
    Func,
    Obj,
    Partial,
    RankNumber,
    Seq,
    Slot,
    Text,
    Value,
    Wrapped,
    atoms,
)
from fsdplint_rules.facts import How, KeyRead, Use, Wait, Wrapper
from fsdplint_rules.places import Site

_MAX_DEPTH = 3


def _inside(value: Value) -> list[Value]:
    if isinstance(value, Choice):
        return atoms(value)
    if isinstance(value, Seq):
        return [slot.value for slot in value.slots]
    if isinstance(value, Dict):
        return [slot.value for slot in value.slots.values()]
    return [value.receiver] if isinstance(value, Bound) else []


def is_tracked(value: Value, depth: int = _MAX_DEPTH) -> bool:
    """Whether what a function does with this value can matter to a rule."""
    if isinstance(value, Obj):
        if value.role is not None:
            return not isinstance(value.role, Stream | Group)
        return bool(value.cls and depth == _MAX_DEPTH) and any(is_tracked(v, 1) for v in value.attrs.values())
    if isinstance(value, Wrapped | RankNumber):
        return True
    if isinstance(value, Flag):
        return value.condition.by_rank
    if isinstance(value, Dict) and value.loaded is not None:
        return True
    return depth > 0 and any(is_tracked(inner, depth - 1) for inner in _inside(value))


def escape(run: Run, value: Value, site: Site | None, reshapes: bool, active: bool = True) -> None:
    """Unknown code gets the value. Code that `reshapes` may shard a model in place or re-point an optimizer."""
    pending, seen = [(value, _MAX_DEPTH + 1)] if active else [], set[Value]()
    while pending:
        value, depth = pending.pop()
        if isinstance(value, Func | Partial) and value not in seen:
            seen.add(value)
            for held in _captured(value):
                escape(run, held, site, reshapes=False, active=_holds_loaded(held))
        elif isinstance(value, Obj | Wrapped | Choice | Seq | Dict | Bound) and value not in seen and depth > 0:
            seen.add(value)
            _escape(run, value, site, reshapes)
            holds = isinstance(value, Obj) and value.cls is not None and not isinstance(value.role, Net)
            inner = list(value.attrs.values()) if holds and isinstance(value, Obj) else _inside(value)
            pending += [(item, depth - (not isinstance(value, Choice))) for item in inner]


def _captured(function: Func | Partial) -> list[Value]:
    if isinstance(function, Partial):
        return function.arguments.all()
    names = function.scope.names
    return [names[word] for word in sorted(function.function.words & names.keys())]


def _holds_loaded(value: Value) -> bool:
    roles = ((option, getattr(option, "role", None)) for option in atoms(value))
    return any(
        isinstance(role, Loaded) or getattr(role if isinstance(role, Snap) else option, "loaded", None)
        for option, role in roles
    )


def _escape(run: Run, value: Value, site: Site | None, reshapes: bool) -> None:
    role = value.role if isinstance(value, Obj) else None
    loaded = role if isinstance(role, Loaded) else getattr(role if isinstance(role, Snap) else value, "loaded", None)
    if loaded is not None:
        run.emit(KeyRead(run.at(site), loaded.load, loaded.keys))
    if isinstance(role, Future):
        run.emit(Wait(run.at(site), role.id, escaped=True))
    elif isinstance(value, Wrapped) or not (role is None or isinstance(role, Weights)):
        for when, thing in things.of(run, value):
            if thing is not None:
                run.emit(Use(run.at(site, when), thing, How.ESCAPE))
    if reshapes and isinstance(role, Optim):
        role.repointed = run.number()
    if reshapes and isinstance(role, Net) and isinstance(value, Obj):
        for view in nets.views(run, value):
            if view.model.wrapper is Wrapper.NONE:
                role.wraps.insert(0, (view.when, Wrapping(None)))


def share(run: Run, *values: Value) -> None:
    """A collective makes these the same on all ranks, in place."""
    for value in values:
        received: dict[int, Slot] = {}
        key = run.number()
        for option in atoms(value):
            if isinstance(option, Obj | Text):
                option.taint = SHARED
                if isinstance(option, Obj):
                    option.key = run.number() if option.cls or option.role else key
                    option.attrs = option.attrs if option.cls or option.role else {}
            elif isinstance(option, Seq):
                count = range(len(option.slots))
                option.slots[:] = [received.setdefault(index, Slot(run.unknown(SHARED))) for index in count]
