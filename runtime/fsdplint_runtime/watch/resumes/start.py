"""What a job has read and restored since its last step."""

from __future__ import annotations

import itertools
import os
import weakref
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from torch import nn

from fsdplint_rules.facts import At
from fsdplint_runtime.watch.resumes import contents, samples
from fsdplint_runtime.watch.resumes.contents import Entry, Keys, Kind
from fsdplint_runtime.watch.resumes.samples import Sample
from fsdplint_runtime.watch.source import Chain

_MOST_READS, _MOST_SPARE = 128, 16
_MOST_TENSORS = 20_000


@dataclass(eq=False)
class Read:
    """One file or folder that was loaded."""

    at: At
    chain: Chain
    path: str
    by_user: bool  # otherwise a framework reads it, and knows which entries it needs
    entries: list[Entry] = field(default_factory=list)
    numbers: dict[Keys, int | float] = field(default_factory=dict)
    samples: frozenset[Sample] = frozenset()  # of every tensor in it
    skipped: list[str] = field(default_factory=list)  # saved entries that the template did not ask for
    used: bool = False  # some live object got state from it

    def describe(self, payload: object) -> None:
        self.entries += [contents.entry(value, keys) for keys, value in contents.parts(payload)]
        self.numbers = contents.numbers(payload)
        tensors = itertools.islice(samples.tensors_in(payload), _MOST_TENSORS)
        self.samples = frozenset(filter(None, (samples.sample(each) for _, each in tensors)))

    def of(self, kind: Kind) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind is kind]

    def is_with(self, other: Read) -> bool:
        """Whether they may be parts of one checkpoint: one call loaded them, or they lie side by side."""
        return self.chain == other.chain or os.path.dirname(self.path) == os.path.dirname(other.path)


@dataclass(eq=False)
class Weights:
    """A module just after it was restored."""

    module: weakref.ref[nn.Module]
    read: Read
    at: At
    samples: dict[str, Sample]
    missing: Collection[str] = ()  # the names that the state lacked


class Start:
    def __init__(self) -> None:
        self.reads: list[Read] = []
        self.filling: Read | None = None  # the load under way, which calls `load_state_dict` itself
        self.weights: deque[Weights] = deque(maxlen=_MOST_READS)
        self.objects: list[tuple[Kind, Read]] = []  # the other objects that were restored

    def add(self, read: Read) -> None:
        """A dataset may load a file for each sample, and on another thread."""
        spare = [each for each in self.reads if not each.used and each.chain == read.chain][:-_MOST_SPARE]
        self.reads = [*(each for each in self.reads if each not in spare), read][-_MOST_READS:]

    def source_of(self, given: Entry, kind: Kind) -> tuple[Read, Entry] | None:
        """The entry that an object of this kind has been given."""
        found = [(read, entry) for read in reversed(self.reads) for entry in read.of(kind)]
        if kind is Kind.WEIGHTS:
            found = [(read, entry) for read, entry in found if any(entry.likeness(given))]
        # FSDP converts an optimizer's state on the way, so nothing but its kind may be left to go by.
        return max(found, key=lambda each: (each[1].likeness(given), not each[1].taken), default=None)

    def restored(self, kind: Kind) -> list[Read]:
        return [read for each, read in self.objects if each is kind]
