"""Whether all ranks take the same way to a place, as far as the source shows.

A value is followed back through every assignment to it and the tests over those, and through the arguments of the
calls that lead here. Literals, settings, loop counters and the results of collectives are the same on all ranks.
"""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable, Iterator, Sequence

import libcst as cst

from fsdplint.fixing import callees, callers, collectives, guards, nodes, purity, scopes
from fsdplint.fixing.callers import Calls
from fsdplint.fixing.nodes import expect
from fsdplint.fixing.purity import Kind
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import Tree


class Agreement(enum.IntEnum):
    SHOWN = 0
    UNKNOWN = 1
    DIFFERS = 2


class Ranks:
    """`whole` says that the first of the calls is made at a program's start. `moved` statements leave their tests."""

    def __init__(self, *, whole: bool, moved: Collection[cst.CSTNode] = ()) -> None:
        self._whole = whole
        self._moved = moved
        self._known: dict[tuple[cst.CSTNode, bool], Agreement] = {}

    def on_the_way(
        self, tree: Tree, node: cst.CSTNode, calls: Calls | None, ignored: Collection[cst.CSTNode] = ()
    ) -> Iterator[tuple[Agreement, str]]:
        """For each test and loop over the node in its function. `calls` lead there; None if they are not known."""
        for test in guards.tests_over(tree, node):
            if _binds_already(tree, test):
                continue
            if tree.parent(test.node) is None:  # an exit under no test, as in an `except`
                yield Agreement.UNKNOWN, tree.source(test.statement).partition("\n")[0]
                continue
            for operand in guards.operands(test.node):
                if operand not in ignored:
                    yield self._value(tree, operand, calls), tree.source(operand)
        for child, parent in tree.ascent(node):
            if isinstance(parent, cst.For) and child is parent.body and not _is_in_step(tree, parent):
                counted = isinstance(parent.iter, cst.List | cst.Tuple) or _counter(tree, parent.iter, 0) is not None
                yield max(self._value(tree, parent.iter, calls), Agreement(not counted)), tree.source(parent.iter)
            elif isinstance(parent, cst.ExceptHandler):
                yield Agreement.UNKNOWN, "except"

    def _way(self, tree: Tree, node: cst.CSTNode, calls: Calls | None) -> Agreement:
        moved = tree.statements(node)[0] in self._moved
        return _worst(() if moved else (level for level, _ in self.on_the_way(tree, node, calls)))

    def _value(self, tree: Tree, node: cst.CSTNode, calls: Calls | None, holder: bool = False) -> Agreement:
        """Of a `holder` it only matters which kind of object it is, and not what it holds."""
        if (node, holder) not in self._known:
            self._known[node, holder] = Agreement.SHOWN  # as in `step += 1`, a value may rest on itself
            self._known[node, holder] = self._judge(tree, node, calls, holder)
        return self._known[node, holder]

    def _judge(self, tree: Tree, node: cst.CSTNode, calls: Calls | None, holder: bool) -> Agreement:
        if isinstance(node, cst.Name | cst.SimpleString):
            if guards.mentions_rank(node):
                return Agreement.DIFFERS
            is_variable = isinstance(node, cst.Name) and nodes.path(node)
            return self._variable(tree, expect(node, cst.Name), calls, holder) if is_variable else Agreement.SHOWN
        if field := nodes.field(node):
            return self._field(tree, node, *field, calls, holder)
        if isinstance(node, cst.Call):
            return self._result(tree, node, calls, holder)
        if isinstance(node, cst.Comparison) and all(nodes.is_none(each.comparator) for each in node.comparisons):
            return self._value(tree, node.left, calls, holder=True)
        if isinstance(node, cst.IfExp):
            arms = (self._value(tree, arm, calls, holder) for arm in (node.body, node.orelse))
            return max(self._value(tree, node.test, calls), *arms)
        if isinstance(node, cst.BaseComp | cst.Lambda | cst.Await | cst.Yield):
            return Agreement.UNKNOWN
        if holder and isinstance(node, cst.Dict | cst.List | cst.Tuple):
            return Agreement.SHOWN
        return _worst(self._value(tree, child, calls) for child in nodes.children(node))

    def _result(self, tree: Tree, call: cst.Call, calls: Calls | None, holder: bool) -> Agreement:
        name, given = nodes.callee(call), [arg.value for arg in call.args]
        if purity.is_shared(tree, call) or callees.qualified(tree, call.func) == _LOADER:
            return Agreement.SHOWN
        if name in ("isinstance", "hasattr"):
            return _worst(self._value(tree, each, calls, holder=True) for each in given[:1])
        if purity.kind(tree, call) <= Kind.COMPUTES:
            receivers = [call.func.value] if isinstance(call.func, cst.Attribute) else []
            return _worst(self._value(tree, each, calls, holder) for each in (*receivers, *given))
        if guards.mentions_rank(cst.Name(name or "_")):
            return Agreement.DIFFERS
        set_up = (holder or _makes_settings(tree, call)) and not _is_in_loop(tree, call)
        return Agreement.SHOWN if set_up and not guards.mentions_rank(call) else Agreement.UNKNOWN

    def _variable(self, tree: Tree, node: cst.Name, calls: Calls | None, holder: bool) -> Agreement:
        name, place = node.value, Place(tree, node)
        home = scopes.owner(tree, node, name)
        calls = calls if home is place.scope else None
        targets = [
            *scopes.in_force(place, name, scopes.assignments_to(tree, node, name)),
            *scopes.outer_writes(tree, name),
        ]
        if _was_shared(place, name, targets):
            return Agreement.SHOWN
        levels = [
            self._binding(tree, each, calls, holder) for each in targets if nodes.path(each) == name or not holder
        ]
        for function in {tree.scope(each) for each in targets} - {home}:  # it assigns the variable for its callers
            levels += (self._way(tree, call, None) for call in _calls_on(tree, function, "self"))
        if not holder and targets and not _is_imported(tree, targets):
            levels.append(self._driven(tree, node, calls, by_methods=True))
        replaced = any(scopes.always_binds(each, name) for each in place.passed())
        if not isinstance(home, cst.Module | cst.ClassDef) and name in nodes.parameters(home) and not replaced:
            levels.append(self._parameter(tree, home, name, calls, holder))
        return _worst(levels)

    def _parameter(
        self, tree: Tree, function: cst.FunctionDef | cst.Lambda, name: str, calls: Calls | None, holder: bool
    ) -> Agreement:
        if calls and (found := callers.argument(calls[-1], function, name)) is not None:
            return _worst(self._value(calls[-1][0], each, calls[:-1], holder) for each in found)
        is_constructor = isinstance(function, cst.FunctionDef) and function.name.value == "__init__"
        setting = holder or is_constructor or (self._whole and calls == ())
        return Agreement.SHOWN if setting or (name == "batch_idx" and _is_hook(tree, function)) else Agreement.UNKNOWN

    def _field(
        self, tree: Tree, node: cst.CSTNode, owner: cst.CSTNode, name: str, calls: Calls | None, holder: bool
    ) -> Agreement:
        """`owner.name` or `owner["name"]`. Any assignment to a field of that name in the file may be to this one."""
        if guards.mentions_rank(cst.SimpleString(repr(name))):
            return Agreement.DIFFERS
        dotted, writes = nodes.path(node), scopes.field_writes(tree, name)
        if dotted and _was_shared(Place(tree, node), dotted, writes):
            return Agreement.SHOWN
        changed = scopes.assignments_to(tree, node, dotted) if dotted and not holder else []
        levels = [self._value(tree, owner, calls, holder=True)]
        for target in {*writes, *(each for each in changed if not nodes.within(dotted, nodes.path(each)))}:
            levels.append(
                self._binding(tree, target, calls if tree.scope(target) is tree.scope(node) else None, holder)
            )
            levels += (self._way(tree, call, None) for call in _calls_on(tree, tree.scope(target), nodes.path(owner)))
        if not writes and not holder:
            levels.append(Agreement(bool(callees.methods(tree, name))))  # a property
            if name not in _KEPT_ALIKE:
                levels.append(self._driven(tree, owner, calls, by_methods=False))
        return max(levels)

    def _binding(self, tree: Tree, target: cst.CSTNode, calls: Calls | None, holder: bool) -> Agreement:
        statement = tree.statements(target)[0]
        parent = next(each for each in tree.ancestors(target) if not isinstance(each, _TARGET_HOLDERS))
        if isinstance(parent, cst.ImportAlias | cst.FunctionDef | cst.ClassDef | cst.Del):
            return Agreement.SHOWN
        if isinstance(parent, cst.For):
            return self._round(tree, parent, target, calls)
        if isinstance(parent, cst.Assign | cst.AnnAssign | cst.AugAssign | cst.NamedExpr) and parent.value:
            return max(self._value(tree, parent.value, calls, holder), self._way(tree, statement, calls))
        return max(Agreement.UNKNOWN, self._way(tree, statement, calls))

    def _round(self, tree: Tree, loop: cst.For, target: cst.CSTNode, calls: Calls | None) -> Agreement:
        """A loop that trains makes as many rounds on all ranks, so only the rank itself can shift its counter."""
        bounds = _counter(tree, loop.iter, nodes.unpacked(loop.target).index(target))
        if bounds is None:
            return (
                self._value(tree, loop.iter, calls)
                if isinstance(loop.iter, cst.List | cst.Tuple)
                else Agreement.UNKNOWN
            )
        level = _worst(self._value(tree, each, calls) for each in bounds)
        return Agreement.SHOWN if level is Agreement.UNKNOWN and _is_in_step(tree, loop) else level

    def _driven(self, tree: Tree, node: cst.CSTNode, calls: Calls | None, *, by_methods: bool) -> Agreement:
        """How far code out of view changes an object: its own methods, or any function that is handed it."""
        owner = nodes.path(node)
        if owner == "self" or self._is_settings(tree, node, calls, frozenset()):
            return Agreement.SHOWN
        given = (call for call in nodes.calls(scopes.inside(tree.scope(node))) if owner in nodes.handed(call))
        driving = [
            call for call in given if purity.kind(tree, call) is Kind.UNKNOWN and not collectives.is_barrier(call)
        ]
        methods = [call for call in driving if nodes.path(call.func).rpartition(".")[0] == owner]
        for call in methods:
            by_rank = guards.is_under_rank_test(tree, call) or any(guards.mentions_rank(arg.value) for arg in call.args)
            if by_rank and (_is_in_loop(tree, call) or not tree.holds(tree.statements(node)[0], call)):
                return Agreement.DIFFERS
        return Agreement.UNKNOWN if (methods if by_methods else driving) else Agreement.SHOWN

    def _is_settings(self, tree: Tree, node: cst.CSTNode, calls: Calls | None, seen: frozenset[cst.CSTNode]) -> bool:
        """It comes from the command line or a config file, or is given to the program at its start."""
        if node in seen:
            return False
        values = callees.values(tree, node)
        sources = [(tree, each, calls if tree.scope(each) is tree.scope(node) else None) for each in values]
        if isinstance(node, cst.Call):
            if _makes_settings(tree, node):
                return True
            ways_out = (each for function in callees.bodies(tree, node) for each in nodes.exits(function.body))
            sources = [(tree, each.value or each, None) for each in ways_out if isinstance(each, cst.Return)]
        elif isinstance(node, cst.Attribute) and not sources:
            sources = [(tree, node.value, calls)]
        elif isinstance(node, cst.Name) and not sources and isinstance(home := tree.scope(node), cst.FunctionDef):
            if node.value not in nodes.parameters(home) or scopes.bindings(home, node.value):
                return False
            if not calls:
                return self._whole and calls == ()
            sources = [(calls[-1][0], each, calls[:-1]) for each in callers.argument(calls[-1], home, node.value) or ()]
        return bool(sources) and all(self._is_settings(*each, seen | {node}) for each in sources)


