"""Objects that can give and take their state."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from fsdplint_runtime.plain import atoms, containers
from fsdplint_runtime.private import is_a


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
        bits = value.bit_generator
        return Access(lambda: bits.state, lambda state: setattr(bits, "state", state))
    # Dicts with attribute access answer any name: with None, a new child or a KeyError.
    if hasattr(type(value), "state_dict") or containers.opened(value) is None:
        with contextlib.suppress(Exception):
            if callable(value.state_dict) and callable(value.load_state_dict):
                return Access(value.state_dict, value.load_state_dict)
    return None
