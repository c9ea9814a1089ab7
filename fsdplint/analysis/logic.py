"""Turns truth tests and comparisons into conditions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any

from fsdplint.analysis.roles import Snap
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import (
    ANY_RANK,
    CLOCK,
    DATA,
    MAYBE_RANK,
    MISSING,
    Choice,
    Const,
    Dict,
    External,
    Flag,
    Obj,
    RankNumber,
    Seq,
    Text,
    Value,
    WorldSize,
    taint_of,
)
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, Rank, Test, holds, only

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_NEGATED = {"!=": "==", "is not": "is", "not in": "in"}
_ZERO_ON = {"global": (Rank.MAIN,), "local": (Rank.MAIN, Rank.REMOTE), "node": (Rank.MAIN, Rank.PEER)}


def first(scope: str) -> Condition:
    """This rank is number 0 of the job or of its node, or it is on node 0."""
    return only(*_ZERO_ON[scope])


def key_of(run: Run, value: Value) -> Hashable:
    if isinstance(value, Obj):
        return value.key
    if isinstance(value, Const):
        return (value.value,)
    if isinstance(value, External):
        return value.name
    if isinstance(value, Text):
        return ("text", value.text)
    if isinstance(value, RankNumber):
        return value.scope
    if isinstance(value, Choice) and not isinstance(narrow := run.narrow(value), Choice):
        return key_of(run, narrow)
    return "size" if isinstance(value, WorldSize) else value


def undecided(run: Run, recipe: Hashable | None = None, taint: int = 0, name: str = "") -> Condition:
    """A test that may go either way. Tests with one recipe go the same way."""
    found = run.tests.get(recipe)
    if found is None:
        local = "clock" if taint & CLOCK else "data" if taint & DATA else None
        test = Test(run.test_site, bool(taint & ANY_RANK), local)
        run.test_names[test] = name
        found = holds(test)
        if recipe is not None:
            run.tests[recipe] = found
    return found


def over(run: Run, value: Value, question: Callable[[Value], Condition]) -> Condition:
    """Ask of each alternative. The answer holds wherever `pc` does."""
    if not isinstance(value, Choice):
        return question(run.narrow(value))
    possible = {id(option) for _, option in run.split(value)}
    options = [(when, option) for when, option in value.options if id(option) in possible] or [value.options[-1]]
    answer = question(options[-1][1])
    for when, option in reversed(options[:-1]):
        when = bounded(run, when.given(run.pc))
        answer = bounded(run, (when & question(option)) | (~when & answer))
    return answer


def narrowed(run: Run, path: Condition, condition: Condition) -> Condition:
    """`path & condition`. On a long path, one that mixes tests can double its size, so it is summed up first."""
    if len(path.tests) <= 2 * run.precision:
        return path & condition
    return path & bounded(run, condition.given(path), min(2, run.precision))


def bounded(run: Run, condition: Condition, limit: int | None = None) -> Condition:
    """A condition of many tests becomes one new test: exact ones would grow without bound."""

    def summary(part: Condition) -> Condition:
        if len(part.tests) <= (run.precision if limit is None else limit):
            return part
        if ~part in run.tests:
            return ~run.tests[~part]
        hidden = MAYBE_RANK if any(test.may_hide_rank for test in part.tests) else 0
        names = " ".join(sorted({run.test_names.get(test, "") for test in part.tests}))
        return undecided(run, part, hidden, f"mixed {names}"[:400])

    return condition.by_cases(summary)


def truth(run: Run, value: Value) -> Condition:
    return over(run, value, lambda option: _truth(run, option))


def decided(run: Run, value: Value | None, default: bool | None = None) -> bool | None:
    """The truth of an argument, if it is the same on all paths here."""
    if value is None:
        return default
    condition = truth(run, value)
    return True if run.pc.implies(condition) else None if run.pc.meets(condition) else False


def _truth(run: Run, value: Value) -> Condition:
    if isinstance(value, Const):
        return ALWAYS if value.value else NEVER
    if isinstance(value, Flag):
        run.guess = value.guess or run.guess
        return value.condition
    if isinstance(value, RankNumber):
        run.guess = value.guess or run.guess
        return ~first(value.scope)
    if isinstance(value, Obj):
        if isinstance(value.role, Snap) and not value.role.part:
            return ~value.role.state.empty_on
        return ALWAYS if value.built else _is_set(run, value)
    if isinstance(value, Seq | Dict):
        slots = value.slots if isinstance(value, Seq) else value.slots.values()
        if value.open or (run.loops and not slots):
            return undecided(run, (value, len(slots)))
        filled = NEVER
        for slot in slots:
            filled |= present(run, slot.value)
        return filled
    if isinstance(value, External):
        return undecided(run, value.name, name=value.name)
    return ALWAYS


def present(run: Run, value: Value) -> Condition:
    return over(run, value, lambda option: NEVER if option is MISSING else ALWAYS)


def _is_set(run: Run, value: Obj) -> Condition:
    absent = _is_none(run, value)
    return undecided(run, ("true", value.key), value.taint, value.name) & ~absent


def _is_none(run: Run, value: Obj) -> Condition:
    # Whether a loss is None does not depend on the data.
    return NEVER if value.built else undecided(run, ("none", value.key), value.taint & ANY_RANK, "no " + value.name)


def compare(run: Run, op: str, left: Value, right: Value) -> Condition:
    if op in _NEGATED:
        return ~compare(run, _NEGATED[op], left, right)
    return over(run, left, lambda one: over(run, right, lambda other: _compare(run, op, one, other)))


def _compare(run: Run, op: str, left: Value, right: Value) -> Condition:
    if op == "in":
        return _contains(run, right, left)
    op = "==" if op == "is" else op
    if isinstance(left, Const | External) and not isinstance(right, Const):
        op, left, right = _MIRRORED[op], right, left
    answer = _against_constant(run, op, left, right) if isinstance(right, Const | External) else None
    if answer is not None:
        return answer
    if op == "==" and left is right:
        return ALWAYS
    taint = taint_of(left) | taint_of(right)
    one, other = key_of(run, left), key_of(run, right)
    if op == "==":
        return undecided(run, frozenset((one, other)), taint)
    below = undecided(run, ("<", one, other) if op in ("<", ">=") else ("<", other, one), taint)
    return below if op in ("<", ">") else ~below


def _against_constant(run: Run, op: str, left: Value, right: Const | External) -> Condition | None:
    if isinstance(left, Obj):
        return _equals(run, left, right) if op == "==" else None
    if isinstance(right, External):
        siblings = isinstance(left, External) and left.name.rpartition(".")[0] == right.name.rpartition(".")[0]
        return known(left.name == right.name) if siblings and isinstance(left, External) and op == "==" else None
    constant = right.value
    if isinstance(left, Const):
        try:
            return known(_ORDERINGS[op](left.value, constant))
        except TypeError:
            return NEVER
    if constant is None:
        return undecided(run, ("none", left.name)) if isinstance(left, External) and not _named(left) else NEVER
    if isinstance(left, External) and op == "==" and left.name.lower().endswith(f".{constant}".lower()):
        return ALWAYS  # a member of a string enum
    if isinstance(left, Flag) and op == "==" and constant in (True, False):
        return _truth(run, left) if constant else ~_truth(run, left)
    number = int(constant) if isinstance(constant, str) and constant.lstrip("-").isdecimal() else constant
    if isinstance(left, RankNumber) and isinstance(number, int):
        run.guess = left.guess or run.guess
        return _rank_against(op, left.scope, number)
    if isinstance(left, WorldSize) and isinstance(number, int):
        answers = {_ORDERINGS[op](size, number) for size in (2, max(2, number), number + 2**20)}
        return known(answers.pop()) if len(answers) == 1 else None
    return None


def _named(value: External) -> bool:
    """It looks like a class or a member of an enum."""
    return value.name.rpartition(".")[2][:1].isupper()


def known(answer: bool) -> Condition:
    return ALWAYS if answer else NEVER


def _rank_against(op: str, scope: str, number: int) -> Condition | None:
    if number > 0 and op == "==":
        return only(Rank.REMOTE if scope == "node" else Rank.PEER)
    others = {_ORDERINGS[op](rank, number) for rank in (1, 2**20)}
    if len(others) > 1:
        return None
    return (first(scope) & known(_ORDERINGS[op](0, number))) | (~first(scope) & known(others.pop()))


def _equals(run: Run, value: Obj, constant: Const | External) -> Condition:
    if isinstance(constant, Const) and constant.value is None:
        return _is_none(run, value)
    if isinstance(constant, Const) and isinstance(constant.value, bool):
        return _truth(run, value) if constant.value else ~_truth(run, value)
    recipe = ("equals", value.key, key_of(run, constant))
    if recipe not in run.tests:
        # One value equals at most one constant.
        label = constant.name if isinstance(constant, External) else str(constant.value)
        others = run.equalities.get(value.key, NEVER)
        is_set = _truth(run, value)
        agrees = ~is_set if isinstance(constant, Const) and not constant.value else is_set
        run.tests[recipe] = undecided(run, None, value.taint, f"{value.name} {label}") & ~others & agrees
        run.equalities[value.key] = others | run.tests[recipe]
    return run.tests[recipe]


def _contains(run: Run, container: Value, item: Value) -> Condition:
    if isinstance(container, Seq) and not container.open and container.slots and len(container.slots) <= 8:
        found = NEVER
        for slot in container.slots:
            found |= compare(run, "==", item, slot.value)
        return found
    if isinstance(item, Const):
        if isinstance(container, Dict) and item.value in container.slots:
            return present(run, container.slots[item.value].value)
        if isinstance(container, Dict) and not container.open and not run.loops:
            return NEVER
        if isinstance(container, External) and item.value in run.library.environment:
            return ALWAYS
        if isinstance(container, Const) and isinstance(container.value, str) and isinstance(item.value, str):
            return known(item.value in container.value)
    recipe = ("in", key_of(run, item), key_of(run, container))
    name = str(item.value) if isinstance(item, Const) else ""
    return undecided(run, recipe, (taint_of(item) | taint_of(container)) & ANY_RANK, name)
