"""Replaces a function or a method, and puts it back."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


class Patch:
    def __init__(self, owner: object, name: str, wrap: Callable[[Function], Function]) -> None:
        self._owner, self._name = owner, name
        self._inherited = name not in vars(owner)
        found = inspect.getattr_static(owner, name)
        self._original = found
        if self._inherited:
            self._replacement: Any = wrap(_from_base(owner, name, found))
        elif isinstance(found, staticmethod | classmethod):
            self._replacement = type(found)(wrap(found.__func__))
        else:
            self._replacement = wrap(found)

    def apply(self) -> None:
        self._swap(self._original, self._replacement)

    def undo(self) -> None:
        self._swap(self._replacement, self._original)

    def _swap(self, old: object, new: object) -> None:
        if isinstance(self._owner, ModuleType):
            _rebind(old, new)
        elif self._inherited and new is self._original:
            if vars(self._owner).get(self._name) is old:
                delattr(self._owner, self._name)
        # If another library has wrapped the name since, its wrapper stays.
        elif vars(self._owner).get(self._name, old) is old:
            setattr(self._owner, self._name, new)


def _from_base(owner: Any, name: str, found: Function) -> Function:
    """Look an inherited method up at each call: the base's may be patched too, and a mixin may come between."""

    def inherited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(owner, self), name)(*args, **kwargs)

    inherited.__name__, inherited.__doc__ = name, found.__doc__
    inherited.__wrapped__ = found  # type: ignore[attr-defined]
    return inherited


def _rebind(old: object, new: object) -> None:
    """Change a function in every module, since `from torch import save` has made names of its own."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # `vars` would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            for name in [name for name, value in names.copy().items() if value is old]:
                names[name] = new
