"""Objects that can give and take their state."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from fsdplint_runtime.private import is_a
from fsdplint_runtime.serialization import atoms, containers


@dataclass(frozen=True)
class Access:
    get: Callable[[], Any]
    set: Callable[[Any], object]


def access(value: Any) -> Access | None:
    if isinstance(value, type) or type(value) in containers.PLAIN or atoms.is_plain(value):
        return None
    if isinstance(value, torch.Generator):
        return Access(value.get_state, value.set_state)
    if isinstance(value, random.Random):
        return Access(value.getstate, value.setstate)
    if is_a(value, "numpy.random:RandomState"):
        return Access(value.get_state, value.set_state)
    if is_a(value, "numpy.random:Generator"):
        return Access(lambda: _bits_state(value.bit_generator), lambda state: _set_bits(value.bit_generator, state))
    # Dicts with attribute access answer any name: with None, a new child or a KeyError.
    if hasattr(type(value), "state_dict") or containers.opened(value) is None:
        with contextlib.suppress(Exception):
            if callable(value.state_dict) and callable(value.load_state_dict):
                return Access(value.state_dict, value.load_state_dict)
    return None


def is_stock(value: object) -> bool:
    """Whether it is a generator or one of torch's own, which touch nothing but their own state."""
    return generator_kind(value) is not None or type(value).__module__.startswith("torch.")


def generator_kind(value: object) -> str | None:
    return next((kind for kind in _GENERATORS if is_a(value, kind)), None)


def new_generator(kind: str, state: Any, device: str | None) -> Any:
    """For a job that had made one by the time of the save, and has not yet in this run."""
    made = _GENERATORS[kind](state, device)
    found = access(made)
    assert found is not None
    found.set(state)
    return made


def _bits_state(bits: Any) -> dict[str, Any]:
    """`spawn` numbers its children, and the count is no part of NumPy's state."""
    return {**bits.state, "spawned": getattr(getattr(bits, "seed_seq", None), "n_children_spawned", 0)}


def _set_bits(bits: Any, state: dict[str, Any]) -> None:
    bits.state = state
    if (missing := state.get("spawned", 0) - _bits_state(bits)["spawned"]) > 0:
        bits.seed_seq.spawn(missing)


def _numpy_generator(state: dict[str, Any]) -> Any:
    kinds = atoms.numpy().random.BitGenerator.__subclasses__()
    return atoms.numpy().random.Generator(next(kind for kind in kinds if kind.__name__ == state["bit_generator"])())


_GENERATORS: dict[str, Callable[[Any, str | None], Any]] = {
    "torch:Generator": lambda _, device: torch.Generator(device or "cpu"),
    "random:Random": lambda *_: random.Random(),
    "numpy.random:RandomState": lambda *_: atoms.numpy().random.RandomState(),
    "numpy.random:Generator": lambda state, _: _numpy_generator(state),
}
