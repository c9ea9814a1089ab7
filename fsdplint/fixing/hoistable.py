"""What must leave a rank test for a collective to be made by all ranks, and whether it can."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import libcst as cst

from fsdplint.fixing import callees, guards, nodes, purity, scopes, templates
from fsdplint.fixing.callers import Call, Calls
from fsdplint.fixing.draft import Draft
from fsdplint.fixing.guards import Test
from fsdplint.fixing.nodes import require
from fsdplint.fixing.purity import Kind
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Tree

# Experiment trackers are started on one rank, and are None or hollow on the others.
_ONE_RANK_ONLY = re.compile(r"wandb|mlflow|neptune|comet|tracker|\.logger\.|\bexperiment\b|writer\.", re.IGNORECASE)
_OF_THE_GROUP = frozenset({"is_initialized", "is_available"})


@dataclass(frozen=True, eq=False)
class Lift:
    """An expression that is computed beforehand into the variable `name`, or, with no name, a whole statement."""

    tree: Tree
    node: cst.CSTNode
    ranks: tuple[cst.CSTNode, ...]  # the operands of tests that depend on the rank
    top: cst.CSTNode  # the statement that holds the first of those
    name: str = ""
    code: str = ""  # of the expression
    needed: bool = False  # it is no collective, but an assignment that one reads

    @cached_property
    def statement(self) -> cst.CSTNode:
        return self.tree.statements(self.node)[0]

    @cached_property
    def tests(self) -> list[Test]:
        start = self.tree.start(self.top)
        return [test for test in guards.tests_over(self.tree, self.node) if self.tree.start(test.statement) >= start]

    @cached_property
    def conditions(self) -> list[str]:
        """What all ranks test in place of `tests`."""
        require(all(test.outcome is not None for test in self.tests))
        found = {test: guards.conjuncts(self.tree, test.node, bool(test.outcome), self.ranks) for test in self.tests}
        ranked = [test for test in self.tests if any(each in self.ranks for each in guards.operands(test.node))]
        # Some rank passes `rank == 0 or x` whatever x is, unless another test lets only the other ranks get there.
        exact = (len(found[t]) == sum(each not in self.ranks for each in guards.operands(t.node)) for t in ranked)
        require(len(ranked) <= 1 or all(exact))
        return [condition for conditions in found.values() for condition in conditions]

    @cached_property
    def frames(self) -> list[cst.CSTNode]:
        """The statements around it, outermost first, from the block of `top` on."""
        around = self.tree.statements(self.node)
        depth = next(i for i, each in enumerate(around) if self.tree.parent(each) is self.tree.parent(self.top))
        return around[depth:0:-1]

    @cached_property
    def passed(self) -> list[cst.CSTNode]:
        """The statements that run between the start of `top` and this."""
        start = self.tree.start(self.top)
        return [each for each in Place(self.tree, self.node).passed() if self.tree.start(each) >= start]

    @cached_property
    def contexts(self) -> list[cst.WithItem]:
        """Those that it must take along."""
        items = [item for frame in self.frames if isinstance(frame, cst.With) for item in frame.items]
        modes = [item for item in items if purity.kind(self.tree, item.item) is Kind.MODE]
        others = (purity.kind(self.tree, item.item) for item in items if item not in modes)
        require(all(self.name and kind is Kind.RESOURCE for kind in others) and not any(item.asname for item in modes))
        return modes

    @cached_property
    def overtaken(self) -> list[cst.Call]:
        """The calls of its own statement that come before it, and that it passes wherever it goes."""
        start = self.tree.start(self.node)
        return [call for call in nodes.calls(self.statement) if self.name and self.tree.end(call) <= start]

    @cached_property
    def computed(self) -> list[cst.CSTNode]:
        """The code that all ranks will run, its conditions aside. The collective, or what holds it, comes first."""
        if self.name:
            return [templates.expression(self.code), *self.contexts]
        if isinstance(self.statement, cst.With):
            return [*(item.item for item in self.statement.items), *self.contexts]
        small = self.tree.small(self.node)
        return [
            small.value if isinstance(small, cst.Expr | cst.Assign | cst.AnnAssign) and small.value else small,
            *self.contexts,
        ]

    @cached_property
    def reads(self) -> set[str]:
        read = (*self.computed, *map(templates.expression, self.conditions))
        return {dotted for each in read for dotted in nodes.reads(each)}


def for_call(draft: Draft, tree: Tree, call: cst.CSTNode, ranks: Sequence[cst.CSTNode]) -> Lift:
    node = _with_its_comprehension(tree, call)
    lift = Lift(tree, node, tuple(ranks), _top(tree, node, ranks))
    parent = tree.parent(node)
    if isinstance(parent, cst.Expr | cst.WithItem):
        return lift
    assigned = nodes.assignment(lift.statement)
    if assigned and assigned[1] is node and _is_private(lift, assigned[0]):
        return lift
    lift = _named(draft, lift, tree.source(node))
    draft.put(tree, *tree.bounds(node), lift.name)
    return lift


def for_code(draft: Draft, tree: Tree, node: cst.CSTNode, code: str, ranks: Sequence[cst.CSTNode]) -> Lift:
    """For new code, which will be used at the node under the lift's name."""
    require(_with_its_comprehension(tree, node) is node)
    return _named(draft, Lift(tree, node, tuple(ranks), _top(tree, node, ranks)), code)


