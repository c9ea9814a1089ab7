"""Sees from another thread that a rank is blocked in a collective, at no cost to the collectives themselves."""

from __future__ import annotations

import sys
import threading
import time
from dataclasses import dataclass
from types import FrameType

import torch.distributed as dist

from fsdplint_rules.places import Site
from fsdplint_runtime import private
from fsdplint_runtime.watch import backends, c10d, frames

_C10D = "torch.distributed.distributed_c10d"
_COMMUNICATING = ("torch.distributed.", "torch.autograd", "torch.nn.parallel.", "torch._ops")
_POINT_TO_POINT = ("send", "recv", "isend", "irecv", "batch_isend_irecv")
_LONG_ENOUGH = 1.0  # seconds


@dataclass(frozen=True)
class Stall:
    collective: str | None  # the function of `torch.distributed`, if it was called on all ranks
    communicates: bool
    site: Site
    since: float
    issued: int  # the collectives that this rank has started on the default group


class Sampler:
    def __init__(self) -> None:
        self._position: tuple[object, ...] | None = None
        self._since = 0.0
        self._last = (time.monotonic(), time.process_time())

    def sample(self) -> Stall | None:
        frame = sys._current_frames().get(threading.main_thread().ident or 0)
        before, self._last = self._last, (time.monotonic(), time.process_time())
        idle = self._last[1] - before[1] < (self._last[0] - before[0]) / 10
        if frame is None or (backends.gloo_only() and not (idle and _communicates(frame))):
            self._position = None
            return None
        issued = private.groups.collectives_issued()
        position = (frame.f_code, frame.f_lasti, issued)
        if position != self._position:
            self._position, self._since = position, before[0]
        if self._last[0] - self._since < _LONG_ENOUGH:
            return None
        return Stall(
            _collective(frame), _communicates(frame), frames.site_of(frames.users_frame(frame)), self._since, issued
        )


def _communicates(frame: FrameType) -> bool:
    return frames.module_of(frame).startswith(_COMMUNICATING) and frame.f_code.co_name not in _POINT_TO_POINT


def _collective(frame: FrameType) -> str | None:
    if frames.module_of(frame) != _C10D or any(frames.is_guards(outer) for outer in frames.outwards(frame)):
        return None
    # A listed function may hand its work to one that only a newer torch has.
    for outer in frames.outwards(frame):
        row = c10d.COLLECTIVES.get(outer.f_code.co_name) if frames.module_of(outer) == _C10D else None
        if row and "group" in row.args:
            group = outer.f_locals.get(row.args["group"].keywords[0])
            return row.short if group is None or group is dist.group.WORLD else None
    return None
