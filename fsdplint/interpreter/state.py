"""The state of one walk through a program: the path condition and the call stack.

There is one environment for all paths. A value that depends on the path is a `Choice`, and `pc` says which paths the
current statement is on.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from fsdplint.index.queries import Index
from fsdplint.interpreter import joins
from fsdplint.interpreter.history import ANY, History, Update
from fsdplint.interpreter.hooks import Hooks
from fsdplint.interpreter.limits import Limits
from fsdplint.interpreter.undecided import Tests
from fsdplint.interpreter.values import (
    MISSING,
    NUMBER,
    SHARED,
    Choice,
    Class,
    Func,
    Obj,
    Proxy,
    Scope,
    Value,
    taint_of,
)
from fsdplint.syntax import ir
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, Rank, Test
from fsdplint_rules.places import Site

if TYPE_CHECKING:
    from fsdplint.interpreter.summaries import Summary

T = TypeVar("T")
R = TypeVar("R", bound="Run")


@dataclass(slots=True)
class Exits:
    """The paths that have left a loop's body."""

    id: int
    broke: Condition = NEVER
    continued: Condition = NEVER
    guards: tuple[Guard, ...] = ()


@dataclass(frozen=True, slots=True)
class Guard:
    site: Site
    depth: int  # the number of frames under it
    guess: str | None = None
    outer: Condition = ALWAYS  # the path on which it was tested


@dataclass(slots=True)
class Frame:
    scope: Scope
    func: Func | None = None
    site: Site | None = None  # the call
    receiver: Value | None = None
    owner: Class | None = None  # the class whose body this is
    returns: list[tuple[Condition, Value]] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)
    on_yield: Callable[[Value], None] | None = None
    distance: int = 0  # in calls, from a function that can make an event; one whose result is returned does not count
    tested: bool = False  # what it returns decides a test
    raised: Condition = NEVER
    loops: list[Exits] = field(default_factory=list)


