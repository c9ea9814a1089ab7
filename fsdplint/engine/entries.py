"""Where a walk of one file starts: its top level, then whatever of interest that did not reach."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fsdplint.index.reach import STARTS
from fsdplint.index.seeds import SETUP
from fsdplint.interpreter import attributes, calls, classes, escapes, functions, imports, predicates
from fsdplint.interpreter.values import Arguments, Class, Func, Obj, Scope, Value, atoms
from fsdplint.training import assumed, modules
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import TooComplex, make_room
from fsdplint_rules.places import Site


def walk(run: Trace) -> dict[int, Site]:
    """Returns the function of each entry that has no caller in view."""
    scope, uncalled = imports.run_script(run), {}
    for func, start, whole in _starts(run, scope):
        run.entry, run.whole = run.entry + 1, whole
        make_room()
        run.limits.begin_entry()
        run.tests.adjust()
        imports.forget_ranks(run)
        finished, site = len(run.events), Site(run.file, func.function.code().node)
        uncalled.update({} if whole else {run.entry: site})
        try:
            with run.apart(scope):
                escapes.escape(run, start(), None, reshapes=False)
        except TooComplex:
            run.take_back(finished)  # half an entry would lack its barriers and waits
            run.left_out[site] = f"the conditions in `{func.function.name}` are too tangled to follow"
    return uncalled


def _starts(run: Trace, scope: Scope) -> Iterator[tuple[Func, Callable[[], Value], bool]]:
    defined = [option for value in scope.names.values() for option in atoms(value)]
    own = [value for value in dict.fromkeys(defined) if isinstance(value, Func | Class) and value.scope is scope]
    funcs = [value for value in own if isinstance(value, Func) and functions.reach(run, value) & STARTS]
    methods = {cls: found for cls in own if isinstance(cls, Class) and (found := _methods(run, cls))}
    everything = [*funcs, *(method for found in methods.values() for method in found)]
    called = {name for func in everything for name in func.function.words if name != func.function.name}
    instances: dict[Class, list[Value]] = {cls: [] for cls in methods}
    for roots in (True, False):
        # Callers go first, so that what they call is judged with what they know.
        for func in sorted(funcs, key=lambda func: func.function not in run.launched):
            if func.function not in run.reached and not (roots and func.function.name in called):
                yield func, _function(run, func), func.function in run.launched
        for cls, found in methods.items():
            now = [method for method in found if not (roots and method.function.name in called)]
            yield from _class(run, cls, now, instances[cls])


def _methods(run: Trace, cls: Class) -> list[Func]:
    if not run.index.reach(cls.scope.file, f"{cls.node.name}.") & STARTS:
        return []
    members = classes.members(run, cls).values()
    found = [member for member in members if isinstance(member, Func) and functions.reach(run, member) & STARTS]
    return sorted(found, key=lambda method: not functions.reach(run, method) & SETUP)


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


def _class(
    run: Trace, cls: Class, methods: list[Func], instances: list[Value]
) -> Iterator[tuple[Func, Callable[[], Value], bool]]:
    """One instance takes every call, each as an entry of its own, since their order is not known."""

    def call(method: Func) -> Value:
        if not instances:
            run.stand_in = True
            instances.append(classes.instantiate(run, cls, _unseen(run)))
            run.stand_in = False
        instance, name = instances[0], method.function.name
        if (
            method.function in run.reached
            or not isinstance(instance, Obj)
            or assumed.is_dropped_hook(run, instance, name)
        ):
            return instance
        bound = attributes.bind(run, method, instance, Site(run.file))
        if method.function not in run.reached:
            row = run.library.member(instance.kind, name) if instance.kind else None
            on_one_rank = row is not None and row.effect == "first_only"  # the library calls this hook so
            net = modules.net_of(instance)
            arguments = assumed.hook_arguments(run, instance, name, _unseen(run))
            inside_forward = net is not None and name == "forward"
            if net and inside_forward:
                net.gathered += 1
            with run.under(predicates.first("global") if on_one_rank else run.pc):
                escapes.escape(run, _driven(run, calls.call(run, bound, arguments)), None, reshapes=False)
            if net and inside_forward:
                net.gathered -= 1
        return instance

    for method in methods:
        if method.function not in run.reached:
            yield method, (lambda method=method: call(method)), False  # type: ignore[misc]
