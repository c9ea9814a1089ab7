"""What an expression can evaluate to. Values compare by identity."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import ClassVar

from fsdplint.syntax import ir
from fsdplint_rules.conditions import ALWAYS, Condition
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site

# What a value is made from, as bits: these are why ranks can disagree on it.
RANK = 1
LOCAL_RANK = 2
MAYBE_RANK = 4
CLOCK = 8
RANDOM = 16
DATA = 32
SHARED = 64  # it came out of a collective
ELEMENT = 128  # it is from a device, a random source, or a collection that ranks may have split among them
ANY_RANK = RANK | LOCAL_RANK | MAYBE_RANK

NUMBER = "builtins.int"  # the kind of a counter
ENTRY = "<entry>"  # among the attributes of a `defaultdict(list)`: one list that stands for those under all keys


class Mark(enum.Enum):
    UNSEEN = enum.auto()  # it may be anything
    COMPUTED = enum.auto()  # a number or a tensor whose inputs are not all known


Contents = frozenset[object]  # marks, and whatever `Role.contents` gives
PLAIN: Contents = frozenset()
UNKNOWN: Contents = frozenset((Mark.UNSEEN,))


class Value:
    __slots__ = ()


class Role:
    """What an object is to the hooks. The interpreter asks them about any object that has one."""

    __slots__ = ()
    tracked: ClassVar[bool] = True  # what a function does with such an object can matter
    is_mapping: ClassVar[bool] = False
    is_data: ClassVar[bool] = False  # its parts are made of the same as it is

    def contents(self) -> Contents:
        """What stands for it in the values that are made from it."""
        return frozenset((self,))

    def as_path(self) -> Value | None:
        return None

    def likeness(self) -> Hashable | None:
        """Equal for objects of which one can stand for the others, among many alternatives."""
        return None

    def is_interchangeable(self) -> bool:
        """Whether `Hooks.join` can stand in for several such objects."""
        return False


@dataclass(slots=True, eq=False)
class Proxy(Value):
    """A library object that passes items and written attributes on to another."""

    inner: Value
    kind: str


@dataclass(slots=True, eq=False)
class Const(Value):
    value: str | bytes | int | float | bool | None


NONE = Const(None)
TRUE = Const(True)
FALSE = Const(False)
MISSING = Const(None)  # stands for an entry that is not there under some condition


@dataclass(slots=True, eq=False)
class Choice(Value):
    """The first option whose condition holds. The last is the default, and no option is itself a choice."""

    options: tuple[tuple[Condition, Value], ...]
    # Options that a test of this value has excluded where it passed. A widened condition no longer says so.
    ruled_out: tuple[tuple[Condition, tuple[Value, ...]], ...] = ()


@dataclass(slots=True, eq=False)
class Flag(Value):
    condition: Condition
    guess: str | None = None  # the assumption that it rests on


@dataclass(slots=True, eq=False)
class RankNumber(Value):
    scope: str  # "global", "local" or "node"
    guess: str | None = None


@dataclass(slots=True, eq=False)
class WorldSize(Value):
    """More than one."""


@dataclass(slots=True, eq=False)
class Obj(Value):
    """Any object. It starts unknown, unless it was built in view, and gains a class or a role as it is used."""

    key: int  # equal for values that are computed alike, so that tests of them agree
    name: str = ""  # the attribute, parameter or function that it came from
    taint: int = 0
    source: Site | None = None  # where it was made
    cls: Class | None = None
    kind: str | None = None  # its library class
    role: Role | None = None
    built: bool = False  # its class is exact, and it is not None
    outside: bool = False  # a class from outside the project built it
    optional: bool = False  # it is an argument that callers may leave at None
    owner: Obj | None = None  # the object that it was read from
    origin: External | None = None  # the library class, as it was imported
    born: Condition = ALWAYS
    attrs: dict[Hashable, Value] = field(default_factory=dict)
    refined: tuple[tuple[Condition, Value], ...] = ()  # what it is known to be where a condition holds
    made_of: Contents = UNKNOWN  # read it with `contents.of`


@dataclass(slots=True, eq=False)
class Remainder(Obj):
    """`rank % n`, which is 0 on rank 0 and not on the next."""


@dataclass(slots=True, eq=False)
class LastRank(Obj):
    """`world_size - 1`."""


@dataclass(slots=True, eq=False)
class Text(Value):
    """A string or a path, with `{n}` for each part that is not known."""

    text: str
    taint: int = 0
    source: Site | None = None  # where its unstable part was made
    is_path: bool = False
    rank: RankNumber | None = None  # its only unknown part, as in `f"cuda:{rank}"`


@dataclass(slots=True, eq=False)
class Slot:
    value: Value
    site: Site | None = None
    key: Value | None = None  # in a dict, when it is not a constant
    name: str = ""  # the variable that an argument was read from
    key_site: Site | None = None
    reused: bool = False  # the program has read it back


@dataclass(slots=True, eq=False)
class Seq(Value):
    slots: list[Slot]
    open: bool = False  # the slots are samples: the length is not known
    kind: str = "list"
    born: Condition = ALWAYS


@dataclass(slots=True, eq=False)
class Dict(Value):
    slots: dict[Hashable, Slot]
    open: bool = False  # it may hold more
    born: Condition = ALWAYS
    role: Role | None = None
    owner: Obj | None = None  # whose `__dict__` it is


@dataclass(slots=True, eq=False)
class Scope:
    file: str
    parent: Scope | None = None  # None for a module
    born: Condition = ALWAYS  # a write under this condition replaces the old value outright
    names: dict[str, Value] = field(default_factory=dict)
    outer: dict[str, str] = field(default_factory=dict)  # names declared "global" or "nonlocal"
    stars: list[str] = field(default_factory=list)
    rebound: frozenset[str] = frozenset()
    # Of a module: its names that are not evaluated yet, and its registries that are not filled yet.
    pending: set[str] = field(default_factory=set)
    registries: dict[str, list[tuple[str, str]]] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Func(Value):
    function: ir.Function
    scope: Scope
    owner: Class | None = None
    raw: bool = False  # without its decorators
    decorated: Value | None = None
    manager: bool = False  # it is a generator that `with` drives
    reach: int | None = None  # see `functions.reach`
    relayed: bool = False  # an unknown decorator supplies its arguments


@dataclass(slots=True, eq=False)
class Bound(Value):
    callee: Value
    receiver: Value


@dataclass(slots=True, eq=False)
class Partial(Value):
    callee: Value
    arguments: Arguments


@dataclass(slots=True, eq=False)
class Class(Value):
    node: ir.Class
    scope: Scope
    members: Scope | None = None
    lineage: tuple[Class | External, ...] | None = None  # itself first
    reach: int | None = None  # what any of its methods may do
    opaque: bool = False  # a base is not known
    outer: Class | None = None  # the class around it, until that one's `__init_subclass__` has run


@dataclass(slots=True, eq=False)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(slots=True, eq=False)
class Imported(Value):
    """An import that has not been followed yet."""

    target: str
    site: Site
    value: Value | None = None


@dataclass(slots=True, eq=False)
class ModuleRef(Value):
    path: str  # without `.py` or `/__init__.py`
    dotted: str


@dataclass(slots=True, eq=False)
class External(Value):
    """Anything from outside the project, or a member of an enum, by its usual qualified name."""

    name: str
    spelled: str = ""  # as it was imported
    site: Site | None = None  # that import


@dataclass(slots=True, eq=False)
class Member(Value):
    """A library method."""

    row: Row
    receiver: Value | None


@dataclass(slots=True, eq=False)
class Native(Value):
    """A callable that the analysis implements."""

    call: Callable[[Arguments], Value]


@dataclass(slots=True, eq=False)
class Context(Value):
    """A context manager. It calls its argument, with the value for `as`, to run the body."""

    around: Callable[[Callable[[Value], None]], object]
    enter: Callable[[], Callable[[], None]] | None = None  # the same in two halves, for an `ExitStack`


@dataclass(slots=True, eq=False)
class Arguments:
    site: Site
    values: list[Slot] = field(default_factory=list)
    keywords: dict[str, Slot] = field(default_factory=dict)
    more_values: bool = False  # a `*` of unknown length follows
    more_keywords: bool = False
    dropped: bool = False  # nothing takes the result
    spread: Value | None = None  # what the only `*` of unknown length holds
    unlisted: Contents = UNKNOWN  # what a `**` with unknown keys holds
    callee: Value | None = None  # as the program names it
    is_method: bool = False  # it is named as an attribute

    def after(self, *first: Value) -> Arguments:
        values = [*map(Slot, first), *self.values]
        rest = self.more_values, self.more_keywords, self.dropped
        return Arguments(self.site, values, self.keywords, *rest, None, self.unlisted, self.callee, self.is_method)

    def all(self) -> list[Value]:
        return [slot.value for slot in (*self.values, *self.keywords.values())]


def positional(site: Site, *values: Value) -> Arguments:
    return Arguments(site, list(map(Slot, values)))


def scoped(enter: Callable[[], Callable[[], None]], value: Value = NONE) -> Context:
    """A context manager from a function that enters it and returns the one that leaves it."""

    def around(inside: Callable[[Value], None]) -> None:
        leave = enter()
        inside(value)
        leave()

    return Context(around, enter)


def sample(*values: Value) -> Seq:
    """A sequence of unknown length with such elements."""
    return Seq(list(map(Slot, values)), open=True)


def pack(*values: Value) -> Seq:
    return Seq(list(map(Slot, values)), kind="tuple")


def atoms(value: Value) -> list[Value]:
    """Every alternative, whatever its condition."""
    return [option for _, option in value.options] if isinstance(value, Choice) else [value]


def taint_of(value: Value) -> int:
    if isinstance(value, Obj | Text):
        return value.taint
    if isinstance(value, Const):
        return 0
    if isinstance(value, RankNumber):
        return RANK if value.scope == "global" else LOCAL_RANK if value.scope == "local" else MAYBE_RANK
    if isinstance(value, Flag):
        return _condition_taint(value.condition)
    taint = 0
    if isinstance(value, Choice):
        for condition, option in value.options:
            taint |= taint_of(option) | (MAYBE_RANK if condition.by_rank else 0)
    elif isinstance(value, Seq):
        for slot in value.slots[:8]:
            taint |= 0 if isinstance(slot.value, Seq | Choice) else taint_of(slot.value)
    return taint


def _condition_taint(condition: Condition) -> int:
    taint = MAYBE_RANK if condition.by_rank else 0
    for test in condition.tests:
        taint |= ELEMENT if test.unsure else 0
        taint |= MAYBE_RANK if test.may_hide_rank else {"clock": CLOCK, "data": DATA}.get(test.local or "", 0)
    return taint