# Attributes of Lightning's and Accelerate's objects, which those keep equal on all ranks.
_KEPT_ALIKE = frozenset({"current_epoch", "global_step", "num_processes", "sync_gradients", "training", "world_size"})
_LOADER = "torch.utils.data.DataLoader"  # ranks that train together have as many batches
_TARGET_HOLDERS = (cst.AssignTarget, cst.Tuple, cst.List, cst.Element, cst.StarredElement, cst.AsName, cst.Attribute)


def _worst(levels: Iterable[Agreement]) -> Agreement:
    return max(levels, default=Agreement.SHOWN)


def _makes_settings(tree: Tree, call: cst.Call) -> bool:
    """It loads them, or builds a class of this file that has only fields."""
    classes = (each for each in nodes.walk(tree.located.module) if isinstance(each, cst.ClassDef))
    built = [each for each in classes if each.name.value == nodes.path(call.func)]
    plain = all(not each.bases and not tree.methods(each) for each in built)
    return purity.is_loading(tree, call) or (bool(built) and plain)


def _is_hook(tree: Tree, function: cst.CSTNode) -> bool:
    row = callees.library().rows["lightning.pytorch.Trainer.fit"]
    is_method = isinstance(tree.scope(function), cst.ClassDef)
    return is_method and isinstance(function, cst.FunctionDef) and function.name.value in row.options["hooks"]


