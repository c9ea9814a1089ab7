"""The tests that decide whether a node runs, and what is left of them once the rank does not count."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from fsdplint.fixing import nodes, templates
from fsdplint.fixing.tree import Tree

# Only ever a reason for caution: which tests depend on the rank is for the analysis to say.
_RANK_WORD = re.compile(
    r"(?<!lora_)(?<![a-z])rank|main_proc|master|is_(\w+_)?(main|zero|primary|chief|leader|root)|process_(index|zero)"
    r"|is_?[a-z]*[a-z]rank",
    re.IGNORECASE,
)
_OPPOSITES = {cst.Equal: "!=", cst.NotEqual: "==", cst.Is: "is not", cst.IsNot: "is", cst.In: "not in", cst.NotIn: "in"}


@dataclass(frozen=True)
class Test:
    node: cst.BaseExpression
    outcome: bool | None  # what it must give for the node to run; None where that is not so simple
    statement: cst.CSTNode  # the one that holds it, among those around and above the node
    leaves: bool = False  # it guards a `return`, `continue` or `break` above the node


def tests_over(tree: Tree, node: cst.CSTNode) -> list[Test]:
    """Within the node's function, in the order in which they are made."""
    found: list[Test] = []
    for child, parent in tree.ascent(node):
        if isinstance(parent, cst.IndentedBlock | cst.Module) and child in parent.body:
            found[:0] = [test for statement in tree.earlier(child) for test in _exit_tests(tree, statement)]
        elif branch := _branch(child, parent):
            found.insert(0, Test(*branch, tree.statements(parent)[0]))
    return found


def operands(test: cst.CSTNode) -> list[cst.CSTNode]:
    """What is left when `and`, `or` and `not` are taken apart."""
    if isinstance(test, cst.BooleanOperation):
        return operands(test.left) + operands(test.right)
    return operands(test.expression) if _is_negation(test) and isinstance(test, cst.UnaryOperation) else [test]


@nodes.remembered
def mentions_rank(node: cst.CSTNode) -> bool:
    spellings = (each.value for each in nodes.walk(node) if isinstance(each, cst.Name | cst.SimpleString))
    return any(_RANK_WORD.search(each) for each in spellings)


def is_under_rank_test(tree: Tree, node: cst.CSTNode, known: Collection[cst.CSTNode] = ()) -> bool:
    found = (each for test in tests_over(tree, node) for each in operands(test.node))
    return any(mentions_rank(each) or any(each.deep_equals(other) for other in known) for each in found)


def conjuncts(tree: Tree, test: cst.CSTNode, outcome: bool, ignored: Collection[cst.CSTNode]) -> list[str]:
    """Conditions that all hold when the test has this outcome for some value of the ignored operands."""
    if test in ignored:
        return []
    if not any(each in ignored for each in operands(test)):
        return [_condition(tree, test, outcome)]
    if isinstance(test, cst.UnaryOperation):
        return conjuncts(tree, test.expression, not outcome, ignored)
    both = nodes.expect(test, cst.BooleanOperation)
    left, right = (conjuncts(tree, side, outcome, ignored) for side in (both.left, both.right))
    if isinstance(both.operator, cst.And) == outcome:
        return left + right
    return [f"{conjunction(left)} or {conjunction(right)}"] if left and right else []


def conjunction(conditions: list[str]) -> str:
    def operand(code: str) -> str:
        node = templates.expression(code)
        loose = isinstance(getattr(node, "operator", None), cst.Or) or isinstance(node, cst.IfExp | cst.Lambda)
        return f"({code})" if loose and not node.lpar and len(conditions) > 1 else code

    return " and ".join(map(operand, conditions))


def _condition(tree: Tree, test: cst.CSTNode, outcome: bool) -> str:
    if outcome:
        return templates.fitted(tree.source(test), test, set_off=True)
    if _is_negation(test) and isinstance(test, cst.UnaryOperation):
        return _condition(tree, test.expression, True)
    if isinstance(test, cst.Comparison) and len(test.comparisons) == 1 and "\n" not in tree.source(test):
        (other,) = test.comparisons
        if opposite := _OPPOSITES.get(type(other.operator)):
            return f"{tree.source(test.left)} {opposite} {tree.source(other.comparator)}"
    return "not " + templates.fitted(tree.source(test), test, set_off=False)


def _is_negation(node: cst.CSTNode) -> bool:
    return isinstance(getattr(node, "operator", None), cst.Not)


def _branch(child: cst.CSTNode, parent: cst.CSTNode) -> tuple[cst.BaseExpression, bool | None] | None:
    if isinstance(parent, cst.If | cst.IfExp) and child is not parent.test:
        return parent.test, child is parent.body
    if isinstance(parent, cst.BooleanOperation) and child is parent.right:
        return parent.left, isinstance(parent.operator, cst.And)
    if isinstance(parent, cst.While) and child is not parent.test:
        return parent.test, None
    return (parent.subject, None) if isinstance(parent, cst.Match) and child is not parent.subject else None


@nodes.remembered
def _exits(statement: cst.CSTNode) -> Sequence[cst.CSTNode]:
    return list(nodes.exits(statement))


def _exit_tests(tree: Tree, statement: cst.CSTNode) -> Iterator[Test]:
    found = _exits(statement)
    if len(found) == 1 and isinstance(statement, cst.If) and _ends_a_branch(tree, found[0], statement):
        yield Test(statement.test, not tree.holds(statement.body, found[0]), statement, leaves=True)
        return
    for way_out in found:
        steps = [step for step in tree.ascent(way_out) if tree.holds(statement, step[1])]
        tests = [branch[0] for step in steps if (branch := _branch(*step))]
        # An exit under no test, as in an `except`, still stands in the way.
        yield from (Test(test, None, statement, leaves=True) for test in tests or [cst.Name("True")])


def _ends_a_branch(tree: Tree, way_out: cst.CSTNode, statement: cst.If) -> bool:
    branches = [statement.body, *([statement.orelse.body] if isinstance(statement.orelse, cst.Else) else [])]
    return any(branch.body[-1] in (way_out, tree.parent(way_out)) for branch in branches)
