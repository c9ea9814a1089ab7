"""Runs checks just before and just after the next optimizer steps. While none waits, a step has no hook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from types import FrameType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.hooks import RemovableHandle

from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.patching import unwatched
from fsdplint_runtime.watch.reporter import Reporter

Check = Callable[[Any, FrameType], bool]  # is given the optimizer and the user's frame; False to wait for another step
_MOST_STEPS = 16  # that a check may wait for


class NextSteps:
    def __init__(self, reporter: Reporter, wake: Callable[[], None]) -> None:
        """`wake` sees to it that `stepped` is called."""
        self._reporter, self._wake = reporter, wake
        self._before: dict[Hashable, tuple[Check, int]] = {}
        self._after: dict[Hashable, tuple[Check, int]] = {}
        self._hook: RemovableHandle | None = None

    def before(self, key: Hashable, check: Check) -> None:
        self._before[key] = (check, _MOST_STEPS)
        self._hook = self._hook or register_optimizer_step_pre_hook(self._about_to_step)
        self._wake()

    def after(self, key: Hashable, check: Check) -> None:
        self._after[key] = (check, _MOST_STEPS)
        self._wake()

    def stepped(self, optimizer: Any, caller: FrameType) -> bool:
        """Whether any check still waits. Torch is not going through its hooks now, so one can be removed."""
        self._run(self._after, optimizer, caller)
        if not self._before:
            self.unhook()
        return bool(self._before or self._after)

    def unhook(self) -> None:
        hook, self._hook = self._hook, None
        if hook:
            hook.remove()

    def _about_to_step(self, optimizer: Any, *_: object) -> None:
        if not is_dynamo_compiling():
            with unwatched():
                self._run(self._before, optimizer, sys._getframe(1))

    def _run(self, checks: dict[Hashable, tuple[Check, int]], optimizer: Any, caller: FrameType) -> None:
        if not checks or not _trains(caller):
            return
        for key in list(checks):
            check, left = checks.pop(key)
            name = f"{check.__module__.rpartition('.')[2]}.{check.__name__}"
            if name in self._reporter.faults:
                continue
            try:
                if not check(optimizer, frames.users_frame(caller)) and left > 1:
                    checks.setdefault(key, (check, left - 1))
            except Exception as error:
                self._reporter.fault(name, error)


def _trains(caller: FrameType) -> bool:
    """DCP and the guard step an empty optimizer to give it a state. And a CUDA graph's capture allows no read."""
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
        return False
    return not any(
        frames.is_guards(frame) or frames.module_of(frame).startswith("torch.distributed.checkpoint")
        for frame in frames.outwards(caller)
    )
