"""Calls: to the project's functions, to library rows, and to code that is not known."""

from __future__ import annotations

import functools

from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import (
    attributes,
    classes,
    dispatch,
    escapes,
    expressions,
    functions,
    hints,
    predicates,
    stdlib,
)
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    ANY_RANK,
    CLOCK,
    DATA,
    ELEMENT,
    MAYBE_RANK,
    NONE,
    RANDOM,
    SHARED,
    Arguments,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Flag,
    Func,
    Member,
    Native,
    Obj,
    Partial,
    Proxy,
    RankNumber,
    Role,
    Value,
    WorldSize,
    atoms,
    taint_of,
)
from fsdplint_rules import heuristics
from fsdplint_rules.library import Library, Row
from fsdplint_rules.places import Site


def call(run: Run, callee: Value, arguments: Arguments) -> Value:
    if not isinstance(callee, Choice):
        return _call(run, run.narrow(callee), arguments)
    # To call None raises, so those paths tell nothing.
    options = [(when, option) for when, option in run.split(callee) if not isinstance(option, Const)]
    return run.cases(options, lambda option: _call(run, option, arguments))


def _call(run: Run, callee: Value, arguments: Arguments) -> Value:
    match callee:
        case Func():
            return functions.call(run, callee, arguments)
        case Bound():
            return call(run, callee.callee, arguments.after(callee.receiver))
        case External():
            return _external(run, callee, arguments)
        case Member():
            return apply(run, LibraryCall(run, callee.row, arguments, callee.receiver))
        case Native():
            return callee.call(arguments)
        case Class():
            return classes.instantiate(run, callee, arguments)
        case Partial():
            return call(run, callee.callee, _joined(callee.arguments, arguments))
        case Proxy() | Obj(role=Role()) if result := run.hooks.call_object(callee, arguments):
            return result
        case Obj(kind=str(kind), cls=None) if row := run.library.member(kind, "__call__"):
            return apply(run, LibraryCall(run, row, arguments, callee))
        case Obj():
            return attributes.call_own(run, callee, "__call__", arguments) or _unknown(run, callee, arguments)
        case Flag() | RankNumber() | WorldSize():
            return callee  # these are attributes in some libraries and methods in others
    return run.unknown()


def _joined(first: Arguments, second: Arguments) -> Arguments:
    more = first.more_values or second.more_values, first.more_keywords or second.more_keywords
    keywords = {**first.keywords, **second.keywords}
    return Arguments(second.site, [*first.values, *second.values], keywords, *more, second.dropped)


def apply(run: Run, call: LibraryCall) -> Value:
    handler = stdlib.HANDLERS.get(call.row.effect)
    return handler(run, call) if handler else run.hooks.call(call)


def read_attribute(run: Run, row: Row, receiver: Value | None, site: Site) -> Value:
    return apply(run, LibraryCall(run, row, Arguments(site), receiver))


def initialize(run: Run, instance: Obj, base: External, arguments: Arguments) -> Value:
    """Run a library class's constructor for an instance of the project's subclass."""
    if (row := run.library.row(base.name)) and row.effect not in ("wrap", "shell"):
        apply(run, LibraryCall(run, row, arguments, callee=base, instance=instance))
    return NONE


def _external(run: Run, callee: External, arguments: Arguments) -> Value:
    if row := run.library.row(callee.name):
        owner = run.library.rows.get(row.name.rpartition(".")[0])
        unbound = owner and arguments.values and any(argument.receiver for argument in row.args.values())
        if unbound or (owner and row.effect in ("state_dict", "load_state_dict") and arguments.values):
            receiver, *rest = arguments.values
            return apply(
                run, LibraryCall(run, row, Arguments(arguments.site, rest, arguments.keywords), receiver.value)
            )
        return apply(run, LibraryCall(run, row, arguments, callee=callee))
    name = callee.name.rpartition(".")[2]
    if any(declared.startswith(f"{callee.name}.") for declared in run.library.user):
        return Obj(run.number(), name, kind=callee.name, born=run.pc)
    if name == "__init__" and arguments.values and isinstance(instance := arguments.values[0].value, Obj):
        others = Arguments(arguments.site, arguments.values[1:], arguments.keywords)
        return initialize(run, instance, External(callee.name.rpartition(".")[0]), others)
    if callee.name.partition(".")[0] not in run.library.packages or callee.name.startswith("torch.distributed."):
        unknown = opaque(run, name, callee.name, arguments)
        if isinstance(unknown, Obj):
            unknown.outside = name[:1].isupper() and not run.index.name_reach(name)
        return unknown
    result = expressions.derived(run, callee.name, *arguments.all())
    result.name = name
    result.taint |= hints.name_taint(name)
    if not arguments.values:
        result.key = run.number()
    return result


