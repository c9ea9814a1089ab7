"""Stands in for packages that the job imports and a CPU cannot run.

They stay out of `sys.modules`, since torch and the frameworks must go on believing that they are missing.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Collection, Sequence
from typing import Any

from fsdplint_runtime.watch import frames


class StubCalledError(RuntimeError):
    pass


class _Stub:
    """It can be imported from, inherited from and used as a decorator, but not given tensors."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> _Stub:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Stub(f"{self._name}.{name}")

    def __getitem__(self, _: object) -> _Stub:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> _Stub:
        tensor = getattr(sys.modules.get("torch"), "Tensor", ())
        if any(isinstance(value, tensor) for value in (*args, *kwargs.values())):
            raise StubCalledError(f"`{self._name}` is a stub, but the job gives it tensors")
        return self

    def __or__(self, _: object) -> _Stub:
        return self

    __ror__ = __or__

    def __mro_entries__(self, _: object) -> tuple[type]:
        return (type(self._name, (), {}),)


def install(names: Collection[str]) -> None:
    original = builtins.__import__

    def is_stubbed(module: str) -> bool:
        return any(f"{module}.".startswith(f"{stub}.") for stub in names)

    def stubbing(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        importer = sys._getframe().f_back  # none when the interpreter itself imports
        # Where the package is installed, torch may import it, and it then imports its own parts.
        is_users = importer and frames.is_users(importer) and not is_stubbed(frames.module_of(importer))
        if is_users and not level and is_stubbed(name):
            return _Stub(name if fromlist else name.partition(".")[0])
        return original(name, globals, locals, fromlist, level)

    if names:
        builtins.__import__ = stubbing  # type: ignore[assignment]
