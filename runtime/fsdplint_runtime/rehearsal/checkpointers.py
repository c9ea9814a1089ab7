"""Makes the guard's Checkpointer save soon, and on the copied disk. The report says what was changed."""

from __future__ import annotations

import inspect
import os
import re
from datetime import timedelta
from types import ModuleType
from typing import Any

from fsdplint_rules import urls
from fsdplint_rules.rehearsal import Changed
from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.patches import Function, around
from fsdplint_runtime.watch.imports import ImportHooks

_EVERY, _SOON_ENOUGH = 3, 10  # steps


def install(hooks: ImportHooks) -> None:
    hooks.when_imported("fsdplint_runtime.checkpointer", _patch)


def _patch(module: ModuleType) -> None:
    @around(module.Checkpointer, "__init__")
    def _(original: Function, /, *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        given = call.arguments
        given.update(root=_local(given["root"]), every=_sooner(given["every"], bool(given["signals"])))
        original(*call.args, **call.kwargs)


def _sooner(every: object, hears_signals: bool) -> object:
    """Only where a clock or a signal could bring a save at any step. Other jobs may rely on their interval."""
    if isinstance(every, timedelta) and every > timedelta():
        interval = f"{every.total_seconds():g} seconds"
    elif isinstance(every, int) and every > _SOON_ENOUGH and hears_signals:
        interval = f"{every:,}"
    else:
        return every
    channel.tell(Changed(f"The Checkpointer was made to save every {_EVERY} steps, and not every {interval}."))
    return _EVERY


def _local(root: object) -> object:
    """A URL with credentials is left for the Checkpointer to refuse."""
    url = str(root)
    if not urls.is_url(url) or url.startswith("file:") or urls.masked(url) != url:
        return root
    folder = re.sub(r"\W+", "-", url)
    channel.tell(Changed(f"The folder `{folder}` stood for {url}. The store itself was not tested."))
    return os.path.abspath(folder)
