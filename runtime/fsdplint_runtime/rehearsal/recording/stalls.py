"""Tells the driver where a rank stands still, so that it can tell a deadlock from slow work."""

from __future__ import annotations

import contextlib
import sys
import threading
import time

import torch.distributed as dist

from fsdplint_rules.rehearsal import Stall
from fsdplint_runtime.rehearsal import channel, crashes
from fsdplint_runtime.watch import frames

_TICK = 0.5
_COMMUNICATING = (
    "torch.distributed.",
    "torch.autograd",
    "torch.nn.parallel.",
    "torch._ops",
    "fsdplint_runtime.coordination",
)


def start() -> None:
    threading.Thread(target=_run, name="fsdplint-rehearsal", daemon=True).start()


def _run() -> None:
    told, last, used = Stall(-1), None, time.process_time()
    while True:
        time.sleep(_TICK)
        before, used = used, time.process_time()
        with contextlib.suppress(dist.DistError, ValueError):  # the group may be destroyed just now
            previous, last = last, _position()
            stall = last if last == previous and used - before < _TICK / 10 else Stall(last.rank)
            if stall != told and (stall.site or told.site):
                channel.tell(told := stall)


def _position() -> Stall:
    stack = list(frames.outwards(sys._current_frames().get(threading.main_thread().ident or 0)))
    modules = [frames.module_of(frame) for frame in stack]
    inner = modules[: next((index for index, frame in enumerate(stack) if frames.is_users(frame)), len(stack))]
    if not stack or any(module.startswith((channel.__name__, f"{__package__}.background")) for module in inner):
        return Stall(channel.position()[0])
    # `watch()` has ranks wait for each other before a gather.
    communicates = modules[0].startswith(_COMMUNICATING) or "fsdplint_runtime.watch.presence" in inner
    communicates &= not modules[0].startswith("torch.distributed.checkpoint")  # there it waits for the disk
    within = crashes.phase((frame, frame.f_lineno) for frame in reversed(stack))
    return Stall(channel.position()[0], channel.site(stack[0]) or "?", communicates, within)
