"""Rewrites a rank test so that every rank makes the collectives in it, and the rest stays guarded.

Code goes above the test where nothing that it passes can tell. Otherwise the guarded block is cut at that point, so
that the guarded rank does everything in the order it did.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import libcst as cst

from fsdplint.fixing import collectives, guards, lifetimes, nodes, purity, text
from fsdplint.fixing.draft import Draft, Slot
from fsdplint.fixing.hoistable import Lift, with_needs
from fsdplint.fixing.nodes import expect, require
from fsdplint.fixing.purity import Kind


def hoist(draft: Draft, wanted: Iterable[Lift]) -> None:
    groups: dict[cst.CSTNode, dict[object, Lift]] = {}
    repeated: set[cst.CSTNode] = set()
    for lift in wanted:
        if _is_barrier(lift) and any(test.leaves for test in lift.tests):
            require(lift.top not in repeated)  # the draft would take two like lines for one
            repeated.add(lift.top)
            _repeat_at_exits(draft, lift)
            continue
        for each in with_needs(lift):
            draft.lifts.append(each)
            groups.setdefault(each.top, {}).setdefault(each.name or each.statement, each)
    for group in groups.values():
        _Guard(draft, sorted(group.values(), key=lambda lift: lift.tree.end(lift.node))).rewrite()


class _Guard:
    def __init__(self, draft: Draft, lifts: Sequence[Lift]) -> None:
        self.draft = draft
        self.tree, self.top = lifts[0].tree, lifts[0].top
        self.indent = self.tree.indent(self.top)
        self.moved = {lift.statement for lift in lifts if not lift.name}
        require(not any(lift.name and lift.statement in self.moved for lift in lifts))
        count = next((index for index, lift in enumerate(lifts) if not self._can_rise(lift)), len(lifts))
        self.rising, self.staying = lifts[:count], lifts[count:]

    def rewrite(self) -> None:
        lifts = [*self.rising, *self.staying]
        require(all(self.tree.statement(lift.node) is lift.statement for lift in lifts if not lift.name))
        used_up = [lift.statement for lift in lifts if lift.name and not nodes.writes(lift.statement)]
        if any(statement in lift.passed for lift in lifts if lift.name for statement in used_up):
            self.draft.doubts.append("what was gathered in turn is then in memory at once")
        if self._nest():
            return
        if self.staying and not self.tree.holds(self.top, self.staying[0].node):
            self._postpone_exit()
            return
        vanishing = self._vanishing()
        code = self._code(self.rising, self.indent)
        self.draft.insert_before(self.tree, self.top, code, above_remarks=self.top not in vanishing)
        if self.staying:
            self._cut()
        self._release(lifts, self.indent, 0)
        self._remove(vanishing)

    def _passed(self, lift: Lift) -> list[cst.CSTNode]:
        return [each for each in lift.passed if each not in self.moved]

    def _can_rise(self, lift: Lift) -> bool:
        passed = self._passed(lift)
        if lift.needed:
            return True
        if _is_barrier(lift):  # it is there for order, also against the work of the ranks in another branch
            return not passed and not any(map(_has_branches, (self.top, *lift.frames)))
        if isinstance(lift.statement, cst.With) and not lift.name:
            return not passed
        # Only the guarded rank would change its shard, and the gathered weights would be a mixture.
        require(not any(purity.changes_weights(self.tree, each) for each in passed))
        require(not nodes.overlap(_gathered(lift), (dotted for each in passed for dotted in purity.cast_objects(each))))
        kinds = {kind for each in passed for kind in purity.effects(self.tree, each, lift.ranks)}
        ordered = Kind.TIMED in kinds if _only_gathers(lift) else max(kinds, default=0) > Kind.MODE
        return not ordered and not self._needs_the_work(lift)

    def _needs_the_work(self, lift: Lift) -> bool:
        """Whether the other ranks' part of the call may depend on what the guarded rank does before it."""
        passed = self._passed(lift)
        most = max((kind for each in passed for kind in purity.effects(self.tree, each, lift.ranks)), default=0)
        if not _only_gathers(lift):
            checks = (isinstance(node, cst.Raise | cst.Assert) for each in passed for node in nodes.executed(each))
            return most > Kind.TIMED or any(checks)
        changed = {dotted for each in passed for dotted in nodes.changes(each)}
        return most is Kind.UNKNOWN or nodes.overlap(_gathered(lift), changed)

    def _nest(self) -> bool:
        """`if rank == 0 and due:` becomes `if due:` around the collectives and `if rank == 0:`."""
        tree, top, first = self.tree, self.top, (self.rising or self.staying)[0]
        if not isinstance(top, cst.If) or top.orelse or not isinstance(top.body, cst.IndentedBlock) or self.staying:
            return False
        parts = _conjuncts(top.test)
        ranked = [each for each in parts if any(operand in first.ranks for operand in guards.operands(each))]
        shared = guards.conjuncts(tree, top.test, True, first.ranks)
        inside = all(
            tree.holds(top.body, lift.node) and lift.conditions[: len(shared)] == shared for lift in self.rising
        )
        if (
            not shared
            or not inside
            or any(operand not in first.ranks for each in ranked for operand in guards.operands(each))
        ):
            return False
        vanishing = self._vanishing()
        kept = [each for each in top.body.body if each not in vanishing]
        inner = tree.indent(top.body.body[0])
        header = (
            f"{inner}if {guards.conjunction([c for each in ranked for c in guards.conjuncts(tree, each, True, ())])}:\n"
        )
        start = tree.line_end(tree.masked.index(":", tree.end(top.test)))
        self.draft.put(tree, *tree.bounds(top.test), guards.conjunction(shared))
        self.draft.put(
            tree, start, start, self._code(self.rising, inner, len(shared)) + header * bool(kept), Slot.BEFORE
        )
        gone = sorted(self._extent(each) for each in vanishing - {top} if not self._inside(each, vanishing - {top}))
        for left, right in (*gone, (tree.lines(top)[1],) * 2):
            self.draft.indent(tree, start, left, inner)
            self.draft.put(tree, left, right, "")
            start = right
        self._release(self.rising, inner, len(shared))
        return True

    def _cut(self) -> None:
        tree, top = self.tree, expect(self.top, cst.If)
        require(not any(nodes.exits(top)) and all(tree.holds(top, lift.node) for lift in self.staying))
        tested = {dotted for lift in self.staying for test in lift.tests for dotted in nodes.reads(test.node)}
        require(not nodes.overlap(tested, nodes.changes(top)))
        # What the guarded rank did before may now race with the others, or have changed only its own shard.
        self.draft.delayed += [lift for lift in self.staying if not _is_barrier(lift) and self._needs_the_work(lift)]
        last = [lift for lift in self.staying if self._is_last(lift)]
        self.draft.insert_after(tree, top, self._code(last, self.indent))
        middle = [lift for lift in self.staying if lift not in last]
        for statement in dict.fromkeys(lift.statement for lift in middle):
            self._interrupt(statement, [lift for lift in middle if lift.statement is statement])

    def _postpone_exit(self) -> None:
        """`if rank != 0: return` moves below the collective, and what lay between gets the opposite test."""
        tree, top, first = self.tree, expect(self.top, cst.If), self.staying[0]
        way_out = nodes.only(tree.body(top))
        if any(isinstance(each, cst.Continue) for each in nodes.exits(top)) and first.name:
            self.draft.doubts.append("all ranks keep the result in memory until the next round")
        require(isinstance(way_out, cst.SimpleStatementLine) and not top.orelse and not nodes.calls(way_out))
        require(len(first.tests) == 1 and not first.conditions and not first.frames)
        require(all(lift.statement is first.statement for lift in self.staying))
        between = [each for each in first.passed[1:] if each not in self.moved]
        require(not any(nodes.overlap(nodes.changes(each), nodes.reads(top)) for each in between))
        self.draft.delayed += filter(self._needs_the_work, self.staying)
        header = f"{self.indent}if {guards.conjunction(guards.conjuncts(tree, top.test, False, ()))}:\n"
        self.draft.put(tree, *tree.lines(top), self._code(self.rising, self.indent) + header)
        for statement in between:
            self.draft.indent(tree, *tree.lines(statement, remarks=True), self.indent)
        ends = first.statement in self.moved and not tree.later(first.statement)
        at_the_end = (
            ends and isinstance(tree.parent(tree.parent(top) or top), cst.FunctionDef) and not nodes.words(way_out)
        )
        leaving = "" if at_the_end else tree.text[slice(*tree.lines(top))]
        self.draft.insert_before(tree, first.statement, self._code(self.staying, self.indent) + leaving)
        self._remove(self.moved)

    def _is_last(self, lift: Lift) -> bool:
        below = (each for holder in (*lift.frames[1:], lift.statement) for each in self.tree.later(holder))
        return not lift.name and all(each in self.moved for each in below)

    def _interrupt(self, statement: cst.CSTNode, lifts: list[Lift]) -> None:
        """Leave the tests before this statement, and make them again after it."""
        tree, frames = self.tree, [expect(frame, cst.If) for frame in lifts[0].frames]
        require(frames and all(not frame.orelse for frame in frames))
        require(all(len(tree.block(frame)) == 1 for frame in frames[1:]))
        require(any(each not in self.moved for each in tree.earlier(statement)))
        resumed = statement if statement not in self.moved else tree.later(statement)[0]
        headers = "".join(f"{tree.indent(frame)}if {tree.source(frame.test)}:\n" for frame in frames)
        self.draft.insert_before(
            tree, statement, self._code(lifts, self.indent) + headers * (resumed not in self.moved)
        )

    def _code(self, lifts: Sequence[Lift], indent: str, settled: int = 0) -> str:
        """`settled` conditions hold already. Lifts in a row share the headers that they have in common."""
        code, previous = "", list[str]()
        for lift in lifts:
            conditions = lift.conditions[settled:]
            headers = [f"if {guards.conjunction(conditions)}:"] if conditions else []
            headers += [f"with {', '.join(map(self.tree.source, lift.contexts))}:"] if lift.contexts else []
            common = len(previous) if previous == headers[: len(previous)] else 0
            code += "".join(f"{indent}{self.tree.unit * at}{headers[at]}\n" for at in range(common, len(headers)))
            code += text.shifted(
                self._lines(lift), self.tree.indent(lift.statement), indent + self.tree.unit * len(headers)
            )
            previous = headers
        return code

    def _lines(self, lift: Lift) -> str:
        tree, statement = self.tree, lift.statement
        if lift.name:
            old = tree.indent(lift.node)
            code = text.shifted(old + lift.code, old, tree.indent(statement)).lstrip()
            return f"{tree.indent(statement)}{lift.name} = {code}\n"
        start, end = tree.lines(statement, remarks=True)
        if not isinstance(statement, cst.With):
            return tree.text[start:end]
        require(not any(nodes.exits(statement)) and not any(test.leaves for test in lift.tests))
        split, inner = tree.lines(tree.body(statement)[0], remarks=True)[0], tree.indent(tree.body(statement)[0])
        ranked = [test for test in lift.tests if any(each in lift.ranks for each in guards.operands(test.node))]
        guard = guards.conjunction([c for t in ranked for c in guards.conjuncts(tree, t.node, bool(t.outcome), ())])
        body = text.shifted(tree.text[split:end], inner, inner + tree.unit)
        return f"{tree.text[start:split]}{inner}if {guard}:\n{body}"

    def _release(self, lifts: Sequence[Lift], indent: str, settled: int) -> None:
        for lift in lifts:
            lifetimes.release(self.draft, lift, indent, sure=not lift.conditions[settled:])

    def _vanishing(self) -> set[cst.CSTNode]:
        """The moved statements, and the clauses around them that are left with nothing to do."""
        gone = set(self.moved)
        for statement in sorted(self.moved, key=self.tree.start, reverse=True):
            for block, owner in self.tree.ascent(statement):
                if not isinstance(block, cst.IndentedBlock):
                    continue
                orelse = getattr(owner, "orelse", None)
                emptied = all(each in gone for each in block.body) and (orelse is None or orelse in gone)
                if emptied and self.tree.holds(self.top, owner) and isinstance(owner, cst.If | cst.Else | cst.With):
                    gone.add(owner)
        return gone

    def _inside(self, node: cst.CSTNode, others: set[cst.CSTNode]) -> bool:
        return any(parent in others for _, parent in self.tree.ascent(node))

    def _extent(self, node: cst.CSTNode) -> tuple[int, int]:
        return self.tree.lines(node, remarks=node in self.moved)

    def _remove(self, vanishing: set[cst.CSTNode]) -> None:
        for node in vanishing:
            if self._inside(node, vanishing):
                continue
            block = self.tree.parent(node)
            siblings = list(block.body) if isinstance(block, cst.IndentedBlock) and node is not self.top else []
            hollow = siblings[-1:] == [node] and all(each in vanishing for each in siblings)
            self.draft.put(self.tree, *self._extent(node), f"{self.tree.indent(node)}pass\n" * hollow)


