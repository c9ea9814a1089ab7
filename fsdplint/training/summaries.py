"""The events of a function's summary: its collectives, wraps, saves and loads, by rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from fsdplint.configs.evidence import Evidence
from fsdplint.index.queries import Index
from fsdplint.interpreter import limits
from fsdplint.interpreter.hooks import Replay
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Arguments, Func, Obj
from fsdplint.training import modules
from fsdplint.training.hooks import Training
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective, Event, Item, Load, Save, Wait, Wrap
from fsdplint_rules.places import Site

_TESTS_PASS = "the tests on the way there can pass for this caller"


def distinct(run: Trace, events: list[Event]) -> list[Event]:
    """Those that hold for any caller. What is saved, and where, depends on the arguments."""
    found: dict[tuple[object, ...], Event] = {}
    for event in events:
        if isinstance(event, Save | Load):
            event = replace(event, items=(Item(None),), path=None, series=None)
            event = replace(event, complete=False) if isinstance(event, Save) else event
        elif not isinstance(event, Collective | Wrap | Wait):
            continue
        when = run.tests.bounded(event.at.when, 1 / limits.TESTS)
        key = type(event), event.at.site, event.at.guards, when.ranks
        found.setdefault(key, replace(event, at=replace(event.at, when=when)))
    return list(found.values())


def replay(run: Trace, events: list[Event], site: Site) -> None:
    for event in events:
        inner, outer = event.at, run.at(site, run.pc & event.at.when)
        doubts = (_TESTS_PASS,) if run.pc.by_rank and inner.when.length else ()
        at = replace(
            outer,
            site=inner.site,
            chain=(*outer.chain, site, *inner.chain),
            guards=(*outer.guards, *inner.guards),
            loops=(*outer.loops, *inner.loops),
            assumptions=(*outer.assumptions, *inner.assumptions, *doubts),
            guarded=inner.guarded or outer.guarded,
        )
        run.emit(replace(event, at=at))


def note_loss(run: Trace, func: Func, arguments: Arguments) -> None:
    """On some ranks alone, whatever a function does with a sharded model may hang, and a summary does not see that."""
    given = [*arguments.all()]
    given += [held for value in given if isinstance(value, Obj) and not value.role for held in value.attrs.values()]
    views = (view for value in given for view in modules.views(run, value))
    if run.pc.by_rank and any(view.model.wrapper and view.model.wrapper.sharded for view in views):
        run.left_out[arguments.site] = f"`{func.function.name}` is given a sharded model on some ranks"


class Summarising(Training):
    def __init__(self, index: Index, file: str, evidence: Evidence) -> None:
        super().__init__(index, file, evidence)
        self._aside: Trace | None = None

    @contextmanager
    def aside(self, run: Run) -> Iterator[tuple[Run, Callable[[], Replay]]]:
        if self._aside is None:
            own = self if run.summarising else Summarising(run.index, run.file, self.run.evidence)
            self._aside = own.run.summarising_for(run)
        aside, start = self._aside, len(self._aside.events)

        def record() -> Replay:
            events = distinct(aside, aside.take_back(start))
            return lambda target, site: replay(cast("Trace", target), events, site)

        try:
            yield aside, record
        finally:
            aside.take_back(start)

    def summarised(self, func: Func, arguments: Arguments) -> None:
        note_loss(self.run, func, arguments)
