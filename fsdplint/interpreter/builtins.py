"""Python's built-in functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable

from fsdplint.interpreter import (
    attributes,
    calls,
    classes,
    containers,
    contents,
    expressions,
    instances,
    predicates,
    strings,
)
from fsdplint.interpreter.history import RANGE
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    ANY_RANK,
    MAYBE_RANK,
    NONE,
    PLAIN,
    Const,
    Dict,
    External,
    Flag,
    Obj,
    RankNumber,
    Seq,
    Slot,
    Super,
    Text,
    Value,
    WorldSize,
    atoms,
    pack,
    positional,
    sample,
    taint_of,
)
from fsdplint_rules.conditions import ALWAYS, NEVER, any_of

Builtin = Callable[[Run, LibraryCall, list[Value]], Value | None]


def builtin(run: Run, call: LibraryCall) -> Value:
    values = [run.narrow(slot.value) for slot in call.arguments.values]
    needs, handler = _BUILTINS[call.row.short]
    known = handler(run, call, values) if len(values) >= needs else None
    return known or expressions.derived(run, call.row.short, *values)


def _plain(run: Run) -> Obj:
    return contents.holding(run.unknown(), PLAIN)


def _name(value: Value) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def _isinstance(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    answer = NEVER
    for cls in [slot.value for slot in values[1].slots] if isinstance(values[1], Seq) else values[1:2]:
        answer |= predicates.over(
            run, values[0], functools.partial(instances.is_instance, run, cls=cls, site=call.site)
        )
    return Flag(answer)


def _hasattr(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    name = _name(values[1])
    return Flag(predicates.over(run, values[0], lambda value: instances.has(run, value, name))) if name else None


def _getattr(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    name = _name(values[1])
    if name is None:
        return None

    def read(holder: Value) -> Value:
        missing = len(values) > 2 and instances.has(run, holder, name) is NEVER
        return values[2] if missing else attributes.read(run, holder, name, call.site)

    return run.each(values[0], read)


def _setattr(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    if name := _name(values[1]):
        attributes.write(run, values[0], name, values[2], call.site)
    else:
        run.hooks.changed(values[0])
    return NONE


def _exec(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    """At a module's top level, this is how a config file overrides the settings above it."""
    scope = run.frame.scope
    for name, value in list(scope.names.items()) if scope.parent is None and len(values) == 1 else ():
        if isinstance(value, Const) and not name.startswith("__"):
            scope.names[name] = contents.holding(run.unknown(name=name), PLAIN)
    return NONE


