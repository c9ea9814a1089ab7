"""Values that leave the analysis's sight."""

from __future__ import annotations

from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import limits
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    SHARED,
    Bound,
    Choice,
    Dict,
    Flag,
    Func,
    Obj,
    Partial,
    Proxy,
    RankNumber,
    Seq,
    Slot,
    Text,
    Value,
    atoms,
)
from fsdplint_rules.places import Site


def inside(value: Value) -> list[Value]:
    if isinstance(value, Choice):
        return atoms(value)
    if isinstance(value, Seq):
        return [slot.value for slot in value.slots]
    if isinstance(value, Dict):
        return [slot.value for slot in value.slots.values()]
    return [value.receiver] if isinstance(value, Bound) else []


def is_tracked(value: Value, depth: int = limits.HELD_DEPTH) -> bool:
    """Whether what a function does with this value can matter to a rule."""
    if isinstance(value, Obj):
        if value.role is not None:
            return value.role.tracked
        if value.cls is not None and (value.cls.reach or 0) & EVENT:
            return True
        return bool(value.cls and depth == limits.HELD_DEPTH) and any(is_tracked(v, 1) for v in value.attrs.values())
    if isinstance(value, Proxy | RankNumber):
        return True
    if isinstance(value, Flag):
        return value.condition.by_rank
    if isinstance(value, Dict) and value.role is not None:
        return True
    below = depth - (not isinstance(value, Choice))
    return below >= 0 and any(is_tracked(inner, below) for inner in inside(value))


def escape(run: Run, value: Value, site: Site | None, reshapes: bool, active: bool = True) -> None:
    """Unknown code gets the value. Code that `reshapes` may shard a model in place or re-point an optimizer."""
    pending, seen = [(value, limits.HELD_DEPTH + 1)] if active else [], set[Value]()
    while pending:
        value, depth = pending.pop()
        if isinstance(value, Func | Partial) and value not in seen:
            seen.add(value)
            for held in _captured(value):
                escape(run, held, site, reshapes=False, active=run.hooks.follows_closures(held))
        elif isinstance(value, Obj | Proxy | Choice | Seq | Dict | Bound) and value not in seen and depth > 0:
            seen.add(value)
            run.hooks.escape(value, site, reshapes)
            holds = isinstance(value, Obj) and value.cls is not None and value.role is None
            inner = list(value.attrs.values()) if holds and isinstance(value, Obj) else inside(value)
            pending += [(item, depth - (not isinstance(value, Choice))) for item in inner]


def _captured(function: Func | Partial) -> list[Value]:
    if isinstance(function, Partial):
        return function.arguments.all()
    names = function.scope.names
    return [names[word] for word in sorted(function.function.words & names.keys())]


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