class Run:
    def __init__(self, index: Index, file: str, hooks: Hooks) -> None:
        self.index = index
        self.library = index.library
        self.file = file
        self.hooks = hooks
        self.pc = ALWAYS
        self.frames: list[Frame] = [Frame(Scope(file))]
        self.guards: tuple[Guard, ...] = ()
        self.loops: tuple[int, ...] = ()
        self.entry = 0
        self.whole = True
        self.summarising = False
        self.stand_in = False  # an object is being built that stands for any that unseen callers hold
        self.limits = Limits()
        self.summaries: dict[ir.Function, Summary] = {}
        self.rank_helpers: set[ir.Function] = set()  # seen to return a rank, or a test of one
        self.left_out: dict[Site, str] = {}  # by a bound, with the reason
        self.entered: set[Site] = set()  # the functions of other files that were walked, with no summary below them
        self.reached: set[ir.Function] = set()
        self.launched: set[ir.Function] = set()  # handed to unknown code by the script itself, as to a CLI parser
        self.exit_statuses: set[Site] = set()  # calls whose result goes straight to `sys.exit`
        self.modules: dict[str, Scope] = {}
        self.globals_set: list[tuple[Scope, str]] = []  # by functions, in this entry
        self.supposed: tuple[str, ...] = ()  # what the current call chain rests on
        self.doubts: list[tuple[int, Condition, str]] = []  # what the rest of an entry rests on, on these paths
        self.returning = False  # the current call's result is returned
        self.testing = False  # the current expression decides a test
        self.saw_rank = False  # set when a test reads a value that differs by rank
        self.saw_size = False  # set when a test is decided by there being several ranks
        self.guess: str | None = None  # set when a test uses a guessed rank
        self.tests = Tests(self.limits)
        self.constants: dict[Hashable, Value] = {}  # what a rank helper returned for these arguments
        self.breadth = 1  # how many alternatives the current statement is being walked for
        self.tolerant = 0  # how many blocks around here catch a file's errors
        self.lenient = 0  # and a missing key
        self.history = History()
        self._numbers: Iterator[int] = itertools.count(1)
        self._sites = index.sites
        self._keys: dict[Hashable, int] = {}
        self._fatal: dict[Test | None, list[Condition]] = {}

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def site(self, node: ir.Expr | ir.Stmt) -> Site:
        found = self._sites.get(node)
        if found is None:
            found = self._sites[node] = Site(self.frames[-1].scope.file, node.node)
        return found

    def number(self) -> int:
        return next(self._numbers)

    def sibling(self, hooks: Hooks) -> Run:
        return Run(self.index, self.file, hooks).summarising_for(self)

    def summarising_for(self: R, other: Run) -> R:
        """Make this a run in which every call that can make an event is summarised."""
        self._numbers, self.summaries, self.left_out = other._numbers, other.summaries, other.left_out
        self.whole, self.summarising = False, True
        return self

    def key(self, recipe: Hashable, alias: Hashable = None) -> int:
        """Equal recipes get one key, as do those with one `alias`."""
        found = self._keys.get(alias or recipe)
        if found is None:
            found = self._keys[alias or recipe] = next(self._numbers)
            self.history.recipes[found] = recipe
        return found

    def unknown(self, taint: int = 0, name: str = "") -> Obj:
        return Obj(next(self._numbers), name, taint, born=self.pc)

    def one_of(self, value: Value, taint: int = 0) -> Obj:
        """An unknown value that stands for any alternative of this one."""
        return self.history.made(self.unknown(taint), ANY, value)

    def counter(self, name: str = "") -> Obj:
        """A number whose value is not known."""
        return Obj(next(self._numbers), name, kind=NUMBER, born=self.pc)

    @contextmanager
    def under(self, when: Condition, *guards: Guard) -> Iterator[None]:
        """Do something on these paths, and then go on where the walk was."""
        before = self.pc, self.guards
        self.pc, self.guards = when, (*self.guards, *guards)
        yield
        self.pc, self.guards = before

    @contextmanager
    def apart(self, scope: Scope) -> Iterator[None]:
        """Walk code that runs at another time, such as on import."""
        saved = self.pc, self.frames, self.guards, self.loops, self.tolerant, self.breadth, self.stand_in
        self.pc, self.frames, self.guards, self.loops = ALWAYS, [Frame(scope)], (), ()
        self.tolerant, self.breadth, self.stand_in = 0, 1, False
        try:
            yield
        finally:
            self.pc, self.frames, self.guards, self.loops, self.tolerant, self.breadth, self.stand_in = saved

    @contextmanager
    def supposing(self, assumption: str) -> Iterator[None]:
        outer, self.supposed = self.supposed, (*self.supposed, assumption)
        yield
        self.supposed = outer

    def guard(self, site: Site) -> Guard:
        return Guard(site, len(self.frames), self.guess, self.pc)

    def die(self, when: Condition) -> None:
        """The program raises under this condition, so nothing that needs it happens."""
        if when.length and not when.by_rank:
            self._fatal.setdefault(when.test, []).append(when)

    def survives(self, when: Condition) -> bool:
        return when is not NEVER and not any(map(when.implies, self.fatal_for(when)))

    def fatal_for(self, when: Condition) -> Iterator[Condition]:
        tests = when.tests
        fatal = (condition for test in tests & self._fatal.keys() for condition in self._fatal[test])
        return (condition for condition in fatal if condition.tests <= tests)

    def split(self, value: Value) -> list[tuple[Condition, Value]]:
        """The alternatives that are possible here, each with the part of `pc` on which it holds."""
        if not isinstance(value, Choice):
            return [(self.pc, self._refined(value))]
        found: list[tuple[Condition, Value]] = []
        rest, options = self.pc, self.remaining(value)
        # Which model or state it is can decide a finding. Which number or name rarely does.
        scale = (
            2
            if any(getattr(option, "role", None) or isinstance(option, Proxy) for _, option in value.options)
            else 0.75
        )
        for condition, option in options[:-1]:
            if not rest.meets(condition):
                continue
            if rest.implies(condition):
                return [*found, (rest, self._refined(option))]
            condition = self.tests.here(condition, self.pc, scale)
            found.append((rest & condition, self._refined(option)))
            rest &= ~condition
        found.append((rest, self._refined(options[-1][1])))
        return [case for case in found if case[0] is not NEVER]

    def surviving(self, value: Value) -> list[Value]:
        """The alternatives that are possible here, in a run that has not raised."""
        if not isinstance(value, Choice):
            return [value]
        return [option for when, option in self.split(value) if self.survives(when)]

    def remaining(self, value: Choice) -> Sequence[tuple[Condition, Value]]:
        """The options that no test on this path has excluded. The last is the default."""
        if not value.ruled_out:
            return value.options
        excluded = [option for when, options in value.ruled_out if self.pc.implies(when) for option in options]
        kept = [case for case in value.options if case[1] not in excluded] or list(value.options)
        return [*kept[:-1], (ALWAYS, kept[-1][1])]

    def _refined(self, value: Value) -> Value:
        if isinstance(value, Obj):
            for condition, known in value.refined:
                if self.pc.implies(condition):
                    return known
        return value

    def narrow(self, value: Value) -> Value:
        """The value without alternatives that are impossible here."""
        if not isinstance(value, Choice):
            return self._refined(value)
        options = self.remaining(value)
        self.tests.one_sided |= self.pc.by_rank and any(when.by_rank for when, _ in options)
        for condition, option in options[:-1]:
            if self.pc.meets(condition):
                return self._refined(option) if self.pc.implies(condition) else value
        return self._refined(options[-1][1])

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Do something to each alternative, under its condition."""
        if not isinstance(value, Choice):
            return action(self._refined(value))
        return self.cases([(when, option) for when, option in self.split(value) if option is not MISSING], action)

    def cases(self, options: Iterable[tuple[Condition, T]], action: Callable[[T], Value]) -> Value:
        before, breadth = self.pc, self.breadth
        possible = [case for case in options if case[0] is not NEVER]
        self.breadth *= len(possible)
        results = []
        for when, option in possible:
            self.pc = when
            results.append((when, action(option)))
        self.pc, self.breadth = before, breadth
        return self.choose(results)

    def store(self, old: Value | None, new: Value, born: Condition) -> Value:
        """What a place holds after a write under `pc`. `born` covers every path on which it can be read."""
        if self.loops:
            self.history.updates.append(Update(old, new, self.pc, self.loops, next(self._numbers), len(self.frames)))
        if old is None or self.pc is born or born.implies(self.pc):
            return new
        # What the other ranks take from a broadcast is what rank 0 already holds.
        received = self.pc.by_rank and self.pc.on(Rank.MAIN) is NEVER and taint_of(new) & SHARED
        tracked = getattr(old, "role", None) or isinstance(old, Proxy)
        when = self.pc.on_some_rank if received and not tracked else self.pc
        return new if when is ALWAYS else self.choose([(when, new), (ALWAYS, old)], born)

    def choose(self, options: list[tuple[Condition, Value]], known: Condition | None = None) -> Value:
        """One value for these alternatives, to be read only where `known`, or else `pc`, holds."""
        if len(options) == 1:
            return options[0][1]
        return joins.merged(options, known or self.pc, self.one_of, self.hooks.join)
