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
from fsdplint_runtime.live.samplers import replayable

Loaders = dict[str, Any]  # torchdata's, by path


def among(found: Iterable[Found]) -> Loaders:
    paths: dict[Any, str] = {}
    for each in found:
        if private.is_a(loader := private.wrappers.unwrap(each.value)[0], private.torchdata.STATEFUL_LOADER):
            paths.setdefault(loader, each.place.path)
    return {path: loader for loader, path in paths.items()}


def record(loaders: Loaders) -> dict[str, dict[str, Any]]:
    """What a loader's own state leaves out."""
    return {
        path: {
            "started": _has_started(loader),
            "generators": _own_states(loader),
            "order": {} if (sampler := replayable(loader)) is None else sampler.moments,
        }
        for path, loader in loaders.items()
    }


def resume(loaders: Loaders, records: dict[str, dict[str, Any]], before: generators.States) -> None:
    """The iterator is still made at the script's `iter`, which may come after a `set_epoch`.

    An order that was not recorded is drawn from the generators as they were `before` the load, as without the guard.
    """
    for path, loader in loaders.items():
        saved = records.get(path, {"started": True, "generators": {}, "order": {}})
        earlier = {**before, "own": _own_states(loader)}
        restored = {name: each for name, each in _generators(loader).items() if name in saved["generators"]}
        for name, generator in restored.items():
            generator.set_state(saved["generators"][name].clone())
        own = [restored["loader"]] if "loader" in restored else []  # a sampler's is wound back as it skips ahead
        if loader.next_iter_state is not None:
            if (sampler := replayable(loader)) is not None:
                sampler.moments = dict(saved["order"])
            once = functools.partial(_resumed, loader, own, earlier, started=saved["started"])
            setattr(loader, private.torchdata.MAKES_ITERATOR, once)


@contextlib.contextmanager
def left_idle(loaders: Loaders) -> Iterator[None]:
    """Within this, a loader that has no iterator gives its state without getting one."""
    for loader in loaders.values():
        replayable(loader)
    idle = [loader for loader in loaders.values() if getattr(loader, private.torchdata.ITERATOR) is None]
    for loader in idle:
        setattr(
            loader, private.torchdata.ITERATOR, types.SimpleNamespace(state_dict=functools.partial(_idle_state, loader))
        )
    try:
        yield
    finally:
        for loader in idle:
            setattr(loader, private.torchdata.ITERATOR, None)


def is_bound_to_world_size(target: object, saved: Any, per_rank: bool) -> bool:
    """Whether a saved state counts what one rank has read, so that other ranks would skip or repeat samples."""
    if (midway := private.torchdata.is_mid_epoch(saved)) is not None:
        return midway
    distributed = any(isinstance(each, DistributedSampler) for each in (target, *_samplers(target)))
    return isinstance(target, DataLoader | Sampler | Dataset) and (per_rank or distributed)


def _has_started(loader: Any) -> bool:
    if resuming := vars(loader).get(private.torchdata.MAKES_ITERATOR):
        return bool(resuming.keywords["started"])
    return getattr(loader, private.torchdata.ITERATOR) is not None or loader.next_iter_state is not None


def _idle_state(loader: Any) -> Any:
    if loader.next_iter_state is not None:
        return loader.next_iter_state
    with generators.forked(list(_generators(loader).values())):
        return getattr(loader, private.torchdata.MAKES_ITERATOR)().state_dict()


def _resumed(loader: Any, own: list[torch.Generator], before: generators.States, started: bool) -> Any:
    delattr(loader, private.torchdata.MAKES_ITERATOR)
    make, state = getattr(loader, private.torchdata.MAKES_ITERATOR), loader.next_iter_state
    if not started:  # the saved run had these draws still to come
        loader.next_iter_state, before = None, {**generators.states(()), "own": _own_states(loader)}
        make()
        loader.next_iter_state = state
    with generators.forked(own), contextlib.ExitStack() as stack:
        generators.restore(before, ())
        for name, generator in _generators(loader).items():
            generator.set_state(before["own"][name])
        if (sampler := replayable(loader)) is not None:
            sampler.replayed = sampler.moments
            stack.callback(setattr, sampler, "replayed", {})
        iterator = make()
    if private.torchdata.is_exhausted(iterator):
        # Torchdata's distributed sampler would skip the finished epoch's samples in the next one.
        for each in _samplers(loader):
            if hasattr(each, "next_yielded"):
                each.next_yielded = None
    return iterator


def _own_states(loader: Any) -> dict[str, torch.Tensor]:
    return {name: each.get_state() for name, each in _generators(loader).items()}


def _generators(loader: Any) -> dict[str, torch.Generator]:
    owners = zip(("loader", "sampler", "batch sampler"), (loader, *_samplers(loader)), strict=True)
    held = {name: getattr(owner, "generator", None) for name, owner in owners}
    return {name: each for name, each in held.items() if isinstance(each, torch.Generator)}


def _samplers(loader: object) -> list[Any]:
    return [getattr(loader, "sampler", None), getattr(getattr(loader, "batch_sampler", None), "sampler", None)]
