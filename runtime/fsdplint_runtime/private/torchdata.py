"""The state and the iterators of torchdata's loaders."""

from __future__ import annotations

from typing import Any

from fsdplint_runtime.private.lookup import is_a

STATEFUL_LOADER = "torchdata.stateful_dataloader.stateful_dataloader:StatefulDataLoader"
STATEFUL_BATCHES = "torchdata.stateful_dataloader.sampler:BatchSampler"
ITERATOR, MAKES_ITERATOR = "_iterator", "_get_iterator"  # of that loader


def drop_idle_iterator(value: Any) -> None:
    """The loader of `torchdata.nodes` would keep the iterator that it made to give its state, and ignore a load."""
    if is_a(value, "torchdata.nodes.loader:Loader") and value._next_iter_state_dict is not None:
        value._it, value._iter_for_state_dict = None, False


def is_exhausted(iterator: Any) -> bool:
    """For an iterator of torchdata's loader."""
    return bool(iterator._finished)


def batches_given(iterator: Any) -> int:
    """By an iterator of torchdata's loader."""
    return int(iterator._num_yielded)


def is_mid_epoch(state: Any) -> bool | None:
    """Whether a state of torchdata's loader, at any depth, lies inside an epoch. None if there is no such state."""
    if isinstance(state, dict) and "_iterator_finished" in state:
        counts = state.get("_num_yielded"), state.get("_steps_since_snapshot")
        return not state["_iterator_finished"] and any((*counts, state.get("_snapshot", {}).get("_snapshot_step")))
    held = state.values() if isinstance(state, dict) else state if isinstance(state, list | tuple) else ()
    return max((found for found in map(is_mid_epoch, held) if found is not None), default=None)