def with_needs(lift: Lift) -> Iterator[Lift]:
    """The lift, and the assignments under the guard that it reads. Raises `Unfit` if other ranks cannot run them."""
    _check_code(lift)
    carried = [each for each in lift.passed if any(nodes.within(r, w) for w in nodes.changes(each) for r in lift.reads)]
    for statement in carried:
        assigned = nodes.assignment(statement)
        require(assigned and _is_private(lift, assigned[0]))
        assert assigned is not None
        decides = any(nodes.overlap(nodes.writes(statement), nodes.reads(test.node)) for test in lift.tests)
        require(
            purity.is_uniform(lift.tree, assigned[1]) if decides else not purity.unknown_calls(lift.tree, assigned[1])
        )
        yield from with_needs(Lift(lift.tree, assigned[1], lift.ranks, lift.top, needed=True))
    for dotted in lift.reads:
        if not any(nodes.root(dotted) in nodes.writes(statement) for statement in carried):
            check_on_all_ranks(Place(lift.tree, lift.top), dotted, lift.ranks)
    yield lift


def _named(draft: Draft, lift: Lift, code: str) -> Lift:
    if "optim" in code.partition("(")[0] and "state" in code:
        wishes: tuple[str, ...] = ("optimizer_state", "full_optimizer_state")
    else:
        wishes = ("state_dict", "full_state_dict") if "state_dict" in code else ("gathered",)
    name = scopes.fresh_name(lift.tree, lift.node, wishes, draft.names)
    draft.names.add(name)
    return replace(lift, name=name, code=templates.fitted(code, templates.expression(code), set_off=True))


