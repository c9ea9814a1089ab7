"""A run as it stands just before its first step after a load."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from types import FrameType
from typing import Any

from fsdplint_rules.facts import At, Event, Item, Load, Path, Save, Sink
from fsdplint_rules.facts.resumes import Resume
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.watch import frames, source
from fsdplint_runtime.watch.memory import Memory
from fsdplint_runtime.watch.probes import at
from fsdplint_runtime.watch.resumes import position
from fsdplint_runtime.watch.resumes.contents import Entry, Kind, Standing
from fsdplint_runtime.watch.resumes.mentions import Mentions
from fsdplint_runtime.watch.resumes.position import Counter, Position
from fsdplint_runtime.watch.resumes.start import Read, Start, Weights
from fsdplint_runtime.watch.source import Chain

LOAD = 1  # the id of the resume's load, in the facts


@dataclass(eq=False)
class Run:
    start: Start
    optimizer: weakref.ref[Any]  # the first to step
    standing: Standing
    chain: Chain  # of that step
    weights: list[Weights]  # of the modules that are trained
    own: list[Read]  # those that are not a teacher's or a frozen encoder's
    counts: dict[str, int]  # the counters and the variables of the loops around that step
    position: Position | None
    mentions: Mentions

    @staticmethod
    def of(memory: Memory, start: Start, optimizer: Any, user: FrameType) -> Run:
        optimizers = [optimizer, *(each for each, _ in memory.optimizers.items())]
        held = {id(each) for one in optimizers for each in parameters(one) if each.requires_grad}
        modules = ((each, each.module()) for each in start.weights)
        weights = [each for each, module in modules if module and not held.isdisjoint(map(id, module.parameters()))]
        wanted = {*(each.read for each in weights), *(read for _, read in start.objects)}
        foreign = {each.read for each in start.weights} - wanted
        own = [read for read in start.reads if read not in foreign and (read.used or not read.of(Kind.WEIGHTS))]
        own = own if any(read.used for read in own) else []
        chain = frames.chain_of(user)
        mentions = Mentions((*chain, *(site for read in start.reads for site in read.chain)))
        trainer = memory.trainer() if memory.trainer else None
        counters = position.counters(user) if trainer is None else [Counter(position.TRAINERS_STEP, _step(trainer))]
        found = position.find(counters, own, mentions, bool(start.restored(Kind.OPTIMIZER)))
        standing = Standing.of(optimizer.param_groups, optimizer.state)
        counts = position.rounds(user) | {each.name: each.value for each in reversed(counters)}
        return Run(start, weakref.ref(optimizer), standing, chain, weights, own, counts, found, mentions)

    @property
    def resumes(self) -> bool:
        """A number in a file's name may be the start of a second stage, so it counts only with the optimizer."""
        with_optimizer = bool(self.start.restored(Kind.OPTIMIZER))
        if self.position:
            return self.position.keys is not None or with_optimizer
        return with_optimizer and bool(self.start.restored(Kind.SCHEDULER))

    @property
    def is_first_step(self) -> bool:
        """The steps of a compiled optimizer are not seen, but they show in its count."""
        saved = {entry.standing.count for read in self.own for entry in read.entries if entry.standing}
        return not self.standing.count or not saved - {None} or self.standing.count in saved

    @property
    def main(self) -> Read:
        """The checkpoint that training goes on from."""
        found = [self.position.read] if self.position else self.start.restored(Kind.OPTIMIZER)
        return (found or [read for read in self.own or self.start.reads if read.used])[-1]

    def entries(self, kind: Kind) -> list[Entry]:
        return [entry for read in self.own if read.is_with(self.main) for entry in read.of(kind)]

    def at(self, chain: Chain) -> At:
        return at(chain[-1] if chain else None, loops=source.loop_ids(chain))

    def events(self, *saved: Item, **position: Any) -> list[Event]:
        """The resume, and the save of an earlier run that wrote these items."""
        path = Path(self.main.path)
        loop = self.position.counter.loop if self.position else None
        return [
            Save(at(None), Sink.TORCH, saved, path),
            Load(self.main.at, LOAD, Sink.TORCH, path=path),
            Resume(
                at(self.main.at.site), LOAD, loop.id if loop else None, counted=loop.site if loop else None, **position
            ),
        ]


def _step(trainer: Any) -> int:
    """Lightning's Trainer has it as a property, and Transformers' in its state."""
    holder = trainer.state if hasattr(trainer.state, position.TRAINERS_STEP) else trainer
    return int(getattr(holder, position.TRAINERS_STEP))
