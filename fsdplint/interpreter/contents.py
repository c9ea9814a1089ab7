"""What a value may be made of, where nothing more is known of it. With no contents, it is plain data."""

from __future__ import annotations

from collections.abc import Iterable

from fsdplint.interpreter import limits
from fsdplint.interpreter.values import (
    ENTRY,
    NUMBER,
    PLAIN,
    UNKNOWN,
    Choice,
    Const,
    Contents,
    Dict,
    External,
    Flag,
    Mark,
    Obj,
    Proxy,
    RankNumber,
    Seq,
    Text,
    Value,
    WorldSize,
)

COMPUTED: Contents = frozenset((Mark.COMPUTED,))
_SCALARS = frozenset((Const, Text, Flag, RankNumber, WorldSize))
_ARITHMETIC = frozenset(("-", "*", "/", "//", "%", "**", "@", "<<", ">>", "unary", "number", "slice"))
_COUNTS = frozenset(("len", "int", "any", "all", "builtins.float", "builtins.round", "builtins.repr"))
_AGGREGATES = ("builtins.sum", "builtins.min", "builtins.max", "builtins.abs", "math.", "statistics.", "numpy.")
_READ_DATA = ("json.", "yaml.", "os.", "re.", "time.", "datetime.", "glob.", "logging.")
_PASS_ON = ("collections.", "itertools.", "copy.", "random.")
_KEEPS = frozenset(("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"))


def of(value: Value, depth: int = limits.CONTENTS_DEPTH) -> Contents:
    if isinstance(value, Obj):
        if value.made_of is not UNKNOWN:
            if isinstance(entry := value.attrs.get(ENTRY), Seq) and entry.slots and depth:
                return value.made_of | of(entry, depth - 1)
            return value.made_of if value.role is None else value.made_of | value.role.contents()
        return value.role.contents() if value.role else PLAIN if value.kind == NUMBER else UNKNOWN
    if type(value) in _SCALARS:
        return PLAIN
    if isinstance(value, Choice):
        return of_all((option for _, option in value.options), depth)
    if isinstance(value, Proxy):
        return of(value.inner)
    if isinstance(value, Seq) and depth and (value.slots or not value.open):
        return of_all((slot.value for slot in value.slots), depth - 1)
    if isinstance(value, Dict) and depth and (value.slots or not value.open):
        found = of_all((slot.value for slot in value.slots.values()), depth - 1)
        return found | value.role.contents() if value.role else found
    return UNKNOWN


def of_all(values: Iterable[Value], depth: int = limits.CONTENTS_DEPTH) -> Contents:
    found = PLAIN
    for value in values:
        if not (more := of(value, depth)) <= found:
            found = found | more if found else more
    return found


def of_part(holder: Value) -> Contents:
    """Of an attribute or an element that was not seen written."""
    if isinstance(holder, Obj) and holder.role is not None and not holder.role.is_data:
        return UNKNOWN
    return of(holder)


def computed(found: Contents) -> Contents:
    """Of a number or a tensor that is made from these."""
    return found - UNKNOWN | COMPUTED if Mark.UNSEEN in found else found


def of_operation(how: str, inputs: tuple[Value, ...]) -> Contents:
    """`how` is an operator, a built-in, a method of the first input, or a library function by its qualified name."""
    if how in _COUNTS or how.startswith(_READ_DATA):
        return PLAIN
    if how in ("[]", "getattr") and inputs:
        return of_part(inputs[0])
    found = of_all(inputs)
    if how in _ARITHMETIC or how.startswith(_AGGREGATES):
        return found if how == "*" and any(isinstance(value, Seq) for value in inputs) else computed(found)
    if how == "+" and any(map(_is_numeric, inputs)):
        return computed(found)
    return found if inputs and ("." not in how or how.startswith(_PASS_ON)) else found | UNKNOWN


def _is_numeric(value: Value) -> bool:
    return isinstance(value, Const) or (isinstance(value, Obj) and (value.kind == NUMBER or value.made_of == COMPUTED))


def of_method(receiver: Value, name: str, given: list[Value]) -> Contents:
    """What a method of a string, a tensor or a container returns. The container keeps what it is given."""
    found = of_all(value for value in given if not isinstance(value, External))
    if name in _KEEPS and isinstance(receiver, Obj):
        add(receiver, found)
    return of_part(receiver) | (found if name in ("get", "pop") else computed(found))


def add(holder: Obj, more: Contents) -> None:
    """Something is put into a container that is not followed item by item, and so into those that hold it."""
    if isinstance(element := holder.attrs.get("[]"), Obj) and element.owner is holder:
        element.made_of = of(element) | more
    outer: Obj | None = holder
    while outer is not None and not more <= (held := of_part(outer)) and outer.cls is None:
        if Mark.UNSEEN in held and outer is not holder:
            return
        outer.made_of, outer = of(outer) | more, outer.owner


def holding(value: Obj, found: Contents) -> Obj:
    value.made_of = found
    return value
