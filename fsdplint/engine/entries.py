"""Where a walk of one file starts: its top level, then whatever of interest that did not reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fsdplint.interpreter import attributes, calls, classes, escapes, functions, imports, predicates
from fsdplint.interpreter.state import Frame
from fsdplint.interpreter.values import Arguments, Class, Func, Obj, Scope, Value, atoms
from fsdplint.training import assumed, modules
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import ALWAYS, TooComplex, work
from fsdplint_rules.places import Site

_BUDGET = 20_000  # statements per entry
_FILE_BUDGET = 120_000
_FILE_WORK = 1_000_000  # on conditions
_SET_UP = ("setup", "set_up", "init", "build", "configure", "prepare")


def walk(run: Trace) -> None:
    run.budget = _BUDGET
    scope = imports.scope_of(run, run.file)
    spent = _BUDGET - run.budget
    for start, whole in _starts(run, scope):
        if work() > _FILE_WORK:
            return
        run.entry, run.whole, run.pc, run.guards = run.entry + 1, whole, ALWAYS, ()
        run.frames, run.visits = [Frame(scope)], {}
        run.tests.begin_entry()
        imports.forget_ranks(run)
        # Past the file's budget, an entry still gets its own body and a little more.
        run.budget = allowed = _BUDGET if spent < _FILE_BUDGET else _BUDGET // 40
        finished = len(run.events)
        try:
            escapes.escape(run, start(), None, reshapes=False)
        except TooComplex:
            run.take_back(finished)  # half an entry would lack its barriers and waits
            return
        spent += allowed - run.budget


def _starts(run: Trace, scope: Scope) -> Iterator[tuple[Callable[[], Value], bool]]:
    defined = [option for value in scope.names.values() for option in atoms(value)]
    own = [value for value in dict.fromkeys(defined) if isinstance(value, Func | Class) and value.scope is scope]
    funcs = [value for value in own if isinstance(value, Func) and functions.matters(run, value, 2)]
    methods = {cls: found for cls in own if isinstance(cls, Class) and (found := _methods(run, cls))}
    everything = [*funcs, *(method for found in methods.values() for method in found)]
    called = {name for func in everything for name in func.function.words if name != func.function.name}
    for roots in (True, False):
        # Callers go first, so that what they call is judged with what they know.
        for func in sorted(funcs, key=lambda func: func.function not in run.launched):
            if func.function not in run.reached and not (roots and func.function.name in called):
                yield _function(run, func), func.function in run.launched
        for cls, found in methods.items():
            yield from _class(run, cls, [m for m in found if not (roots and m.function.name in called)])


def _methods(run: Trace, cls: Class) -> list[Func]:
    functions_of = (statement.function for statement in cls.node.body if hasattr(statement, "function"))
    if not any(run.index.matters(function, cls.scope.file, 2) for function in functions_of):
        return []
    members = classes.members(run, cls).values()
    found = [member for member in members if isinstance(member, Func) and functions.matters(run, member, 2)]
    return sorted(found, key=lambda method: not method.function.name.lstrip("_").startswith(_SET_UP))


def _unseen(run: Trace) -> Arguments:
    return Arguments(Site(run.file), more_values=True, more_keywords=True)


def _function(run: Trace, func: Func) -> Callable[[], Value]:
    return lambda: _driven(run, calls.call(run, func, _unseen(run)))


def _driven(run: Trace, result: Value) -> Value:
    """A context manager's code runs only when something enters it."""
    for option in atoms(result):
        if around := getattr(option, "around", None):
            around(lambda _: None)
    return result


def _class(run: Trace, cls: Class, methods: list[Func]) -> Iterator[tuple[Callable[[], Value], bool]]:
    """One instance takes every call, each as an entry of its own, since their order is not known."""
    instances: list[Value] = []

    def call(method: Func) -> Value:
        if not instances:
            instances.append(classes.instantiate(run, cls, _unseen(run)))
        instance, name = instances[0], method.function.name
        if method.function in run.reached or not isinstance(instance, Obj):
            return instance
        bound = attributes.bind(run, method, instance, Site(run.file))
        if method.function not in run.reached:
            row = run.library.member(instance.kind, name) if instance.kind else None
            if row is not None and row.effect == "first_only":
                run.pc = predicates.first("global")  # the library calls this hook on one rank
            net = modules.net_of(instance)
            arguments = assumed.hook_arguments(run, instance, name, _unseen(run))
            inside_forward = net is not None and name == "forward"
            if net and inside_forward:
                net.gathered += 1
            escapes.escape(run, _driven(run, calls.call(run, bound, arguments)), None, reshapes=False)
            if net and inside_forward:
                net.gathered -= 1
        return instance

    for method in methods:
        if method.function not in run.reached:
            yield (lambda method=method: call(method)), False  # type: ignore[misc]
