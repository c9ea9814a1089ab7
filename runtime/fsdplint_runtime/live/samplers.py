"""Samplers that have no state, such as `WeightedRandomSampler`. Torchdata resumes one by asking it for a new order and
skipping ahead, which gives the old order only if the generators are as they were when that was drawn."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch

from fsdplint_runtime import private
from fsdplint_runtime.live import generators

R = TypeVar("R")


class Replayable:
    """Stands between a loader's batch sampler and its sampler. A sampler draws when it is asked for an iterator, or
    for its first index."""

    def __init__(self, sampler: Any) -> None:
        self.sampler = sampler
        self.moments: dict[str, generators.States] = {}  # the generators just before each of those
        self.replayed: dict[str, generators.States] = {}  # set while a resume skips ahead

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("sampler"), name)

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Any]:
        self.moments = {}
        indexes: Iterator[Any] = self._at("iter", lambda: iter(self.sampler))
        return indexes if hasattr(indexes, "state_dict") else self._lazily(indexes)

    def _lazily(self, indexes: Iterator[Any]) -> Iterator[Any]:
        yield from self._at("next", lambda: list(itertools.islice(indexes, 1)))
        yield from indexes

    def _at(self, moment: str, draw: Callable[[], R]) -> R:
        own = held if isinstance(held := getattr(self.sampler, "generator", None), torch.Generator) else None
        if saved := self.replayed.get(moment):
            generators.restore(saved, ())
            if own is not None and saved["own"] is not None:
                own.set_state(saved["own"].clone())
        self.moments[moment] = {**generators.states(()), "own": own and own.get_state()}
        return draw()


def replayable(loader: Any) -> Replayable | None:
    """Put in place at the first call. None for a sampler with a state, and for a batch sampler of the user's own."""
    batches = loader.batch_sampler
    if not private.is_a(batches, private.torchdata.STATEFUL_BATCHES) or hasattr(batches.sampler, "state_dict"):
        return None
    if not isinstance(batches.sampler, Replayable):
        batches.sampler = Replayable(batches.sampler)
    return batches.sampler
