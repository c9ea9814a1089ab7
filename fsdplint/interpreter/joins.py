"""Joins the values that an expression has on different paths, keeping only the differences that can matter."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable

from fsdplint.interpreter import contents, limits
from fsdplint.interpreter.values import (
    CLOCK,
    DATA,
    MISSING,
    RANDOM,
    SHARED,
    Choice,
    Const,
    Dict,
    Obj,
    Proxy,
    RankNumber,
    Text,
    Value,
    WorldSize,
    taint_of,
)
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, any_of

Options = list[tuple[Condition, Value]]
Unknown = Callable[[Value, int], Obj]  # makes an unknown value that stands for this one, with this taint
Join = Callable[[Obj, list[tuple[Condition, Obj]]], None]


def merged(options: Options, known: Condition, unknown: Unknown, join: Join) -> Value:
    flat: Options = []
    for condition, value in options:
        condition = condition.given(known)
        for inner, option in value.options if isinstance(value, Choice) else ((ALWAYS, value),):
            when = condition & inner
            if flat and _same(flat[-1][1], option):
                flat[-1] = (flat[-1][0] | when, option)
            elif flat and _is_blank(option) and _is_blank(flat[-1][1]):
                both = Choice((flat[-1], (when, option)))
                flat[-1] = (flat[-1][0] | when, _any_of(both, unknown))
            elif when is not NEVER:
                flat.append((when, option))
        if condition is ALWAYS:
            break
    if len(flat) < 2:
        return flat[0][1] if flat else unknown(MISSING, 0)
    if (rank := _rank_or_fallback(flat)) is not None and heuristics.RANK_OR_CONSTANT():
        return rank
    if len(flat) > limits.KINDS:
        flat = _without_repeats(flat)
    if len(flat) > limits.KINDS:
        flat = _without_variety(flat, unknown, join)
    if len(flat) > limits.ALTERNATIVES:
        flat = _within_bound(flat, unknown)
    return Choice((*flat[:-1], (ALWAYS, flat[-1][1]))) if len(flat) > 1 else flat[0][1]


def _any_of(choice: Choice, unknown: Unknown) -> Obj:
    return contents.holding(unknown(choice, taint_of(choice)), contents.of(choice))


def _within_bound(options: Options, unknown: Unknown) -> Options:
    """Objects with a role are the last to go. What goes leaves an unknown value under its condition."""
    rest = _any_of(Choice(tuple(options)), unknown)
    telling = [case for case in options if getattr(case[1], "role", None) or isinstance(case[1], Proxy | Dict)]
    spare = [case for case in options if case not in telling]
    if not telling or options.index(telling[-1]) < limits.ALTERNATIVES - 1:
        return [*options[: limits.ALTERNATIVES - 1], (ALWAYS, rest)]
    rest.made_of = contents.of_all(value for _, value in spare)
    kept: Options = []
    for is_telling, group in itertools.groupby(options, telling.__contains__):
        cases = list(group)
        kept += cases if is_telling else [(any_of(when for when, _ in cases), rest)]
    if len(kept) <= limits.ALTERNATIVES:
        return kept
    return [*kept[: limits.ALTERNATIVES - 1], (ALWAYS, _any_of(Choice(tuple(options)), unknown))]


def _without_repeats(options: Options) -> Options:
    """An object that comes again, or one that the rules cannot tell from it, joins the first."""
    kept: Options = []
    places: dict[Hashable, int] = {}
    for when, value in options:
        role = value.role if isinstance(value, Obj) else None
        place = places.setdefault((role.likeness() if role else None) or value, len(kept))
        if place == len(kept) or not (role or isinstance(value, Proxy)):
            kept.append((when, value))
        else:
            between = any_of(condition for condition, _ in kept[place + 1 :])
            kept[place] = (kept[place][0] | (when & ~between), kept[place][1])
    return kept


def _without_variety(options: Options, unknown: Unknown, join: Join) -> Options:
    """Many objects of one role become one, and many plain values one unknown value."""
    kept: Options = []
    for sort, group in itertools.groupby(options, lambda case: _sort_of(case[1])):
        cases = list(group)
        if sort is None or len(cases) < 3:
            kept += cases
            continue
        value = _any_of(Choice(tuple(cases)), unknown)
        if sort == "role":
            join(value, [(when, option) for when, option in cases if isinstance(option, Obj)])
        kept.append((any_of(when for when, _ in cases), value))
    return kept


def _sort_of(value: Value) -> str | None:
    if isinstance(value, Obj) and value.role and value.role.is_interchangeable():
        return "role"
    if isinstance(value, Obj):
        return None if value.role or value.cls else "plain"
    return "plain" if isinstance(value, Text) or (isinstance(value, Const) and value is not MISSING) else None


def _same(one: Value, other: Value) -> bool:
    if one is other:
        return True
    if isinstance(one, Const) and isinstance(other, Const) and MISSING not in (one, other):
        return one.value == other.value and type(one.value) is type(other.value)
    return False


def _is_blank(value: Value) -> bool:
    """Nothing is known of it, and no other expression is known to give the same."""
    if (
        not isinstance(value, Obj)
        or value.role
        or value.cls
        or value.kind
        or value.owner
        or value.attrs
        or value.optional
    ):
        return False
    return not value.taint & (CLOCK | RANDOM | DATA | SHARED) and not value.refined


def _rank_or_fallback(options: Options) -> Value | None:
    """`get_rank() if distributed else 0` is the rank: a job of one process has nothing to report."""
    found = None
    for _, option in options:
        if isinstance(option, RankNumber | WorldSize):
            if found is not None and getattr(found, "scope", "") != getattr(option, "scope", ""):
                return None
            found = found or option
        elif not (isinstance(option, Const) and option.value in (0, 1, -1, None)):
            return None
    return found
