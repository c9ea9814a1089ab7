"""Reads a pickle as inert data: nothing is imported, called or hashed.

`pickle.Unpickler` with stand-in classes would run no code either, but a few bytes can make it allocate gigabytes
for its memo, or hash a nested tuple until the C stack ends.
"""

from __future__ import annotations

import io
import pickletools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from fsdplint.checkpoints.limits import past_limit


class BrokenPickle(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Global:
    """A class, function or constant, by its qualified name."""

    name: str


@dataclass(eq=False, slots=True, repr=False)
class Built:
    """What calling `maker` would give. Dicts and sets are kept this way too."""

    maker: object
    args: tuple[object, ...] = ()
    state: object = None
    items: list[object] = field(default_factory=list)
    pairs: list[tuple[object, object]] = field(default_factory=list)
    _named: dict[str, object] | None = None

    @property
    def name(self) -> str:
        return self.maker.name if isinstance(self.maker, Global) else ""

    @property
    def literal(self) -> bool:
        """It was made by an instruction of its own, so the pickle names no class for it."""
        return any(self.maker is maker for maker in (DICT, SET, FROZENSET))

    @property
    def named(self) -> Mapping[str, object]:
        """The pairs whose keys are strings."""
        if self._named is None:
            self._named = {key: value for key, value in self.pairs if isinstance(key, str)}
        return self._named


@dataclass(frozen=True, eq=False, repr=False)
class Persistent:
    """A reference to data outside the pickle: for torch, a storage."""

    id: object


@dataclass(frozen=True, repr=False)
class Pickle:
    value: object
    globals: frozenset[str]
    opcodes: frozenset[str]
    persistent: tuple[Persistent, ...]
    protocol: int


DICT, SET, FROZENSET = Global("builtins.dict"), Global("builtins.set"), Global("builtins.frozenset")
_MAX_NAME = 500
_PYTHON_2 = {"__builtin__": "builtins", "copy_reg": "copyreg", "__builtin__.xrange": "builtins.range"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = frozenset(
    opcode.name
    for opcode in pickletools.opcodes
    if opcode.arg and any(word in opcode.name for word in ("INT", "FLOAT", "STRING", "UNICODE", "BYTE"))
) | {"LONG", "LONG1", "LONG4"}


def load(stream: io.BytesIO, most_instructions: int) -> Pickle:
    """Reads one pickle, and leaves `stream` just after it."""
    machine = _Machine()
    opcodes = set()
    try:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(stream)):
            if count > most_instructions:
                raise past_limit("a pickle", most_instructions, "instructions")
            opcodes.add(opcode.name)
            machine.step(opcode.name, argument)
        value = machine.stack.pop()
    except (ValueError, LookupError, TypeError, OverflowError, DeprecationWarning) as error:
        raise BrokenPickle(f"its pickle cannot be read past byte {stream.tell()}") from error
    return Pickle(value, frozenset(machine.globals), frozenset(opcodes), tuple(machine.persistent), machine.protocol)


def attributes(value: object) -> Mapping[str, object]:
    """The instance attributes of a pickled object, or nothing."""
    return fields(value.state) if isinstance(value, Built) else {}


def named(value: object) -> Mapping[str, object]:
    """The entries of a pickled dict whose keys are strings, or nothing."""
    return value.named if isinstance(value, Built) else {}


def fields(state: object) -> Mapping[str, object]:
    """The attributes in an object's state, which is a dict, or a pair of them for a class with slots."""
    if isinstance(state, tuple) and len(state) == 2:
        state = state[1] or state[0]
    return named(state)


def reachable_globals(value: object, seen: set[int]) -> Iterator[str]:
    """The globals under `value`, leaving out the containers in `seen`, to which it adds."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, Global):
            yield value.name
        elif isinstance(value, (Built, Persistent, list, tuple)) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Built):
                pending += [value.state, value.pairs, value.items, value.args, None if value.literal else value.maker]
            else:
                pending += [value.id] if isinstance(value, Persistent) else reversed(value)


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.frames: list[list[Any]] = []
        self.memo: dict[int, object] = {}
        self.globals: set[str] = set()
        self.persistent: list[Persistent] = []
        self.protocol = 0

    def step(self, opcode: str, argument: Any) -> None:
        if opcode in _LITERALS:
            self.stack.append(argument)
        elif opcode in ("BINPUT", "LONG_BINPUT", "PUT"):
            self.memo[argument] = self.stack[-1]
        elif opcode == "MEMOIZE":
            self.memo[len(self.memo)] = self.stack[-1]
        elif opcode in ("BINGET", "LONG_BINGET", "GET"):
            self.stack.append(self.memo[argument])
        elif opcode == "MARK":
            self.frames.append(self.stack)
            self.stack = []
        elif not self._modify(opcode, argument):
            made = self._make(opcode, argument)
            self.stack.append(made)

    def _modify(self, opcode: str, argument: Any) -> bool:
        match opcode:
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._take(1) if opcode == "APPEND" else self._marked()
                (self.stack[-1] if isinstance(self.stack[-1], list) else self._top().items).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._take(2) if opcode == "SETITEM" else self._marked()
                self._top().pairs.extend(zip(items[::2], items[1::2], strict=True))
            case "BUILD":
                state = self.stack.pop()
                self._top().state = state
            case "POP" if self.stack:
                self.stack.pop()
            case "POP" | "POP_MARK":
                self._marked()
            case "PROTO":
                self.protocol = argument
            case _:
                return opcode in ("FRAME", "STOP")
        return True

    def _make(self, opcode: str, argument: Any) -> object:
        match opcode:
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._take(int(opcode[-1])))
            case "TUPLE":
                return tuple(self._marked())
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, args, *_ = self._take(3 if opcode == "NEWOBJ_EX" else 2)
                if not isinstance(args, tuple):
                    raise TypeError("arguments are not a tuple")
                return Built(maker, args)
            case "EMPTY_DICT" | "EMPTY_SET":
                return Built(DICT if opcode == "EMPTY_DICT" else SET)
            case "EMPTY_LIST" | "LIST":
                return self._marked() if opcode == "LIST" else []
            case "DICT":
                items = self._marked()
                return Built(DICT, pairs=list(zip(items[::2], items[1::2], strict=True)))
            case "FROZENSET":
                return Built(FROZENSET, items=self._marked())
            case "GLOBAL" | "STACK_GLOBAL":
                return self._global(*(argument.split(" ", 1) if opcode == "GLOBAL" else self._take(2)))
            case "INST":
                return Built(self._global(*argument.split(" ", 1)), tuple(self._marked()))
            case "OBJ":
                maker, *args = self._marked()
                return Built(maker, tuple(args))
            case "EXT1" | "EXT2" | "EXT4":
                return self._global("copyreg", f"extension_{argument}")
            case "PERSID" | "BINPERSID":
                self.persistent.append(Persistent(argument if opcode == "PERSID" else self.stack.pop()))
                return self.persistent[-1]
            case "DUP":
                return self.stack[-1]
        return _CONSTANTS[opcode]

    def _global(self, module: object, member: object) -> Global:
        if not isinstance(module, str) or not isinstance(member, str) or len(module) + len(member) > _MAX_NAME:
            raise TypeError("not a name")
        name = _PYTHON_2.get(f"{module}.{member}") or f"{_PYTHON_2.get(module, module)}.{member}"
        self.globals.add(name)
        return Global(name)

    def _top(self) -> Built:
        if not isinstance(top := self.stack[-1], Built):
            raise TypeError("not an object")
        return top

    def _take(self, count: int) -> list[Any]:
        if len(self.stack) < count:
            raise IndexError("stack underflow")
        items = self.stack[-count:]
        del self.stack[-count:]
        return items

    def _marked(self) -> list[Any]:
        items, self.stack = self.stack, self.frames.pop()
        return items
