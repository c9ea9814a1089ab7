"""When, and on which ranks, something happens.

A condition is a Boolean function of the rank and of the program's undecided tests (`cfg.enable_fsdp`), kept as a
reduced ordered decision diagram. Equal conditions are the same object, so "FSDP1 when the flag is set" meets a later
test of that flag exactly, however either was spelled.

Three stand-in ranks represent a job of any size.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fsdplint_rules.places import Site


class Rank(enum.Enum):
    MAIN = "rank 0"
    PEER = "another rank of the first node"
    REMOTE = "local rank 0 of another node"


class TooComplex(Exception):
    """The conditions of one run outgrew their memory bound."""


FAILURE = "the code in a `try` raises"
_MAX_ENTRIES = 1_000_000  # in each table
_MAX_SPELLING = 20_000
_RANK_LEVEL = 2**60  # the two tests of the rank lie above all others
_levels = itertools.count(1)


@dataclass(slots=True, eq=False)
class Test:
    """A test that the analysis cannot decide. All ranks are taken to agree on it, unless a field says otherwise."""

    __test__ = False

    site: Site | None = None
    may_hide_rank: bool = False  # it could be a rank test that was not understood
    local: str | None = None  # each rank decides alone, from its own "data", "clock", "random" or "file"
    path: str | None = None  # for "file": the `Path.text` that is tested
    unsure: bool = False  # it reads a batch, a random number or a device, on which ranks need not agree
    meaning: Condition | None = None  # the condition that it stands for, which was too long to keep
    failure: bool = False  # the body of a `try` raises
    # Newer tests sit nearer the root, which makes narrowing a path condition a constant-time step.
    level: int = field(default_factory=_levels.__next__)

    @property
    def rough(self) -> bool:
        return self.meaning is not None


class Condition:
    __slots__ = ("_inverse", "_list", "_tests", "by_rank", "level", "no", "test", "yes")

    def __init__(self, test: Test | None, no: Condition | None, yes: Condition | None) -> None:
        self.test = test
        self.level = 0 if test is None else test.level
        self.by_rank = self.level >= _RANK_LEVEL  # ranks can disagree on it
        self.no: Condition = self if no is None else no
        self.yes: Condition = self if yes is None else yes
        self._inverse: Condition | None = None
        self._list: tuple[Test, ...] | None = None
        self._tests: frozenset[Test] | None = None

    def __and__(self, other: Condition) -> Condition:
        if self is other or other is ALWAYS or self is NEVER:
            return self
        if self is ALWAYS or other is NEVER:
            return other
        if self._inverse is other:
            return NEVER
        key = (self, other)
        found = _conjunctions.get(key)
        if found is None:
            if self.level == other.level:
                found = _node(self.test, self.no & other.no, self.yes & other.yes)
            elif self.level > other.level:
                found = _node(self.test, self.no & other, self.yes & other)
            else:
                found = _node(other.test, self & other.no, self & other.yes)
            if len(_conjunctions) > _MAX_ENTRIES:
                raise TooComplex
            _conjunctions[key] = found
        return found

    def __invert__(self) -> Condition:
        if self._inverse is None:
            self._inverse = _node(self.test, ~self.no, ~self.yes)
            self._inverse._inverse = self
        return self._inverse

    def __or__(self, other: Condition) -> Condition:
        if self is NEVER or self is other:
            return other
        if other is NEVER:
            return self
        return ~(~self & ~other)

    def __repr__(self) -> str:
        if self.test is None:
            return "ALWAYS" if self is ALWAYS else "NEVER"
        return f"<on {'+'.join(rank.name for rank in self.ranks)}, {len(self.tests)} tests>"

    @property
    def possible(self) -> bool:
        return self is not NEVER

    @property
    def needs_failure(self) -> bool:
        return any(test.failure and self.implies(holds(test)) for test in self.tests)

    def meets(self, other: Condition) -> bool:
        """Whether both can hold on one rank of one run."""
        return _can_hold(self, other, NEVER)

    def implies(self, other: Condition) -> bool:
        return not _can_hold(self, other, ALWAYS)

    def given(self, known: Condition) -> Condition:
        """A condition, mostly a smaller one, that agrees with this one wherever `known` holds."""
        if self.test is None or known.test is None:
            return self
        if self is known:
            return ALWAYS
        found = _simplified.get((self, known))
        if found is None:
            if self.level > known.level:
                found = _node(self.test, self.no.given(known), self.yes.given(known))
            elif self.level < known.level:
                found = self.given(known.no | known.yes)
            elif known.no is NEVER:
                found = self.yes.given(known.yes)
            elif known.yes is NEVER:
                found = self.no.given(known.no)
            else:
                found = _node(self.test, self.no.given(known.no), self.yes.given(known.yes))
            if len(_simplified) > _MAX_ENTRIES:
                raise TooComplex
            _simplified[self, known] = found
        return found

    def by_cases(self, change: Callable[[Condition], Condition]) -> Condition:
        """The condition with what is left of it for each rank changed."""
        if not self.by_rank:
            return change(self)
        return _node(self.test, self.no.by_cases(change), self.yes.by_cases(change))

    def on(self, rank: Rank) -> Condition:
        """What is left of the condition for one rank."""
        rest = self
        if rest.test is _FIRST_NODE:
            rest = rest.no if rank is Rank.REMOTE else rest.yes
        if rest.test is _FIRST_OF_NODE:
            rest = rest.no if rank is Rank.PEER else rest.yes
        return rest

    @property
    def ranks(self) -> tuple[Rank, ...]:
        """The ranks on which it can hold."""
        return tuple(rank for rank in Rank if self.on(rank) is not NEVER)

    @property
    def on_some_rank(self) -> Condition:
        """The runs in which it holds on at least one rank. Compare these to relate what different ranks do."""
        if not self.by_rank:
            return self
        return self.on(Rank.MAIN) | self.on(Rank.PEER) | self.on(Rank.REMOTE)

    @property
    def tests(self) -> frozenset[Test]:
        """The undecided tests that it depends on."""
        if self._tests is None:
            self._tests = frozenset(self._listed())
        return self._tests

    @property
    def length(self) -> int:
        """The number of those tests."""
        return len(self._list or self._listed())

    def _listed(self) -> tuple[Test, ...]:
        """Every node gets one of these, and a tuple is a fraction of a set's size."""
        if self._list is None:
            if self.test is None:
                return ()
            no, yes = self.no._list or self.no._listed(), self.yes._list or self.yes._listed()
            below = tuple({*no, *yes}) if no and yes and no is not yes else no or yes
            self._list = below if self.by_rank else (self.test, *below)
        return self._list


