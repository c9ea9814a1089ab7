"""Tells the driver of the error that ends a process, and where it was raised."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from fsdplint_rules.rehearsal import Crash
from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.patches import Function, around
from fsdplint_runtime.watch import frames

# By the words in the names of the calls. `torch.utils.checkpoint` and data loaders have none of them.
_PHASES = {
    "load": re.compile(r"(?<![a-z])(load|resume|restore|set_\w*state_dict)(?![a-z])"),
    "save": re.compile(r"(?<![a-z])(save|state_dict|dump_checkpoint)(?![a-z])"),
}
_CALLS = re.compile(r"(\w+)\(")


def install() -> None:
    # The audit event comes also when the job, or torch, has replaced `sys.excepthook`.
    sys.addaudithook(lambda event, arguments: _tell(arguments[2]) if event == "sys.excepthook" else None)

    @around(sys, "exit")
    def _(original: Function, /, *status: Any) -> None:
        """`mp.spawn` and Hydra catch the error, and then exit."""
        if any(status) and (error := sys.exc_info()[1]):
            _tell(error)
        original(*status)


def phase(stack: Iterable[tuple[FrameType, int]]) -> str:
    """Whether the innermost of these frames, given outermost first, lies in a "save" or a "load"."""
    for frame, row in stack:
        if frame.f_code.co_name == "<module>" and not frames.is_users(frame):
            return ""  # an import
        names = [frame.f_code.co_name] if not frames.module_of(frame).startswith("importlib") else []
        if frames.is_users(frame):
            names += _CALLS.findall(linecache.getline(frame.f_code.co_filename, row))
        for name, pattern in _PHASES.items():
            if any(map(pattern.search, names)):
                return name
    return ""


def _tell(error: BaseException) -> None:
    if not isinstance(error, Exception) and type(error).__module__ == "builtins":  # DCP's errors are no `Exception`s
        return
    stack = list(traceback.walk_tb(error.__traceback__))
    place = channel.blamed(frame for frame, _ in reversed(stack))
    file, row = (place.f_code.co_filename, dict(stack)[place]) if place else ("", 0)
    causes = list(_causes(error))
    told = next((cause for cause in causes if not hasattr(cause, "failures")), error)
    channel.tell(
        Crash(
            channel.position()[0],
            type(told).__name__,
            str(told)[:2000],
            f"{os.path.abspath(file)}:{row}" if place else "",
            linecache.getline(file, row).strip(),
            phase(stack),
            next((cause.name or "" for cause in causes if isinstance(cause, ImportError)), ""),
            [kind.__name__ for cause in causes for kind in type(cause).__mro__],
        )
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while isinstance(error, BaseException) and id(error) not in seen:
        seen.add(id(error))
        yield error
        # DCP gathers each rank's error, with its stack, under `failures`.
        gathered = next(iter(getattr(error, "failures", {}).values()), None)
        error = gathered[0] if isinstance(gathered, tuple) else error.__cause__
