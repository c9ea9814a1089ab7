"""What each effect of the library models does to a run."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from fsdplint.analysis.effects.invocation import HANDLERS, Handler


@functools.cache
def handlers() -> dict[str, Handler]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return HANDLERS