def _conjuncts(test: cst.CSTNode) -> list[cst.CSTNode]:
    if isinstance(test, cst.BooleanOperation) and isinstance(test.operator, cst.And):
        return _conjuncts(test.left) + _conjuncts(test.right)
    return [test]


def _is_barrier(lift: Lift) -> bool:
    return not lift.name and collectives.is_barrier(lift.node) and isinstance(lift.tree.parent(lift.node), cst.Expr)


def _only_gathers(lift: Lift) -> bool:
    tree, code = lift.tree, lift.computed[0]
    gathers = any(purity.is_gather(tree, call, lift.node) for call in nodes.calls(code))
    return gathers and not purity.acting_calls(tree, code, lift.node)


def _gathered(lift: Lift) -> set[str]:
    return {dotted for call in nodes.calls(lift.computed[0]) for dotted in nodes.handed(call)}


def _has_branches(statement: cst.CSTNode) -> bool:
    return isinstance(statement, cst.If) and statement.orelse is not None


def _repeat_at_exits(draft: Draft, lift: Lift) -> None:
    """A rank that leaves early meets the others at a barrier of its own, which keeps every rank's order of work."""
    tree = lift.tree
    require(not lift.frames and lift.statement is tree.statement(lift.node))
    require(not nodes.overlap(nodes.reads(lift.node), {name for each in lift.passed for name in nodes.writes(each)}))
    for way_out in (found for statement in lift.passed for found in nodes.exits(statement)):
        require(not isinstance(way_out, cst.Return) or not purity.calls_beyond(Kind.COMPUTES, tree, way_out))
        # Under a `with` it would wait while it holds a lock, and under a `try` it would come before the clean-up.
        around = (each for each in tree.statements(way_out)[1:] if not tree.holds(each, lift.node))
        require(all(isinstance(each, (cst.If, *nodes.LOOPS)) for each in around))
        line = tree.statement(way_out)
        code = text.shifted(
            f"{tree.indent(lift.statement)}{tree.source(lift.statement)}\n",
            tree.indent(lift.statement),
            tree.indent(line),
        )
        draft.insert_before(tree, line, code, above_remarks=False)
