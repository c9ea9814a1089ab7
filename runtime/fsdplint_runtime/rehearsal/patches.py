"""Replaces a library's function for the rest of the process."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def around(owner: Any, name: str, *aliases: Any) -> Callable[[Function], None]:
    """The decorated function is called in its place, with the original first. `aliases` are modules that export it."""

    def replace(body: Function) -> None:
        original = getattr(owner, name, None)
        if original is None:  # this version of the library lacks it
            return

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return body(original, *args, **kwargs)

        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        if inspect.isbuiltin(original):
            patched.__qualname__ = name  # by which pickle finds it
        else:
            vars(patched)["__prepare_scriptable__"] = lambda: original  # TorchScript compiles what this returns
        for holder in (owner, *aliases):
            setattr(holder, name, staticmethod(patched) if is_static else patched)

    return replace


def with_arguments(owner: Any, name: str, *aliases: Any, **changes: Function) -> None:
    """Passes each named argument through a function, whether the caller gave it by position or by keyword."""
    if not hasattr(owner, name):
        return
    names = list(inspect.signature(getattr(owner, name)).parameters)

    @around(owner, name, *aliases)
    def _(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        given = [changes[key](value) if key in changes else value for key, value in zip(names, args, strict=False)]
        keywords = {key: changes[key](value) if key in changes else value for key, value in kwargs.items()}
        return original(*given, *args[len(given) :], **keywords)


def constant(value: object) -> Function:
    return lambda *_, **__: value