def _super(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    frame = run.frame
    return Super(frame.func.owner, frame.receiver) if frame.func and frame.func.owner and frame.receiver else None


def _int(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    def convert(value: Value) -> Value:
        if isinstance(value, Const) and str(value.value).lstrip("-").isdecimal():
            return Const(int(str(value.value)[:18]))
        if isinstance(value, RankNumber | WorldSize | Flag):
            return value
        number = expressions.derived(run, "int", value)
        run.history.parsed.setdefault(number.key, call.site)
        return number

    return run.each(values[0], convert)


def _str(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    if isinstance(values[0], RankNumber) or _name(values[0]):
        return values[0]
    if isinstance(values[0], External) and values[0].name.startswith("accelerate.DistributedType."):
        return Const(values[0].name.removeprefix("accelerate."))
    text = strings.text_of(run, values[0])
    return Text(text.text, text.taint, text.source)


def _dict(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    first = values[0] if values else None
    if isinstance(first, Obj) and first.role and first.role.is_mapping and not call.arguments.keywords:
        return first
    mapping = Dict({}, call.arguments.more_keywords, run.pc)
    if call.arguments.more_keywords:
        containers.update(run, mapping, run.unknown())
    if isinstance(first, Seq):
        mapping.open |= first.open
        for pair in containers.rounds(run, first, 16):
            key, value = containers.unpack(run, pair, 0), containers.unpack(run, pair, 1)
            containers.write(run, mapping, key, value, call.arguments.values[0].site)
    elif first is not None:
        containers.update(run, mapping, first)
    mapping.slots.update(call.arguments.keywords)
    return mapping


def _list(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    kind = call.row.short
    if values and kind == "sorted":
        run.hooks.ordered(values[0], call.arguments)
    if values and kind == "iter" and (iterator := run.hooks.iterator(values[0], call.site)):
        return iterator
    if values and isinstance(values[0], Obj) and values[0].role is None:
        return None
    sequence = Seq([], kind in ("sorted", "reversed", "deque"), "tuple" if kind == "tuple" else "list", run.pc)
    loops, run.loops = run.loops, ()
    for value in values if kind == "chain" else values[:1]:
        containers.extend(run, sequence, value)
    run.loops = loops
    return sequence


def _enumerate(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    elements = containers.rounds(run, values[0], 4)
    exact = containers.length(values[0]) == len(elements)
    start = next(iter(call.arguments.all()[1:]), Const(0))
    numbers = [Const(i) if exact else run.history.made(_plain(run), RANGE, start) for i in range(len(elements))]
    return Seq([Slot(pack(*pair)) for pair in zip(numbers, elements, strict=True)], not exact)


def _count(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    numbers = run.history.made(_plain(run), RANGE, next(iter(call.arguments.all()), Const(0)))
    numbers.kind = "builtins.range"
    return numbers


def _extreme(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    run.hooks.ordered(values[0] if len(values) == 1 else pack(*values), call.arguments)
    found = expressions.derived(run, call.row.name, *call.arguments.all())
    found.name = call.row.short
    return found


def _zip(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    columns = [containers.rounds(run, value, 4) for value in values]
    rows = [pack(*row) for row in zip(*columns, strict=False)]
    return sample(*rows) if len({containers.length(value) for value in values} - {len(rows)}) else pack(*rows)


def _map(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    columns = [containers.rounds(run, value, 4) for value in values[1:]]
    return sample(*(calls.call(run, values[0], positional(call.site, *row)) for row in zip(*columns, strict=False)))


def _len(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    value = values[0]
    filled = run.hooks.filled(value) if isinstance(value, Obj) and value.role else None
    if filled is not None and filled is not ALWAYS:
        return Flag(filled)
    size = expressions.derived(run, "len", value) if isinstance(value, Obj) else _plain(run)
    size.taint &= ANY_RANK
    return size


def _any(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    """Also `all`. Of a sequence that is not known, any element stands for the rest."""
    if not isinstance(values[0], Seq) or not 0 < len(values[0].slots) <= 4:
        return None
    truths = [predicates.truth(run, slot.value) for slot in values[0].slots]
    answer = any_of(truths) if call.row.short == "any" else ~any_of(~truth for truth in truths)
    return Flag(answer) if answer.length or answer.by_rank or not values[0].open else None


def _range(run: Run, call: LibraryCall, values: list[Value]) -> Value:
    if len(values) == 1 and isinstance(values[0], Const | Flag) and predicates.decided(run, values[0]) is False:
        return Seq([], kind="range")
    numbers = run.unknown(MAYBE_RANK if any(taint_of(value) & ANY_RANK for value in values) else 0)
    numbers.kind, numbers.made_of = "builtins.range", PLAIN
    return run.history.made(numbers, RANGE, values[0] if len(values) > 1 else Const(0))


def _asdict(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    value = values[0]
    if not isinstance(value, Obj) or value.cls is None:
        return None
    slots: dict[Hashable, Slot] = {}
    for _, name, _ in classes.fields(run, value.cls):
        field = attributes.read(run, value, name, call.site)
        # A nested dataclass becomes a dict too.
        plain = not any(isinstance(each, Seq | Dict) or getattr(each, "cls", None) for each in atoms(field))
        slots[name] = Slot(field if plain else contents.holding(run.unknown(), contents.of(field)))
    return Dict(slots, True, run.pc)


def _callable(run: Run, call: LibraryCall, values: list[Value]) -> Value | None:
    value = values[0]
    own = isinstance(value, Obj) and value.cls and classes.find(run, value.cls, "__call__")
    return Const(True) if own or not isinstance(value, Obj | Const) else None


_BUILTINS: dict[str, tuple[int, Builtin]] = {
    "isinstance": (2, _isinstance),
    "hasattr": (2, _hasattr),
    "getattr": (2, _getattr),
    "setattr": (3, _setattr),
    "exec": (1, _exec),
    "super": (0, _super),
    "bool": (1, lambda run, call, values: Flag(predicates.truth(run, values[0]))),
    "int": (1, _int),
    "str": (1, _str),
    "type": (1, lambda run, call, values: run.each(values[0], lambda value: classes.of(run, value))),
    "callable": (1, _callable),
    "vars": (1, lambda run, call, values: attributes.instance_dict(run, values[0])),
    "asdict": (1, _asdict),
    "next": (1, lambda run, call, values: containers.rounds(run, values[0], 1)[0]),
    "enumerate": (1, _enumerate),
    "zip": (1, _zip),
    "map": (2, _map),
    "len": (1, _len),
    "range": (0, _range),
    "count": (0, _count),
    **dict.fromkeys(("max", "min"), (1, _extreme)),
    **dict.fromkeys(("any", "all"), (1, _any)),
    **dict.fromkeys(("dict", "OrderedDict"), (0, _dict)),
    **dict.fromkeys(("list", "tuple", "set", "frozenset", "sorted", "reversed", "iter", "chain", "deque"), (0, _list)),
}