def _is_imported(tree: Tree, targets: Iterable[cst.CSTNode]) -> bool:
    return any(isinstance(each, cst.ImportAlias) for target in targets for each in tree.ancestors(target))


def _is_in_loop(tree: Tree, node: cst.CSTNode) -> bool:
    return any(isinstance(each, nodes.LOOPS) for each in tree.statements(node))


def _is_in_step(tree: Tree, loop: cst.CSTNode) -> bool:
    """All ranks make as many rounds of it, since each averages gradients. `join` and `no_sync` lift that."""
    blocks = (each for each in tree.everything() if isinstance(each, cst.With))
    entered = [(block, item.item) for block in blocks for item in block.items if isinstance(item.item, cst.Call)]
    if any(nodes.callee(call).lower() in ("join", "join_uneven_inputs") for _, call in entered):
        return False
    unsynced = [block for block, call in entered if nodes.callee(call) == "no_sync"]
    passes = [call for call in nodes.calls(loop) if nodes.callee(call) == "backward"]
    alone = bool(passes) and all(any(tree.holds(block, call) for block in unsynced) for call in passes)
    return purity.trains(tree, loop) and not alone


def _binds_already(tree: Tree, test: guards.Test) -> bool:
    """The test decides about training too, so ranks that disagreed on it would hang today."""
    if guards.mentions_rank(test.node):
        return False
    loops = [each for each in tree.statements(test.statement) if isinstance(each, nodes.LOOPS)]
    ends = test.leaves and not any(isinstance(each, cst.Continue) for each in nodes.exits(test.statement))
    if (ends or isinstance(test.statement, cst.While)) and loops and _is_in_step(tree, loops[0]):
        return True
    passes = (
        call for call in nodes.calls(scopes.inside(tree.scope(test.statement))) if nodes.callee(call) == "backward"
    )
    return any(other.node is test.node for call in passes for other in guards.tests_over(tree, call))


