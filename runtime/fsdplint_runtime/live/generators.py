"""The global random generators of one rank."""

from __future__ import annotations

import contextlib
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch

States = dict[str, Any]


def states(devices: Sequence[torch.device]) -> States:
    """`devices` are those that hold the rank's tensors."""
    found: States = {"torch": torch.get_rng_state(), "python": random.getstate(), "numpy": None}
    if "numpy" in sys.modules:
        found["numpy"] = _listed(sys.modules["numpy"].random.get_state(legacy=False))
    found["devices"] = [(d.type, torch.get_device_module(d).get_rng_state(d)) for d in _in_use(devices)]
    return found


def restore(saved: States, devices: Sequence[torch.device]) -> None:
    torch.set_rng_state(saved["torch"].clone())
    random.setstate(saved["python"])
    if saved["numpy"] and "numpy" in sys.modules:
        sys.modules["numpy"].random.set_state(saved["numpy"])
    # By position, since a resumed rank may have another GPU.
    for device, (kind, state) in zip(_in_use(devices), saved["devices"], strict=False):
        if device.type == kind:
            torch.get_device_module(device).set_rng_state(state.clone(), device)


@contextlib.contextmanager
def forked(others: Sequence[torch.Generator] = (), devices: Sequence[torch.device] = ()) -> Iterator[None]:
    """What is drawn within this, from the global generators or the others, is as if it had not been."""
    with contextlib.ExitStack() as stack:
        stack.callback(restore, states(devices), devices)
        for generator in others:
            stack.callback(generator.set_state, generator.get_state())
        yield


def _in_use(devices: Sequence[torch.device]) -> Sequence[torch.device]:
    """With CPU offload no tensor is on the GPU that computes."""
    if devices or not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return devices
    return [torch.device("cuda", torch.cuda.current_device())]


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
