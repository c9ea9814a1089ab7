"""Notes what data loaders deliver, and which generators are drawn from in them and between them."""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from fsdplint_rules.rehearsal import Value
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal.gpu import generator
from fsdplint_runtime.rehearsal.patches import Function, around
from fsdplint_runtime.rehearsal.recording import parts
from fsdplint_runtime.rehearsal.recording.digests import digest, tensors_in, text_digest
from fsdplint_runtime.watch.imports import ImportHooks


@dataclass(frozen=True)
class Delivery:
    batch: str = ""
    indices: str = ""
    passes: int | None = None  # over this data, before the present one
    length: int | None = None


class Draws:
    """Which global generators have moved, by the stretch of the job in which they did."""

    def __init__(self) -> None:
        self._states: dict[str, Value] = {}
        self._stretches: dict[str, set[str]] = defaultdict(set)

    def mark(self, stretch: str = "elsewhere") -> dict[str, Value]:
        """Ends a stretch of this name."""
        before, self._states = self._states, parts.generators()
        for name, state in self._states.items():
            if before.get(name, state) != state:
                self._stretches[name].add(stretch)
        return self._states

    def take(self) -> dict[str, list[str]]:
        taken, self._stretches = self._stretches, defaultdict(set)
        return {name: sorted(stretches) for name, stretches in taken.items()}


class Loaders:
    def __init__(self, draws: Draws, hooks: ImportHooks) -> None:
        self._draws, self._depth = draws, 0
        self._passes: Counter[object] = Counter()
        self._indices: weakref.WeakKeyDictionary[Any, deque[str]] = weakref.WeakKeyDictionary()
        self._lengths: weakref.WeakKeyDictionary[Any, tuple[object, int | None]] = weakref.WeakKeyDictionary()
        self._last: tuple[str, str, object, int | None] | None = None
        iterator = private.rehearsing.loader_iterator()
        around(torch.utils.data.DataLoader, "__iter__")(self._start)
        module, _, name = private.torchdata.STATEFUL_LOADER.partition(":")
        hooks.when_imported(module, lambda found: around(getattr(found, name), "__iter__")(self._start))
        around(iterator, "__next__")(self._next)
        around(iterator, private.rehearsing.NEXT_INDICES)(self._note_indices)

    def take(self) -> Delivery:
        """The last batch, if one came since the last call."""
        last, self._last = self._last, None
        return Delivery(last[0], last[1], max(self._passes[last[2]] - 1, 0), last[3]) if last else Delivery()

    @contextlib.contextmanager
    def _inside(self, stretch: str = "loader") -> Iterator[bool]:
        if self._depth or not generator.trains_here():
            yield False
            return
        self._draws.mark()
        self._depth += 1
        try:
            with generator.loading():
                yield True
        finally:
            self._depth -= 1
            self._draws.mark(stretch)

    def _start(self, original: Function, loader: Any) -> Any:
        if getattr(loader, "persistent_workers", False):
            self._indices.clear()  # its iterator starts again, and drops what it had asked for
        # Each pass draws a seed for its workers, even if it has none.
        with self._inside("loader" if loader.num_workers else "unused"):
            iterator = original(loader)
        self._passes[id(loader.dataset)] += 1
        return iterator

    def _next(self, original: Function, iterator: Any) -> Any:
        with self._inside() as outermost:
            batch = original(iterator)
            # Workers are given their indices ahead of time.
            indices = queue.popleft() if (queue := self._indices.get(iterator)) else ""
            if outermost:
                if iterator not in self._lengths:
                    self._lengths[iterator] = private.rehearsing.loader_of(iterator)
                tensors = list(tensors_in(batch))
                self._last = (digest(tensors) if tensors else "", indices, *self._lengths[iterator])
            return batch

    def _note_indices(self, original: Function, iterator: Any) -> Any:
        indices = original(iterator)
        listed = indices if isinstance(indices, list) else [indices]
        known = all(isinstance(index, int) for index in listed)
        self._indices.setdefault(iterator, deque()).append(text_digest(repr(listed)) if known else "")
        return indices