def _counter(tree: Tree, source: cst.CSTNode, position: int) -> Sequence[cst.CSTNode] | None:
    """What decides the values of a loop's variable at this position, if it counts."""
    if nodes.path(source):
        values = [
            nodes.assignment(tree.statements(each)[0])
            for each in scopes.bindings(tree.scope(source), nodes.path(source))
        ]
        inner = values[0][1] if len(values) == 1 and values[0] else None
        return (
            _counter(tree, inner, position) if isinstance(inner, cst.Call) and not tree.holds(inner, source) else None
        )
    if not isinstance(source, cst.Call) or position:
        return None
    name, given = nodes.callee(source), [arg.value for arg in source.args]
    if name == "tqdm" and given:
        return _counter(tree, given[0], position)
    if name == "enumerate":
        return given[1:]
    return [arg.value for arg in source.args if not arg.keyword] if name in ("range", "trange", "count") else None


def _was_shared(place: Place, dotted: str, targets: Iterable[cst.CSTNode]) -> bool:
    """A collective has overwritten it in place since it was last assigned."""
    tree = place.tree
    earlier = [tree.start(each) for each in targets if tree.start(each) < place.offset]
    lines = (each for each in place.passed() if isinstance(each, cst.SimpleStatementLine))
    since = (call for each in lines if tree.start(each) > max(earlier, default=0) for call in nodes.calls(each))
    return any(collectives.shares_in_place(tree, call) and nodes.path(call.args[0].value) == dotted for call in since)


def _calls_on(tree: Tree, method: cst.CSTNode, owner: str) -> Iterator[cst.Call]:
    if isinstance(method, cst.FunctionDef):
        spellings = {f"{each}.{method.name.value}" for each in (owner, "self")} | {method.name.value}
        yield from (call for call in callers.calls_named(tree, method.name.value) if nodes.path(call.func) in spellings)
