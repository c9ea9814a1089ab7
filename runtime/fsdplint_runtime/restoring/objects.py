"""Restores an object through its own `load_state_dict`."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Role, search
from fsdplint_runtime.plain import statefuls
from fsdplint_runtime.taking import trees

_MOST_COPIED = 1 << 24  # elements; a copy of more might not fit on the device


@dataclass(frozen=True)
class ObjectLoad:
    keys: Keys
    target: object
    state: Any
    before: Any  # its state before the load, or None if that is not kept

    @property
    def is_stock(self) -> bool:
        """Whether it is a generator or one of torch's own, whose loaders read nothing but their argument."""
        return statefuls.generator_kind(self.target) is not None or type(self.target).__module__.startswith("torch.")

    def apply(self, target: object) -> None:
        with blamed(self.keys):
            _set(target, self.state)

    def revert(self) -> None:
        _set(self.target, self.before)


@contextlib.contextmanager
def blamed(keys: Keys) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = error if isinstance(error, CheckpointError) else f"{type(error).__name__}: {error}"
        raise CheckpointError(f"{spell(keys)} does not take its saved state: {reason}") from error


def way_back(target: object, state: Any) -> Any:
    """A copy of a small state. An object that holds a module may communicate as it loads, so it gets none."""
    if any(each.role is Role.MODULE for each in search(target)):
        return None
    with contextlib.suppress(Exception):
        if sum(tensor.size().numel() for _, tensor in trees.leaves(state, Tensor)) <= _MOST_COPIED:
            return copy.deepcopy(state)
    return None


def _set(target: object, state: Any) -> None:
    access = statefuls.access(target)
    assert access is not None
    access.set(state)
    for each in search(target):
        private.torchdata.drop_idle_iterator(each.value)
