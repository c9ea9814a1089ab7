"""Calls of a method on an object of unknown class, resolved by the method's name among the project's classes."""

from __future__ import annotations

from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import calls, classes, imports, limits
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Arguments, Class, Func, Obj, Value
from fsdplint.syntax import ir
from fsdplint_rules import heuristics


def by_name(run: Run, receiver: Obj, name: str, arguments: Arguments) -> Value | None:
    """Follow the one method that fits, or note a collective if all that fit make one. None if neither holds."""
    library = receiver.name in run.library.packages  # as in `backend.torch.save`
    if receiver.built or receiver.outside or library or not run.index.method_reach(name) & EVENT:
        return None
    places = run.index.ask("methods", name).splitlines()
    if not places or len(places) > limits.CANDIDATES or not heuristics.METHOD_BY_NAME():
        return None
    active = {frame.func.function for frame in run.frames if frame.func}
    found = [_method(run, place, name) for place in places]
    fitting = [
        method
        for method in found
        if method and method.function not in active and _accepts(method.function.code(), arguments)
        if receiver.cls is None or (method.owner and receiver.cls in classes.lineage(run, method.owner))
    ]
    if len(fitting) == 1:
        return follow(run, fitting[0], receiver, arguments)
    if fitting and run.pc.by_rank and not run.supposed:  # a guess within a guess says little, and they multiply
        run.hooks.one_of(fitting, arguments)
    return None


def _method(run: Run, place: str, name: str) -> Func | None:
    file, _, owner = place.rpartition("\t")
    cls = imports.top_name(run, imports.scope_of(run, file), owner)
    method = classes.members(run, cls).get(name) if isinstance(cls, Class) else None
    return method if isinstance(method, Func) and not is_abstract(method) else None


def is_abstract(method: Func) -> bool:
    return method.owner is not None and all(isinstance(each, ir.Raise) for each in method.function.code().body)


def _accepts(code: ir.Code, arguments: Arguments) -> bool:
    parameters = code.parameters[1:]
    kinds, names = {parameter.kind for parameter in parameters}, [parameter.name for parameter in parameters]
    given = {*names[: len(arguments.values)], *arguments.keywords}
    required = {p.name for p in parameters if p.default is None and p.kind in ("positional", "keyword")}
    fits = ("**" in kinds or given <= set(names)) and ("*" in kinds or len(arguments.values) <= len(names))
    return fits and (required <= given or arguments.more_keywords or arguments.more_values)


def follow(run: Run, method: Func, receiver: Obj, arguments: Arguments) -> Value:
    owner = method.owner
    assert owner is not None
    stand_in = receiver if receiver.role or receiver.cls else classes.assume(run, receiver, owner)
    with run.supposing(f"`{method.function.name}` is that of `{owner.node.name}`"):
        return calls.call(run, method, arguments.after(stand_in))
