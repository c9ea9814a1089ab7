"""Restores an object through its own `load_state_dict`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Role, search
from fsdplint_runtime.restoring.memento import remember
from fsdplint_runtime.serialization import statefuls


@dataclass(frozen=True)
class ObjectLoad:
    keys: Keys
    target: object
    state: Any

    @property
    def holds_a_module(self) -> bool:
        """Then its load cannot be undone."""
        return any(each.role is Role.MODULE for each in search(self.target))

    def apply(self, undo: contextlib.ExitStack) -> None:
        access = statefuls.access(self.target)
        assert access is not None
        with blamed(self.keys):
            remember(self.target, undo)
            access.set(self.state)
            for each in search(self.target):
                private.torchdata.drop_idle_iterator(each.value)


@contextlib.contextmanager
def blamed(keys: Keys) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        reason = error if isinstance(error, CheckpointError) else f"{type(error).__name__}: {error}"
        raise CheckpointError(f"{spell(keys)} does not take its saved state: {reason}") from error
