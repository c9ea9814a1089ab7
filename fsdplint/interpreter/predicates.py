"""Turns truth tests and comparisons into conditions."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Hashable
from typing import Any

from fsdplint.interpreter import classes, strings
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    ANY_RANK,
    MAYBE_RANK,
    MISSING,
    NONE,
    Choice,
    Const,
    Dict,
    External,
    Flag,
    LastRank,
    Obj,
    RankNumber,
    Remainder,
    Seq,
    Text,
    Value,
    WorldSize,
    taint_of,
)
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, Rank, only

_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_DEVICE = re.compile(r"cuda:\d+")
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


def over(run: Run, value: Value, question: Callable[[Value], Condition]) -> Condition:
    """Ask of each alternative. The answer holds wherever `pc` does."""
    if not isinstance(value, Choice):
        return question(run.narrow(value))
    run.saw_rank |= any(when.by_rank for when, _ in value.options)
    answers = []
    for when, option in run.remaining(value):
        answers += [(when, option, question(option))] if run.pc.meets(when) else []
        if run.pc.implies(when):
            break
    answer, exact = answers[-1][2] if answers else NEVER, True
    for when, _, own in reversed(answers[:-1]):
        local = when.given(run.pc)
        when = run.tests.bounded(local)
        joined = (when & own) | (~when & answer)
        answer = run.tests.bounded(joined)
        exact = exact and when is local and answer is joined
    if answer.length and (len(answers) > 2 or not exact):
        for passes, opposite in ((answer, NEVER), (~answer, ALWAYS)):
            if excluded := tuple(option for _, option, own in answers if own is opposite):
                value.ruled_out = (*value.ruled_out[-7:], (run.pc & passes, excluded))
    return answer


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
        if value.role and (filled := run.hooks.filled(value)):
            return filled
        if value.built and value.cls and any(classes.find(run, value.cls, name) for name in ("__bool__", "__len__")):
            return run.tests.new(("true", value.key))
        return ALWAYS if value.built else _is_set(run, value)
    if isinstance(value, Seq | Dict):
        slots = value.slots if isinstance(value, Seq) else value.slots.values()
        if value.open or (run.loops and not slots):
            return run.tests.new((value, len(slots)))
        filled = NEVER
        for slot in slots:
            filled |= present(run, slot.value)
        return filled
    if isinstance(value, External):
        return run.tests.new(value.name, name=value.name)
    return ALWAYS


def present(run: Run, value: Value) -> Condition:
    return over(run, value, lambda option: NEVER if option is MISSING else ALWAYS)


def _is_set(run: Run, value: Obj) -> Condition:
    absent = _is_none(run, value)
    is_true = run.tests.new(("true", value.key), value.taint, value.name)
    return is_true & ~absent


def _is_none(run: Run, value: Obj) -> Condition:
    # Whether a loss is None does not depend on the data.
    return NEVER if value.built else run.tests.new(("none", value.key), value.taint & ANY_RANK, "no " + value.name)


def compare(run: Run, op: str, left: Value, right: Value) -> Condition:
    if op in _NEGATED:
        return ~compare(run, _NEGATED[op], left, right)
    answer = over(run, left, lambda one: over(run, right, lambda other: _compare(run, op, one, other)))
    if answer.by_rank and right is NONE and isinstance(left, Choice):
        return _none_on_all_ranks(run, left) or answer
    return answer


def _none_on_all_ranks(run: Run, value: Choice) -> Condition | None:
    """Ranks that each hold a value of their own differ on None only where one is seen to be given it."""
    given = over(run, value, lambda option: known(isinstance(option, Const) and option.value is None))
    return None if given.given(run.pc).by_rank else given | run.tests.new(("none", value))


def _compare(run: Run, op: str, left: Value, right: Value) -> Condition:
    if op == "in":
        return _contains(run, right, left)
    op = "==" if op == "is" else op
    if op == "==" and isinstance(left, Remainder) and isinstance(right, Const) and right.value == 0:
        run.guess = "the rank is divided by more than 1"
        return first("local")
    if op == "==" and isinstance(left, RankNumber) and left.scope == "global" and isinstance(right, LastRank):
        run.guess = left.guess or run.guess
        return only(Rank.PEER)
    if isinstance(left, Const | External) and not isinstance(right, Const):
        op, left, right = _MIRRORED[op], right, left
    names_device = isinstance(right, Const) and isinstance(right.value, str) and _DEVICE.fullmatch(right.value)
    if names_device and (isinstance(left, Obj) or (isinstance(left, Text) and not left.rank)):
        return run.tests.new(frozenset((key_of(run, left), key_of(run, right))), MAYBE_RANK)
    answer = _against_constant(run, op, left, right) if isinstance(right, Const | External) else None
    if answer is not None:
        return answer
    if op == "==" and left is right:
        return ALWAYS
    taint = taint_of(left) | taint_of(right)
    one, other = key_of(run, left), key_of(run, right)
    if op == "==":
        return run.tests.new(frozenset((one, other)), taint)
    below = run.tests.new(("<", one, other) if op in ("<", ">=") else ("<", other, one), taint)
    return below if op in ("<", ">") else ~below


def _against_constant(run: Run, op: str, left: Value, right: Const | External) -> Condition | None:
    if isinstance(left, Obj):
        if op != "==" and isinstance(right, Const) and type(right.value) is int and 0 <= right.value <= 2:
            at_least = _at_least(run, left, right.value + (op in (">", "<=")))
            return at_least if op in (">", ">=") else ~at_least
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
        return run.tests.new(("none", left.name)) if isinstance(left, External) and not _named(left) else NEVER
    if isinstance(left, External) and op == "==" and isinstance(constant, str):
        # A member of a string enum. Only of Accelerate's is it known that each value is its name.
        alike = left.name.lower().endswith(f".{constant.lower()}")
        return known(alike) if alike or left.name.startswith("accelerate.") else None
    if isinstance(left, Flag) and isinstance(constant, int) and constant in (0, 1):
        holds = _truth(run, left)
        return (holds & known(_ORDERINGS[op](1, constant))) | (~holds & known(_ORDERINGS[op](0, constant)))
    if isinstance(left, Text) and left.rank and isinstance(constant, str) and op == "==":
        spelled = strings.rank_spelled(left, constant)
        return NEVER if spelled is None else _against_constant(run, op, left.rank, Const(spelled))
    number = int(constant) if isinstance(constant, str) and constant.lstrip("-").isdecimal() else constant
    if isinstance(left, RankNumber) and isinstance(number, int):
        run.guess = left.guess or run.guess
        return _rank_against(run, op, left.scope, number)
    if isinstance(left, WorldSize) and isinstance(number, int):
        run.saw_size = True
        answers = {_ORDERINGS[op](size, number) for size in (2, max(2, number), number + 2**20)}
        return known(answers.pop()) if len(answers) == 1 else None
    return None


def _named(value: External) -> bool:
    """It looks like a class or a member of an enum."""
    return value.name.rpartition(".")[2][:1].isupper()


def known(answer: bool) -> Condition:
    return ALWAYS if answer else NEVER


def _rank_against(run: Run, op: str, scope: str, number: int) -> Condition | None:
    if number > 0 and op == "==":
        # A program that names its ranks one by one may have named them all.
        remote = only(Rank.REMOTE) & run.tests.new(("rank", number)) if scope == "global" else NEVER
        return only(Rank.REMOTE if scope == "node" else Rank.PEER) | remote
    others = {_ORDERINGS[op](rank, number) for rank in (1, 2**20)}
    if len(others) > 1:
        return None
    return (first(scope) & known(_ORDERINGS[op](0, number))) | (~first(scope) & known(others.pop()))


def _at_least(run: Run, value: Obj, bound: int) -> Condition:
    """A count, such as of devices, against a small number. It agrees with the other such tests of that count."""
    earlier = run.tests.counts.setdefault(value.key, {})
    if (">=", bound) not in earlier:
        found = run.tests.new(None, value.taint, value.name)
        for (op, number), condition in earlier.items():
            found = found | condition if number >= bound else found & (condition if op == ">=" else ~condition)
        earlier[">=", bound] = found
    return earlier[">=", bound]


def count_up(run: Run, depth: Obj, step: Const) -> None:
    """What a context manager adds to counts how deep it is nested, so it is now at least one."""
    if step.value == 1:
        run.tests.counts[depth.key] = {(">=", 1): ALWAYS}
        run.tests.by_recipe.update({("true", depth.key): ALWAYS, ("none", depth.key): NEVER})


def _equals(run: Run, value: Obj, constant: Const | External) -> Condition:
    if isinstance(constant, Const) and constant.value is None:
        return _is_none(run, value)
    if isinstance(constant, Const) and isinstance(constant.value, bool):
        return _truth(run, value) if constant.value else ~_truth(run, value)
    recipe = ("equals", value.key, key_of(run, constant))
    if recipe not in run.tests.by_recipe:
        # One value equals at most one constant.
        label = constant.name if isinstance(constant, External) else str(constant.value)
        others = run.tests.equalities.get(value.key, NEVER)
        is_set = _truth(run, value)
        agrees = ~is_set if isinstance(constant, Const) and not constant.value else is_set
        run.tests.by_recipe[recipe] = run.tests.new(None, value.taint, f"{value.name} {label}") & ~others & agrees
        if isinstance(constant, Const) and type(constant.value) is int:
            earlier = run.tests.counts.setdefault(value.key, {})
            for (op, bound), condition in earlier.items():
                if op == ">=":
                    run.tests.by_recipe[recipe] &= condition if constant.value >= bound else ~condition
            earlier["==", constant.value] = run.tests.by_recipe[recipe]
        run.tests.equalities[value.key] = others | run.tests.by_recipe[recipe]
    return run.tests.by_recipe[recipe]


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
    found = run.tests.new(recipe, (taint_of(item) | taint_of(container)) & ANY_RANK, name)
    filled = run.hooks.filled(container) if isinstance(container, Obj) and container.role else None
    return found & filled if filled else found
