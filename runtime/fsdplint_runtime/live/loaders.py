"""Data loaders that keep a position.

Torchdata's loader makes an iterator whenever it is asked for a state that it does not have yet, and another to resume.
Each draws a seed from the generator that dropout uses too, which an unbroken run does not do.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Sampler

from fsdplint_runtime import private
from fsdplint_runtime.live import generators
from fsdplint_runtime.live.payload import Found

Loaders = dict[str, Any]  # torchdata's, by path


def among(found: Iterable[Found]) -> Loaders:
    paths: dict[Any, str] = {}
    for each in found:
        if private.is_a(loader := private.unwrap(each.value)[0], private.STATEFUL_LOADER):
            paths.setdefault(loader, each.place.path)
    return {path: loader for loader, path in paths.items()}


def record(loaders: Loaders) -> dict[str, dict[str, Any]]:
    """What a loader's own state leaves out."""
    return {
        path: {"started": _has_started(loader), "generator": loader.generator and loader.generator.get_state()}
        for path, loader in loaders.items()
    }


def resume(loaders: Loaders, records: dict[str, dict[str, Any]]) -> None:
    """The iterator is still made at the script's `iter`, which may come after a `set_epoch`."""
    for path, loader in loaders.items():
        saved = records.get(path, {"started": True, "generator": None})
        own = [] if loader.generator is None or saved["generator"] is None else [loader.generator]
        for generator in own:
            generator.set_state(saved["generator"].clone())
        if loader.next_iter_state is not None:
            once = functools.partial(_resumed, loader, own, started=saved["started"])
            setattr(loader, private.MAKES_ITERATOR, once)


@contextlib.contextmanager
def left_idle(loaders: Loaders) -> Iterator[None]:
    """Within this, a loader that has no iterator gives its state without getting one."""
    idle = [loader for loader in loaders.values() if getattr(loader, private.ITERATOR) is None]
    for loader in idle:
        setattr(loader, private.ITERATOR, types.SimpleNamespace(state_dict=functools.partial(_idle_state, loader)))
    try:
        yield
    finally:
        for loader in idle:
            setattr(loader, private.ITERATOR, None)


def is_bound_to_world_size(target: object, saved: Any, per_rank: bool) -> bool:
    """Whether a saved state counts what one rank has read, so that other ranks would skip or repeat samples."""
    if (midway := private.is_mid_epoch(saved)) is not None:
        return midway
    distributed = any(isinstance(each, DistributedSampler) for each in (target, *_samplers(target)))
    return isinstance(target, DataLoader | Sampler | Dataset) and (per_rank or distributed)


def _has_started(loader: Any) -> bool:
    if resuming := vars(loader).get(private.MAKES_ITERATOR):
        return bool(resuming.keywords["started"])
    return getattr(loader, private.ITERATOR) is not None or loader.next_iter_state is not None


def _idle_state(loader: Any) -> Any:
    if loader.next_iter_state is not None:
        return loader.next_iter_state
    held = (getattr(each, "generator", None) for each in (loader, *_samplers(loader)))
    with generators.forked([each for each in held if isinstance(each, torch.Generator)]):
        return getattr(loader, private.MAKES_ITERATOR)().state_dict()


def _resumed(loader: Any, own: list[torch.Generator], started: bool) -> Any:
    delattr(loader, private.MAKES_ITERATOR)
    make, state = getattr(loader, private.MAKES_ITERATOR), loader.next_iter_state
    if not started:  # the saved run had these draws still to come
        loader.next_iter_state = None
        make()
        loader.next_iter_state = state
    with generators.forked(own):
        iterator = make()
    if private.is_exhausted(iterator):
        # Torchdata's distributed sampler would skip the finished epoch's samples in the next one.
        for sampler in _samplers(loader):
            if hasattr(sampler, "next_yielded"):
                sampler.next_yielded = None
    return iterator


def _samplers(loader: object) -> list[Any]:
    return [getattr(loader, "sampler", None), getattr(getattr(loader, "batch_sampler", None), "sampler", None)]