NEVER = Condition(None, None, None)
ALWAYS = Condition(None, None, None)
NEVER._inverse, ALWAYS._inverse = ALWAYS, NEVER

_FIRST_NODE = Test(level=_RANK_LEVEL + 1)
_FIRST_OF_NODE = Test(level=_RANK_LEVEL)
_nodes: dict[tuple[int, Condition, Condition], Condition] = {}
_conjunctions: dict[tuple[Condition, Condition], Condition] = {}
_examples: dict[tuple[Condition, Condition, Condition], bool] = {}
_simplified: dict[tuple[Condition, Condition], Condition] = {}


_dropped = [0]


def _node(test: Test | None, no: Condition, yes: Condition) -> Condition:
    if no is yes or test is None:
        return no
    key = (test.level, no, yes)
    found = _nodes.get(key)
    if found is None:
        found = _nodes[key] = Condition(test, no, yes)
    return found


def _can_hold(one: Condition, other: Condition, avoided: Condition) -> bool:
    """Whether `one` can hold while `other` is not the constant `avoided`. It stops at the first example."""
    if one is NEVER or other is avoided:
        return False
    if one is ALWAYS or other.test is None:
        return True
    if one is other:
        return avoided is NEVER
    key = (one, other, avoided)
    found = _examples.get(key)
    if found is None:
        if len(_examples) > _MAX_ENTRIES:
            raise TooComplex
        if one.level == other.level:
            found = _can_hold(one.no, other.no, avoided) or _can_hold(one.yes, other.yes, avoided)
        elif one.level > other.level:
            found = _can_hold(one.no, other, avoided) or _can_hold(one.yes, other, avoided)
        else:
            found = _can_hold(one, other.no, avoided) or _can_hold(one, other.yes, avoided)
        _examples[key] = found
    return found


def holds(test: Test) -> Condition:
    return _node(test, NEVER, ALWAYS)


def only(*ranks: Rank) -> Condition:
    """The condition that holds on exactly these ranks."""
    main, peer, remote = (ALWAYS if rank in ranks else NEVER for rank in Rank)
    # A later rank of another node has no stand-in: it does what the peer does, unless the test is about nodes.
    fourth = remote if main is peer else peer
    return _node(_FIRST_NODE, _node(_FIRST_OF_NODE, fourth, remote), _node(_FIRST_OF_NODE, peer, main))


def any_of(conditions: Iterable[Condition]) -> Condition:
    union = NEVER
    for condition in conditions:
        union |= condition
    return union


def spelled_out(condition: Condition) -> Condition:
    """The condition with each rough test replaced by its meaning, or as it is if that takes too much work."""
    limit = work() + _MAX_SPELLING
    spelled: dict[Condition, Condition] = {}

    def spell(part: Condition) -> Condition:
        if part.test is None:
            return part
        if part not in spelled:
            meaning = spell(part.test.meaning) if part.test.meaning else holds(part.test)
            yes, no = spell(part.yes), spell(part.no)
            if work() > limit:
                raise TooComplex
            spelled[part] = (meaning & yes) | (~meaning & no)
        return spelled[part]

    try:
        return spell(condition) if any(test.rough for test in condition.tests) else condition
    except TooComplex:
        return condition


def work() -> int:
    """A measure of the effort spent so far."""
    return _dropped[0] + kept()


def kept() -> int:
    return len(_conjunctions) + len(_examples) + len(_simplified)


def forget() -> None:
    """Free the tables between runs. Conditions made before must not be combined with those made after."""
    _nodes.clear()
    make_room()


def make_room() -> None:
    """Drop the answers that were kept for speed. All conditions stay valid."""
    _dropped[0] += kept()
    _conjunctions.clear()
    _simplified.clear()
    _examples.clear()