def _unknown(run: Run, callee: Obj, arguments: Arguments) -> Value:
    receiver = callee.owner
    computed = receiver is not None and receiver.taint & (DATA | CLOCK | RANDOM)
    plain = receiver and receiver.taint & ~ELEMENT and not receiver.cls and not _may_call_back(run, arguments)
    if receiver and plain and (computed or not run.index.method_reach(callee.name) & EVENT):
        # A method of a number, a tensor or a string.
        value = expressions.derived(run, callee.name, receiver, *arguments.all())
        value.taint |= hints.name_taint(callee.name)
        return value
    if receiver and receiver.role and (known := run.hooks.call_method(receiver, callee.name, arguments)):
        return known
    resolved = dispatch.by_name(run, receiver, callee.name, arguments) if receiver else None
    result = resolved or opaque(run, callee.name, callee.key, arguments)
    if receiver and not resolved and isinstance(result, Obj):
        result.taint |= receiver.taint & ELEMENT
    return result


def _may_call_back(run: Run, arguments: Arguments) -> bool:
    """Some ranks alone hand over a function that may reach a collective."""
    return run.pc.by_rank and any(_matters(run, each) for value in arguments.all() for each in atoms(value))


def _matters(run: Run, value: Value) -> bool:
    while isinstance(value, Bound | Partial):
        value = value.callee
    if isinstance(value, External):
        return (row := run.library.row(value.name)) is not None and row.effect == "collective"
    return isinstance(value, Func) and functions.matters(run, value, 2)


@functools.lru_cache(maxsize=4096)
def _is_named_like_a_collective(library: Library, name: str) -> bool:
    """A word of the name, or several, is one of torch's collectives: `comm.barrier`, `reduce_dict`."""
    return any(f"_{short}_" in f"_{name}_" for short in library.collectives)


def opaque(run: Run, name: str, identity: object, arguments: Arguments, inert: bool = False) -> Value:
    """A call that is not followed. One that is `inert` is known to make no collective and to shard nothing."""
    values = arguments.all()
    meets = not inert and heuristics.NAMED_LIKE_A_COLLECTIVE(_is_named_like_a_collective(run.library, name))
    taint = hints.name_taint(name) | (SHARED if meets else 0)
    reshapes = not inert and run.hooks.may_reshape(values)
    for value in values:
        taint |= MAYBE_RANK if taint_of(value) & ANY_RANK and not taint & SHARED else taint_of(value) & ELEMENT
        taint |= taint_of(value) & DATA if inert else 0
        escapes.escape(run, value, arguments.site, reshapes=reshapes)
    unresolved = not inert and not isinstance(identity, str) and run.index.method_reach(name) & EVENT
    if meets or heuristics.UNRESOLVED_METHOD(unresolved) or _may_call_back(run, arguments):
        run.hooks.may_communicate(arguments.site)
    if meets:
        escapes.share(run, *values)
    if len(run.frames) == 1 and run.whole:
        run.launched.update(option.function for v in values for option in atoms(v) if isinstance(option, Func))
    keys = (predicates.key_of(run, value) for value in values)
    result = Obj(run.key((identity, *keys, *arguments.keywords)), name, taint, arguments.site, born=run.pc)
    run.hooks.made(result, arguments)
    # A method of an unknown object was already judged by its name, when it was read.
    return result if values or isinstance(identity, int) else hints.guessed(run, result, name)