def _with_its_comprehension(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    require(isinstance(tree.scope(node), cst.FunctionDef | cst.Module))
    whole = [node, *(parent for _, parent in tree.ascent(node) if isinstance(parent, cst.BaseComp))][-1]
    require(not isinstance(whole, cst.GeneratorExp))
    return whole


def _top(tree: Tree, node: cst.CSTNode, ranks: Sequence[cst.CSTNode]) -> cst.CSTNode:
    tests = guards.tests_over(tree, node)
    holders = {each: test.statement for test in tests for each in guards.operands(test.node)}
    require(ranks and all(each in holders for each in ranks))
    for loop in (each for each in tree.statements(node) if isinstance(each, nodes.LOOPS)):
        # A rank that leaves the loop alone would miss the collectives of later rounds.
        leaving = (each for each in nodes.exits(loop.body) if not isinstance(each, cst.Continue))
        require(not any(guards.is_under_rank_test(tree, each, ranks) for each in leaving))
    for each in holders:
        require(each in ranks or not guards.mentions_rank(each))
    return min((holders[each] for each in ranks), key=tree.start)


def is_rank_alone(tree: Tree, operand: cst.CSTNode, undecided: Sequence[Call], calls: Calls) -> bool:
    """Raises `Unfit` for a test such as `due = rank == 0 and step % 100 == 0`: without it, every step would gather.

    The analysis found that the collective also depends on the `undecided` tests, on its way through `calls`.
    """
    places = scopes.assignments_to(tree, operand, nodes.path(operand)) if nodes.path(operand) else []
    places = [each for each in places if nodes.path(each) == nodes.path(operand)]
    values = [found[1] for each in places if (found := nodes.assignment(tree.statements(each)[0]))]
    parts = [part for value in values for part in guards.operands(value)] or [operand]
    require(len(parts) == max(len(values), 1) or all(map(_is_about_ranks, parts)))
    alone = guards.mentions_rank(operand) or all(map(_is_about_ranks, parts))
    require(alone or not any(call.args for part in parts for call in nodes.calls(part)))
    if isinstance(operand, cst.Comparison) or _is_a_frameworks_flag(operand):
        return alone
    # A flag or a predicate may hold more than its name says, in its own assignment or in a function off the way.
    stack = [home.scope(node) for home, node in (*calls, (tree, operand))]
    tests = ((home, node) for home, node in undecided if not nodes.words(node) & _OF_THE_GROUP)
    return alone and not any(
        any(home.holds(value, node) for value in values) or not (home.scope(node) in stack or _stops(home, node))
        for home, node in tests
    )


def _is_a_frameworks_flag(node: cst.CSTNode) -> bool:
    row = callees.library().anywhere.get(node.attr.value) if isinstance(node, cst.Attribute) else None
    return row is not None and row.effect == "is_first"


def _stops(tree: Tree, test: cst.CSTNode) -> bool:
    """It only decides whether the program goes on."""
    code = list(nodes.executed(tree.statements(test)[0]))
    ends = any(isinstance(each, cst.Raise | cst.Assert) for each in code) or any(nodes.exits(code[0]))
    return ends and not any(isinstance(each, cst.Return) for each in code)


def _is_about_ranks(node: cst.CSTNode) -> bool:
    return guards.mentions_rank(node) or bool(nodes.words(node) & _OF_THE_GROUP)


def _is_private(lift: Lift, target: cst.CSTNode) -> bool:
    """Whether other ranks can be given this variable without any code of theirs seeing it."""
    tree, scope = lift.tree, lift.tree.scope(lift.node)
    if not isinstance(target, cst.Name) or scopes.owner(tree, target, target.value) is not scope:
        return False
    start = tree.start(lift.top)
    guarded = [later for each in tree.statements(target) if tree.start(each) > start for later in tree.later(each)]
    uses = [node for name, node in scopes.mentions(tree, scope, target.value) if name == target.value]
    if any(start <= tree.start(use) < tree.start(target) for use in uses):
        return False
    if _is_unset(lift, target):
        return all(tree.scope(use) is scope for use in uses)
    stores = set(nodes.targets(scopes.inside(scope)))
    outside = (use for use in uses if use not in stores and not any(tree.holds(each, use) for each in guarded))
    return all(tree.scope(use) is scope and _is_assigned_anew(lift, use) for use in outside) and not any(
        isinstance(tree.parent(use), cst.AugAssign) or scopes.is_deleted(tree, use) for use in uses
    )


def _is_unset(lift: Lift, target: cst.Name) -> bool:
    """Other ranks have no value under this name, so code of theirs that reads or deletes it would fail."""
    tree, scope = lift.tree, lift.tree.scope(target)
    given = isinstance(scope, cst.FunctionDef) and target.value in nodes.parameters(scope)
    found = scopes.in_force(Place(tree, lift.top), target.value, list(scopes.bindings(scope, target.value)))
    own = tree.later(lift.statement)
    others = (each for each in found if each is not target and not any(tree.holds(line, each) for line in own))
    return not given and all(scopes.is_deleted(tree, each) for each in others)


def _is_assigned_anew(lift: Lift, use: cst.Name) -> bool:
    end = max(lift.tree.end(each) for each in (lift.top, lift.statement))
    since = (each for each in Place(lift.tree, use).passed() if lift.tree.start(each) > end)
    return any(scopes.always_binds(each, use.value) for each in since)


def _check_code(lift: Lift) -> None:
    tested = [templates.expression(condition) for condition in lift.conditions]
    require(all(purity.is_uniform(lift.tree, each, lift.node) for each in tested))
    # A rank test may be dropped or repeated, and the code goes above it.
    for each in (*lift.computed, *tested, *lift.ranks):
        require(not any(isinstance(node, cst.NamedExpr | cst.Await | cst.Yield) for node in nodes.walk(each)))
    require(not any(_ONE_RANK_ONLY.search(dotted) for dotted in lift.reads))
    # Code that shares its line, as in `with x: f()` or `g(); f()`, is among neither the frames nor what is passed.
    for child, parent in lift.tree.ascent(lift.node):
        if isinstance(parent, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            require(child is parent.body[0] and isinstance(lift.statement, cst.SimpleStatementLine | cst.If))
    require(not isinstance(lift.statement, cst.While))
    for frame in lift.frames:
        require(isinstance(frame, cst.If | cst.With) or (lift.name and _in_try_body(lift, frame)))


def _in_try_body(lift: Lift, frame: cst.CSTNode) -> bool:
    return isinstance(frame, cst.Try) and lift.tree.holds(frame.body, lift.node)


def check_on_all_ranks(place: Place, dotted: str, ranks: Sequence[cst.CSTNode]) -> None:
    """Raises `Unfit` if only some ranks have a value under this name."""
    tree = place.tree
    require(scopes.is_bound(place, nodes.root(dotted)))
    for target in scopes.in_force(place, dotted, scopes.assignments_to(tree, place.node, dotted)):
        assigned = nodes.assignment(tree.statements(target)[0])
        require(not (assigned and chooses_by_rank(assigned[1])))
        require(not guards.is_under_rank_test(tree, target, ranks) or _set_in_both_branches(tree, target, dotted))


def chooses_by_rank(value: cst.CSTNode) -> bool:
    return any(isinstance(each, cst.IfExp) and guards.mentions_rank(each.test) for each in nodes.walk(value))


def _set_in_both_branches(tree: Tree, target: cst.CSTNode, dotted: str) -> bool:
    """As when rank 0 loads a model and the others build an empty one."""
    name = nodes.path(target)
    choice = next((each for each in tree.statements(target) if isinstance(each, cst.If)), None)
    if not name or choice is None or not scopes.always_binds(choice, name):
        return False
    assigned = filter(None, (nodes.assignment(each) for each in nodes.executed(choice)))
    return all(nodes.reads(value) for each, value in assigned if nodes.path(each) == name)
