"""A second stream of random numbers, which stands for the GPU's generator.

With one stream, a job that restores only `torch.get_rng_state()` would pass, and lose its dropout masks on a GPU.
CPU kernels draw from torch's default generator, so the stream that is due is swapped into it.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from fsdplint_runtime import private
from fsdplint_runtime.rehearsal.gpu.devices import Usage, is_gpu
from fsdplint_runtime.rehearsal.patches import Function, around

_Generator = torch.Generator


class _Streams:
    on_gpu = False  # which stream the default generator holds
    other = torch.default_generator.get_state()
    loading = 0


def state(gpu: bool) -> torch.Tensor:
    return torch.default_generator.get_state() if gpu == _Streams.on_gpu else _Streams.other.clone()


@contextlib.contextmanager
def drawing(gpu: bool) -> Iterator[None]:
    """Draws within this come from the GPU's stream, or from the CPU's."""
    gpu = gpu and Usage.gpu and not _Streams.loading
    # A recomputation in backward must repeat its forward's draws, from the state that torch has put back.
    swaps = gpu != _Streams.on_gpu and trains_here() and not private.rehearsing.in_backward()
    if swaps:
        _swap()
    try:
        yield
    finally:
        if swaps:
            _swap()


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Datasets and their transforms run on the CPU."""
    _Streams.loading += 1
    try:
        with drawing(gpu=False):
            yield
    finally:
        _Streams.loading -= 1


def trains_here() -> bool:
    return threading.current_thread() is threading.main_thread() and torch.utils.data.get_worker_info() is None


def install() -> None:
    replacements: dict[str, Function] = {
        "get_rng_state": lambda device=None: state(gpu=True),
        "set_rng_state": lambda new_state, device=None: _set(new_state, gpu=True),
        "get_rng_state_all": _states,
        "set_rng_state_all": _set_all,
        "manual_seed": _seed,
        "manual_seed_all": _seed,
        "initial_seed": lambda: _Generator().set_state(state(gpu=True)).initial_seed() ^ _APART,
    }
    for name, replacement in replacements.items():
        setattr(torch.cuda, name, replacement)
        setattr(torch.cuda.random, name, replacement)

    @around(torch.random, "manual_seed", torch)
    def _(original: Function, seed: Any) -> Any:
        with drawing(gpu=False):
            return original(seed)

    @around(torch.random, "fork_rng")
    @contextlib.contextmanager
    def _(_: Function, devices: Any = None, enabled: bool = True, *args: Any, **kwargs: Any) -> Iterator[None]:
        # Given no device, it forks the default generator, which in a forward holds the GPU's stream.
        forked = (True, False) if devices is None or any(map(is_gpu, devices)) else (_Streams.on_gpu,)
        before = {gpu: state(gpu) for gpu in forked if enabled}
        try:
            yield
        finally:
            for gpu, saved in before.items():
                _set(saved, gpu)


_APART = 0x5EED  # one seed gives other numbers on a GPU


def _swap() -> None:
    held = torch.default_generator.get_state()
    torch.default_generator.set_state(_Streams.other)
    _Streams.other, _Streams.on_gpu = held, not _Streams.on_gpu


def _set(new_state: torch.Tensor, gpu: bool) -> None:
    if gpu == _Streams.on_gpu:
        torch.default_generator.set_state(new_state.clone())
    else:
        _Streams.other = _Generator().set_state(new_state.clone()).get_state()


def _seed(seed: Any) -> None:
    _set(_Generator().manual_seed((int(seed) % 2**64) ^ _APART).get_state(), gpu=True)


def _states() -> list[torch.Tensor]:
    """A rank has drawn only from its own GPU's generator. The others are as they were seeded."""
    own = state(gpu=True)
    seeded = _Generator().manual_seed(_Generator().set_state(own).initial_seed()).get_state()
    return [own if index == Usage.current % Usage.count else seeded for index in range(Usage.count)]


def _set_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, new_state in enumerate(new_states):
        if index == Usage.current % Usage.count:
            _set(new_state, gpu=True)
