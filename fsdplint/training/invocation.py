"""The hook through which torch and each framework say what their calls mean: one function for each effect."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.values import Obj, Value
from fsdplint.training.objects import Runner
from fsdplint.training.trace import Trace


@dataclass(slots=True)
class Invocation(LibraryCall):
    @property
    def runner(self) -> Runner | None:
        role = self.receiver.role if isinstance(self.receiver, Obj) else None
        return role if isinstance(role, Runner) else None


Handler = Callable[[Trace, Invocation], Value]
HANDLERS: dict[str, Handler] = {}


def effect(handler: Handler) -> Handler:
    """Makes a function the meaning of the effect that has its name."""
    HANDLERS[handler.__name__.rstrip("_")] = handler
    return handler
