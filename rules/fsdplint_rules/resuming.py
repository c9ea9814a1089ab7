"""What a resumed run trains, what its checkpoints hold, and what it gets back."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from fsdplint_rules import heuristics
from fsdplint_rules.facts import (
    At,
    Build,
    Facts,
    How,
    KeyRead,
    Load,
    Model,
    Optimizer,
    Restore,
    Save,
    Scheduler,
    Sink,
    Snapshot,
    State,
    Stateful,
    Step,
    Thing,
    Use,
)
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_rules.facts.resumes import Resume
from fsdplint_rules.payloads import Stored, overlap, same_file, same_series, surely_differ
from fsdplint_rules.places import Site
from fsdplint_rules.timeline import same, together

Live = Model | Optimizer | Scheduler | Stateful
_NO_CALLER = "no caller restores it"
_RESUME = re.compile(r"(auto_?)?(resume|restart_from|continue_from)(_?(from|training|checkpoint|ckpt|path|dir))*")


def asks_for_resume(option: str) -> bool:
    return heuristics.RESUME_BY_NAME(_RESUME.fullmatch(option.lower()))


def owner(thing: Thing | None) -> Thing | None:
    return thing.owner if isinstance(thing, State) else thing


@dataclass(frozen=True)
class Resumed:
    """The runs that take up one counter from one load."""

    facts: Facts
    resume: Resume
    load: Load

    @property
    def at(self) -> At:
        return self.resume.at

    @property
    def assumptions(self) -> tuple[str, ...]:
        return () if self.at.whole else (_NO_CALLER,)

    def in_loop(self, at: At) -> bool:
        return at.order > self.at.order if self.resume.loop is None else self.resume.loop in at.loops

    def does(self, at: At) -> bool:
        return together(at.when, self.at.when)

    @cached_property
    def steps(self) -> list[Step]:
        return [step for step in self.facts.of(Step) if self.in_loop(step.at) and self.does(step.at)]

    @cached_property
    def saves(self) -> list[Save]:
        """Those that may have written the checkpoint."""
        saves = [save for save in self.facts.of(Save) if not save.is_export]
        if self.load.series:
            # A job may also take up the series of another job, and write one of its own.
            others = [save for save in saves if save.series and self.in_loop(save.at)]
            return [save for save in saves if self.is_read_back(save)] or others
        return [save for save in saves if self.in_loop(save.at) or self.is_read_back(save)]

    def is_read_back(self, save: Save) -> bool:
        return same_file(save.final, self.load.path) or same_series(save, self.load)

    def saved(self, thing: Live) -> list[Stored[object]]:
        return [
            Stored(save, item, item.value)
            for save in self.saves
            for item in save.items
            if any(self._stands_for(owner(each), thing, save) for each in (item.value, *(item.made_from or ())))
        ]

    def _stands_for(self, saved: Thing | None, thing: Live, save: Save) -> bool:
        """A program that saves and then resumes builds the object a second time, by the same line."""
        rebuilt = type(saved) is type(thing) and thing.site is not None and getattr(saved, "site", None) == thing.site
        builds = (each.at for each in self.facts.of(Build) if same(each.value, thing))
        return same(saved, thing) or (rebuilt and any(save.at.order < at.order for at in builds))

    def surely_unsaved(self, thing: Live) -> bool:
        taken = any(same(event.state.owner, thing) for event in self.facts.of(Snapshot))
        readable = [save for save in self.saves if save.sink is self.load.sink] or self.saves
        listed = all(save.complete or save.sink in (Sink.TORCH, Sink.TENSORS) for save in readable)
        unknown = (item.value for save in self.saves for item in save.items if isinstance(item.value, State))
        return bool(self.saves) and listed and not taken and not self.saved(thing) and all(map(owner, unknown))

    def restorations(self, thing: Live) -> Iterator[At]:
        """Where any run gives it saved state."""
        yield from (each.at for each in self.facts.of(Restore) if same(each.target, thing))
        yield from (each.at for each in self.facts.of(Transfer) if same(each.target, thing))
        for load in self.facts.of(Load):
            if any(same(owner(item.value), thing) for item in load.items):
                yield load.at

    def may_restore(self, thing: Live) -> bool:
        """Also through code that is not followed."""
        unknown = (each.at for each in self.facts.of(Restore) if each.target is None and self._may_be_for(each, thing))
        return any(map(self.does, chain(self.restorations(thing), unknown, self._reads(thing), self._handovers(thing))))

    def _may_be_for(self, restore: Restore, thing: Live) -> bool:
        """An entry that holds another object's state is not this one's. Only a module takes `strict=False`."""
        builds = [each.at for each in self.facts.of(Build) if same(each.value, thing)]
        if builds and not any(at.order < restore.at.order or at.entry != restore.at.entry for at in builds):
            return False
        if restore.strict is False and not isinstance(thing, Model):
            return False
        items = [item for save in self.saves for item in save.items if restore.keys and item.keys == restore.keys]
        return not items or any(same(owner(item.value), thing) for item in items)

    def _reads(self, thing: Live) -> Iterator[At]:
        loads = {load.id: load for load in self.facts.of(Load)}
        entries = {(entry.item.keys, entry.save.final) for entry in self.saved(thing)}
        keyed = {entry for entry in entries if entry[0]}
        for read in self.facts.of(KeyRead):
            path = loads[read.load].path if read.load in loads else None
            # An export of it alone is not the file that this resume takes apart.
            places = keyed if keyed and read.keys and read.load == self.load.id else entries
            if any(overlap(read.keys, keys) and not surely_differ(final, path) for keys, final in places):
                yield read.at

    def _handovers(self, thing: Live) -> Iterator[At]:
        """Unknown code gets it together with a part of a checkpoint, or in resumed runs alone."""
        given = {event.at.site for event in (*self.facts.of(KeyRead), *self.facts.of(Transfer))}
        fresh = ~self.load.at.when.on_some_rank
        for use in self.facts.of(Use):
            escapes = use.how is How.ESCAPE and same(use.value, thing) and not self.in_loop(use.at)
            if escapes and (use.at.site in given or (fresh.possible and not together(use.at.when, fresh))):
                yield use.at

    def reads_everything(self) -> bool:
        """The program goes through the checkpoint's entries, so it may restore any that it saved."""
        reads = (read for read in self.facts.of(KeyRead) if read.load == self.load.id)
        flat = any(each.load == self.load.id and not each.keys for each in self.facts.of(Restore))
        return not flat and any(not read.keys or read.keys[0] is None for read in reads)

    def notes(self) -> tuple[tuple[Site | None, str], ...]:
        return ((self.resume.counted, "training goes on from the saved position here"),)


def resumes(facts: Facts) -> Iterator[Resumed]:
    for resume in facts.of(Resume):
        loads = (load for load in facts.of(Load) if load.id == resume.load and together(load.at.when, resume.at.when))
        if load := next(loads, None):
            yield Resumed(facts, resume, load)
