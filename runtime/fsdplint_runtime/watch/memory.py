"""What a session remembers between calls. It keeps none of the job's models, optimizers or tensors alive.

It holds no weak reference to a parameter either: `Module.to` refuses to swap one that has any.
"""

from __future__ import annotations

import weakref
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from torch import Tensor, nn

from fsdplint_rules.facts import At, Event, Framework, Model, Save, State
from fsdplint_rules.facts.resumes import ModelOnly, SavedApart
from fsdplint_rules.findings import Finding
from fsdplint_rules.places import Site
from fsdplint_runtime import private
from fsdplint_runtime.live.inspection import Inspection
from fsdplint_runtime.watch.resumes.samples import Sample
from fsdplint_runtime.watch.resumes.start import Start

if TYPE_CHECKING:
    from fsdplint_runtime.watch.resumes.run import Run

K = TypeVar("K")
V = TypeVar("V")


class Notes(Generic[K, V]):
    """A note on each of some objects, for as long as they live. They need not be hashable."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[weakref.ref[K], V]] = {}

    def __setitem__(self, subject: K, note: V) -> None:
        key, notes = id(subject), self._notes
        notes[key] = (weakref.ref(subject, lambda _: notes.pop(key, None)), note)

    def get(self, subject: object) -> V | None:
        found = self._notes.get(id(subject))
        return found[1] if found and found[0]() is subject else None

    def forget(self, subject: object) -> None:
        self._notes.pop(id(subject), None)

    def items(self) -> Iterator[tuple[K, V]]:
        for reference, note in self._notes.copy().values():
            if (subject := reference()) is not None:
                yield subject, note


@dataclass
class Sharded:
    """The outermost unit of a model."""

    site: Site
    framework: Framework | None
    trained: At | None = None  # its first optimizer step
    snapshots: int = 0


@dataclass
class Built:
    """An optimizer."""

    at: At
    chain: tuple[Site, ...] = ()
    stepped: At | None = None  # the last step that was seen
    watched_steps: int = 0
    scheduled: bool = False
    restored: At | None = None
    restored_by: str = ""
    rates: list[float] = field(default_factory=list)  # the learning rates that it was restored to


@dataclass
class Scheduled:
    at: At
    rates: list[float]  # those of the optimizer before the scheduler was built on it
    chain: tuple[Site, ...] = ()
    restored: bool = False
    meant: bool = False  # the job has chosen to start it anew
    if_stepped: Sequence[Finding] = ()  # a resume has left it at its start


@dataclass
class Taken:
    """A model's state dict."""

    state: State
    changes: int  # of its tensors, so far
    repeated: bool  # its line has replaced an earlier one that went unused
    model: Sharded | None
    number: int  # among the snapshots of its model


class Memory:
    def __init__(self) -> None:
        self.models: Notes[nn.Module, Sharded] = Notes()
        self.optimizers: Notes[Any, Built] = Notes()
        self.schedulers: Notes[Any, Scheduled] = Notes()
        self.loaded: Notes[nn.Module, Site] = Notes()
        self.fitted: Notes[nn.Module, Site] = Notes()
        self.loaded_early: Notes[Any, At] = Notes()  # Accelerators that loaded before they had a model
        self.trainers: Notes[Any, Site] = Notes()
        self.resuming = False  # the Trainer call under way loads a checkpoint
        self.taken: Notes[Tensor, Taken] = Notes()  # on its first tensor, which a shallow copy shares
        self.exported: Notes[nn.Module, bool] = Notes()  # modules whose state dict was taken
        self.trained: set[tuple[str, tuple[int, ...]]] = set()  # the names and shapes of their trained parameters
        self.flat: dict[int, State] = {}  # by `signature`, which a copy to the CPU shares
        self.hollow: deque[tuple[object, State]] = deque(maxlen=16)  # state dicts with no tensors to hold on to
        self.unused: dict[Site, Counter[object]] = {}  # the state dicts that a line took, by model
        self.counts: Counter[object] = Counter()
        self.saving: list[tuple[Save, Future[Any]]] = []
        self.last_step: At | None = None
        self.unloadable_since: dict[Site | None, float] = {}
        self.faulty_files: deque[str] = deque(maxlen=64)
        self.trusts_files = False  # the job has loaded a checkpoint in a way that takes any value
        self.start = Start()
        self.resumed: Run | None = None
        self.failed_loads: dict[str, list[Event]] = {}  # by path, if the error was caught and nothing restored since
        self.trainer: weakref.ref[Any] | None = None  # the one that is training
        self.model_only: ModelOnly | None = None  # of that Trainer
        self.scalers: Notes[Any, Site] = Notes()
        self.rebuilt: Notes[nn.Module, tuple[str, Site]] = Notes()  # from a checkpoint, by an option for resuming
        self.iterators: Notes[Any, tuple[At, weakref.ref[Any]]] = Notes()  # the last one that each loader made
        self.shortened: Notes[Any, tuple[At, Counter[Site]]] = Notes()  # loaders that skip batches, with their passes
        self.skips: Notes[Any, dict[int, Counter[Site]]] = Notes()  # those passes, by whole loader and number skipped
        self.looked_up: dict[str, At] = {}  # the folders in which a Trainer's checkpoint was found
        self.swapped: dict[Sample, SavedApart] = {}  # weights that were saved in the place of the trained ones
        self.matched: set[object] = set()  # the key sets, and the modules at a line, for which a load has found a key
        self.unmatched: dict[object, tuple[int, object]] = {}  # the module and key set of each that has found none

    def inspection(self) -> Inspection:
        inspection = Inspection()
        # What was seen being built spares a search of the whole heap.
        if roots := [root for root, _ in self.models.items()]:
            inspection.heap.units = [unit for root in roots for unit in root.modules() if private.fsdp.is_unit(unit)]
        if optimizers := [optimizer for optimizer, _ in self.optimizers.items()]:
            inspection.heap.optimizers = optimizers
        return inspection

    def sharded(self, module: nn.Module) -> Sharded | None:
        """The model that a module is part of, or wraps."""
        inside = set(map(id, module.modules()))
        return next(
            (note for root, note in self.models.items() if not inside.isdisjoint(map(id, root.modules()))), None
        )

    def model(self, module: nn.Module, inspection: Inspection | None = None) -> Model:
        model = (inspection or self.inspection()).model(module)
        note = self.sharded(module)
        return replace(model, wrap_site=note.site, framework=note.framework or model.framework) if note else model

    def holder_of(self, parameters: list[Tensor]) -> nn.Module | None:
        wanted = set(map(id, parameters))
        return next(
            (root for root, _ in self.models.items() if not wanted.isdisjoint(map(id, root.parameters()))), None
        )

    def hollow_state(self, value: object) -> State | None:
        return next((state for held, state in self.hollow if held is value), None)

    def taken_state(self, value: Mapping[Any, Any]) -> Taken | None:
        return self.taken.get(next(tensors_of(value), None))


def tensors_of(state: Mapping[Any, Any]) -> Iterator[Tensor]:
    return (value for value in state.values() if isinstance(value, Tensor))


def signature(state: Mapping[Any, Any]) -> int:
    return hash(tuple((key, tuple(value.size())) for key, value in state.items() if isinstance(value, Tensor)))
