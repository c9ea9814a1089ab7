"""Puts sharded tensors together, one at a time, so that a device never holds more than one of them whole."""

from __future__ import annotations

import datetime
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor

from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.live import subclasses

_LONGEST_WAIT = 10**6  # seconds


def gather(
    coordinator: Coordinator, snapshot: StateSnapshot, wanted: set[LocalShards]
) -> Callable[[LocalShards], Tensor]:
    """A function that gives each tensor whole, on the CPU: any unsharded one, and the `wanted` sharded ones.

    One tensor gives one copy, however often it is asked for, so ties hold.
    """
    # Running out of memory is the likely failure. It must come before the collectives, where it would hang the others.
    wholes, buffer = coordinator.each("making room", lambda: _allocate(coordinator, snapshot, wanted))
    coordinator.each("gathering", lambda: _fill(coordinator, snapshot, wholes, buffer))

    def whole(tensor: LocalShards) -> Tensor:
        if tensor not in wholes:
            wholes[tensor] = tensor.copy()
        return wholes[tensor]

    return whole


def _allocate(
    coordinator: Coordinator, snapshot: StateSnapshot, wanted: set[LocalShards]
) -> tuple[dict[LocalShards, Tensor], Tensor | None]:
    sharded = snapshot.sharded
    wholes = {each: torch.empty(each.shape, dtype=each.dtype, device="cpu") for each in sharded if each in wanted}
    if coordinator.size == 1 or not sharded:
        return wholes, None
    return wholes, torch.empty(max(map(_bytes, sharded)), dtype=torch.uint8, device=_device(snapshot))


def _fill(
    coordinator: Coordinator, snapshot: StateSnapshot, wholes: dict[LocalShards, Tensor], buffer: Tensor | None
) -> None:
    for tensor in snapshot.sharded:
        if buffer is None:
            _place(tensor, wholes[tensor])
            continue
        # Each byte is non-zero on one rank at most, so a sum of bytes is exact for every dtype and layout.
        raw = buffer[: _bytes(tensor)].zero_()
        shaped = raw.view(tensor.dtype).view(tensor.shape)
        _place(tensor, shaped)
        work = dist.all_reduce(raw, async_op=True)
        work.wait(datetime.timedelta(seconds=min(coordinator.timeout, _LONGEST_WAIT)))
        if tensor in wholes:
            wholes[tensor].copy_(shaped)


def _place(tensor: LocalShards, whole: Tensor) -> None:
    for part in tensor.parts:
        part.of(whole).copy_(subclasses.values(part.data))


def _bytes(tensor: LocalShards) -> int:
    return tensor.shape.numel() * tensor.dtype.itemsize


def _device(snapshot: StateSnapshot) -> torch.device:
    """Where the job's group communicates. The type comes from the group, so that all ranks choose the same."""
    types = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    backends = {pair.partition(":")[2] for pair in dist.get_backend_config().split(",")}
    if "cpu" in types and (len(backends) == 1 or not torch.accelerator.is_available()):
        return torch.device("cpu")
    kind = next(kind for kind in types if kind != "cpu")
    held = (device for device in snapshot.devices if device.type == kind)
    return next(held, None) or torch.device(kind, torch.accelerator.current_device_index())
