"""The decision diagrams, against truth tables."""

import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from fsdplint_rules.conditions import ALWAYS, NEVER, Rank, Test, holds, only

FLAGS = 4
WORLDS = list(itertools.product((False, True), repeat=FLAGS))
FORMULAS = st.recursive(
    st.integers(0, FLAGS - 1),
    lambda inner: st.tuples(st.sampled_from("&|~"), inner, inner),
    max_leaves=8,
)


def build(formula, tests):
    if isinstance(formula, int):
        return holds(tests[formula])
    op, left, right = formula[0], build(formula[1], tests), build(formula[2], tests)
    return left & right if op == "&" else left | right if op == "|" else ~left


def truth(formula, world):
    if isinstance(formula, int):
        return world[formula]
    op, left, right = formula[0], truth(formula[1], world), truth(formula[2], world)
    return left and right if op == "&" else left or right if op == "|" else not left


def value(condition, tests, world):
    while condition.test is not None:
        condition = condition.yes if world[tests.index(condition.test)] else condition.no
    return condition is ALWAYS


@settings(derandomize=True, deadline=None, max_examples=300)
@given(FORMULAS, FORMULAS)
def test_operations_agree_with_truth_tables(first, second):
    tests = [Test() for _ in range(FLAGS)]
    one, other = build(first, tests), build(second, tests)
    table = [(truth(first, world), truth(second, world)) for world in WORLDS]
    assert [value(one, tests, world) for world in WORLDS] == [a for a, _ in table]
    assert one.meets(other) == any(a and b for a, b in table)
    assert one.implies(other) == all(b for a, b in table if a)
    assert (one is other) == all(a == b for a, b in table)
    assert one.given(other) & other is one & other


def test_a_rank_test_leaves_each_rank_its_own_condition():
    flag = holds(Test())
    guard = only(Rank.MAIN) | flag
    assert (guard.on(Rank.MAIN), guard.on(Rank.PEER)) == (ALWAYS, flag)
    assert (guard & ~flag).ranks == (Rank.MAIN,)
    assert only(Rank.MAIN) & only(Rank.PEER, Rank.REMOTE) is NEVER
