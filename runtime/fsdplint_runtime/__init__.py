"""The runtime guard. Use it as `fsdplint.runtime`.

Names are imported when first used, so that `watch()` can be a script's first line, before torch is imported.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from fsdplint_runtime.errors import CheckpointError, CheckpointWarning
from fsdplint_runtime.watch import watch

if TYPE_CHECKING:
    from fsdplint_runtime.callback import GuardCallback as GuardCallback
    from fsdplint_runtime.checkpointer import Checkpointer
    from fsdplint_runtime.exporting import export
    from fsdplint_runtime.live.checking import check
    from fsdplint_runtime.live.table import describe
    from fsdplint_runtime.loading import load
    from fsdplint_runtime.preflighting import preflight
    from fsdplint_runtime.restoring.report import LoadReport
    from fsdplint_runtime.saving import sanitize, save

# `GuardCallback` is left out because a star import must work without Lightning.
__all__ = [
    "CheckpointError",
    "CheckpointWarning",
    "Checkpointer",
    "LoadReport",
    "check",
    "describe",
    "export",
    "load",
    "preflight",
    "sanitize",
    "save",
    "watch",
]

_HOMES = {
    "Checkpointer": "checkpointer",
    "GuardCallback": "callback",
    "LoadReport": "restoring.report",
    "check": "live.checking",
    "describe": "live.table",
    "export": "exporting",
    "load": "loading",
    "preflight": "preflighting",
    "sanitize": "saving",
    "save": "saving",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"fsdplint.runtime has no attribute {name!r}")
    try:
        importlib.import_module("torch")  # `watch()` starts with this import, and must not find our modules half loaded
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(f"`{name}` needs torch: install fsdplint[runtime]", name="torch") from error


def __dir__() -> list[str]:
    return [*__all__, "GuardCallback"]
