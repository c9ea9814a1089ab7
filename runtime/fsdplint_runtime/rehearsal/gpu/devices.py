"""Which devices stand for a GPU, and which callers are told that there is one."""

from __future__ import annotations

import sys
from typing import Any

import torch

# If these believed in a GPU, they would launch kernels on it.
_TOLD_THE_TRUTH = frozenset({"bitsandbytes", "deepspeed", "torch", "torchao", "triton", "xformers"})
_WRAPPERS = ("fsdplint_runtime.rehearsal", "fsdplint_runtime.watch")
_Device = torch.device
# What the job gets for `torch.device("cpu")`. A tensor's own device is equal to it, but on a GPU it would not be.
HOST = torch.device("cpu")


class Usage:
    gpu = False  # the job has put something on a GPU; until then it is taken for a job on the CPU
    current = 0
    count = 1


def is_misled() -> bool:
    """Whether the code that called the patched function is to see a GPU."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_WRAPPERS):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _TOLD_THE_TRUTH


def is_gpu(device: object) -> bool:
    if isinstance(device, str):
        return device.startswith("cuda")
    return type(device) is int or (type(device) is _Device and device.type == "cuda")


def is_host(device: object) -> bool:
    return device is HOST or (isinstance(device, str) and device == "cpu")


def on_cpu(device: Any) -> Any:
    if is_gpu(device):
        Usage.gpu = True
        return _Device("cpu")
    return device


def type_on_cpu(device_type: Any) -> Any:
    return "cpu" if is_gpu(device_type) else device_type
