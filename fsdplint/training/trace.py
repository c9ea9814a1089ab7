"""A walk that records facts, and what it knows of the job."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from fsdplint.configs.evidence import Evidence
from fsdplint.index.queries import Index
from fsdplint.interpreter.hooks import Hooks
from fsdplint.interpreter.state import Guard, Run
from fsdplint.interpreter.values import Value
from fsdplint.training.objects import Module, Runner
from fsdplint.training.resuming.notes import Notes
from fsdplint_rules.conditions import FAILURE, NEVER, Condition
from fsdplint_rules.facts import At, Collective, Event, Load
from fsdplint_rules.facts.collectives import Subgroup
from fsdplint_rules.places import Site

E = TypeVar("E", bound=Event)


class Trace(Run):
    """Nothing else changes the list of events."""

    def __init__(self, index: Index, file: str, hooks: Hooks, evidence: Evidence) -> None:
        super().__init__(index, file, hooks)
        self.evidence = evidence
        sizes = {launch.world_size for launch in evidence.launches(file)}
        self._launched_size = sizes.pop() if len(sizes) == 1 else None
        self._started_sizes: set[int | None] = set()
        self._alone = False
        self._inherited = 0  # how many of `guards` belong to the process that started this one
        self.assumed: list[str] = []  # what the current library call rests on
        self.assumed_on: list[tuple[Condition, str]] = []  # the same, on some of its paths
        self.backend: str | None = None  # of the default process group, as the program names it
        self._backends: set[str | None] = set()
        self.queued: list[Collective] = []  # on the device, which the host has not waited for since
        self.ended = 0, NEVER  # the entry and the paths on which the default group was last destroyed
        self.on_meta = NEVER
        self.safe_globals = False
        # Code that is not in view may start ranks, train or shard for the program.
        self.delegates = any(launch.distributed and not launch.assumption for launch in evidence.launches(file))
        self.subgroups: dict[int, Subgroup] = {}  # those in which the program has asked for its rank
        self.ties: list[tuple[Condition, Module, Module, Site]] = []
        self.samples: set[int] = set()  # the loads that datasets make
        self.accelerator: Runner | None = None
        self.launch: Value | None = None
        self.notes = Notes()
        self.has_loaded = False
        self._events = list[Event]()
        self.events: Sequence[Event] = self._events

    @property
    def world_size(self) -> int | None:
        return 1 if self._alone or self._started_sizes == {1} else self._launched_size

    def started(self, size: int | None) -> None:
        """Ranks are started, or joined in a group. That gives the job's size only if every run does it."""
        if not self._alone:
            self._started_sizes.add(size if self.whole and not self.survives(~self.pc) else None)

    def stays_alone(self) -> None:
        self._alone = True

    @property
    def rank_tests(self) -> tuple[Guard, ...]:
        return self.guards[self._inherited :]

    @contextmanager
    def elsewhere(self, entry: int, alone: bool = False) -> Iterator[None]:
        """Walk what other processes do. It is no sequel to what this one does, nor under this one's rank tests."""
        before = self.entry, self._inherited, self._alone
        self.entry, self._inherited, self._alone = entry, len(self.guards), alone
        try:
            with self.under(self.pc.on_some_rank):
                yield
        finally:
            self.entry, self._inherited, self._alone = before

    def at(self, site: Site | None, when: Condition | None = None) -> At:
        chain = tuple(dict.fromkeys(frame.site for frame in self.frames if frame.site))
        guesses = [guard.guess for guard in self.rank_tests if guard.guess]
        guesses += [FAILURE] if (when or self.pc).needs_failure else []
        guesses += [
            text for entry, path, text in self.doubts if entry == self.entry and (when or self.pc).implies(path)
        ]
        partly = [text for path, text in self.assumed_on if (when or self.pc).meets(path)]
        assumptions = tuple(dict.fromkeys([*guesses, *self.supposed, *self.assumed, *partly]))
        guards = tuple(guard.site for guard in self.rank_tests)
        below = self.frames[self.guards[-1].depth :] if guards else ()
        guarded = (below[0].site if below else site) if guards else None
        where = (chain, guards, self.loops, self.entry, self.whole, assumptions, guarded)
        return At(site, when or self.pc, self.number(), *where)

    def emit(self, event: E) -> E:
        if isinstance(event, Collective) and event.at.when.by_rank:
            # Ranks may differ only in runs that have already ended.
            when = event.at.when
            for fatal in self.fatal_for(when):
                when &= ~fatal
            event = event if when.by_rank else replace(event, at=replace(event.at, when=when))
        self.has_loaded |= isinstance(event, Load)
        if self.survives(event.at.when):
            self._events.append(event)
        return event

    def amend(self, position: int, event: Event) -> None:
        """Say more about an earlier event."""
        self._events[position] = event

    def awaited(self, event: Collective) -> None:
        """The host waits for an earlier collective. One that was taken back stays out."""
        for position in reversed(range(len(self._events))):
            if isinstance(current := self._events[position], Collective) and current.at is event.at:
                self._events[position] = replace(current, blocks_host=True)
                return

    def use_backend(self, name: str | None) -> None:
        self._backends.add(name)
        self.backend = name if len(self._backends) == 1 else None

    def take_back(self, count: int) -> list[Event]:
        """Remove and return all but the first events."""
        taken, self._events[count:] = self._events[count:], []
        return taken

    def since(self, order: int) -> list[Event]:
        return list(itertools.takewhile(lambda event: event.at.order > order, reversed(self._events)))[::-1]
