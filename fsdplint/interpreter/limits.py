"""Every bound of a walk. Past one, a value becomes unknown, or a summary stands in for a call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from fsdplint.syntax import ir
from fsdplint_rules.conditions import work

DEPTH = 64  # of calls
BREADTH = 6  # alternatives for which a call that can make no event is walked
DISTANCE = 2  # calls below a function that can make an event, for those that only give a value
NESTED_BREADTH = 2  # alternatives for which more than one such call is walked
# Statements, with those of the calls that it makes, that one function may cost in one entry.
PER_FUNCTION = 1_000
PER_FUNCTION_FOR_VALUES = 150
PER_ENTRY = 6_000
PER_FILE = 20_000
# Steps on conditions.
ENTRY_WORK = 100_000
FILE_WORK = 250_000
RESERVE = 3  # times those bounds, for rank tests and for the calls that are given a model or the like
RESERVE_FOR_STORES = 5  # the same for calls that save or load, which mostly come last
TESTS = 8  # in one condition
COARSE_TESTS = 2
RAISING_TESTS = 24
KINDS = 5  # alternatives of a value, past which plain ones are merged
ALTERNATIVES = 12
UNROLLED = 4  # rounds of a loop
STARS = 24  # `import *` in one module
REGISTERED = 24  # definitions in one registry
CANDIDATES = 16  # methods of one name
NESTING = 4  # calls of a function by itself, each on a part of its argument
SLOTS = 64  # of a list
TEXT = 400  # characters of a string
HELD_DEPTH = 3  # containers in which a model or the like is looked for
CONTENTS_DEPTH = 4  # containers whose contents are listed
PAYLOAD_DEPTH = 5  # of what is saved
PAYLOAD_ITEMS = 300
WRAPPINGS = 6  # alternative wrappers of one model
CLASSES = 3  # that the configs of a script may name in one node


class Limits:
    """What a run has spent."""

    def __init__(self) -> None:
        self.steps = 0
        self.summarised = 0  # calls that can make an event
        self.costs: dict[ir.Function, int] = {}
        self._first = work()
        self._start = 0, self._first
        self._share = 1.0

    def begin_entry(self) -> None:
        """Past the file's bounds, an entry still gets its own body and a little more."""
        self.costs, self._start = {}, (self.steps, work())
        self._share = 1 if self.steps < PER_FILE and work() - self._first < FILE_WORK else 1 / 20

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """One summary is made in the middle of another."""
        outer, self._start = self._start, (self.steps, work())
        yield
        self._start = outer

    @property
    def used(self) -> float:
        """The part of this entry's bounds."""
        return max((self.steps - self._start[0]) / PER_ENTRY, (work() - self._start[1]) / ENTRY_WORK) / self._share

    @property
    def tests(self) -> int:
        """The most that one condition may keep."""
        return TESTS if self._share == 1 and work() - self._start[1] < ENTRY_WORK / 2 else COARSE_TESTS
