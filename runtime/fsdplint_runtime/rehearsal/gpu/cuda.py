"""`torch.cuda` and `torch.accelerator`, as on a machine with one GPU for each rank."""

from __future__ import annotations

import collections
import types
from typing import Any

import torch

from fsdplint_rules.rehearsal import Plan
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal.gpu.devices import Usage, is_misled
from fsdplint_runtime.rehearsal.patches import Function, around, constant

_MEMORY = 80 << 30
_PROPERTIES = types.SimpleNamespace(
    name="CPU (rehearsal)", major=8, minor=0, total_memory=_MEMORY, multi_processor_count=1, uuid="0", gcnArchName=""
)
_IDLE = """empty_cache init ipc_collect reset_accumulated_memory_stats reset_max_memory_allocated
reset_max_memory_cached reset_peak_memory_stats set_per_process_memory_fraction set_stream synchronize"""
_ZERO = """max_memory_allocated max_memory_cached max_memory_reserved memory_allocated memory_cached memory_reserved
memory_usage power_draw temperature utilization"""


class _Idle:
    """A stream, an event or a device's context. On the CPU all work is done when its call returns."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __enter__(self) -> _Idle:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def record_event(self, event: _Idle | None = None) -> _Idle:
        return event or _Idle()

    record = synchronize = wait = wait_event = wait_stream = constant(None)
    elapsed_time, query = constant(1.0), constant(True)


def install(plan: Plan) -> None:
    Usage.count = plan.ranks
    answers: dict[str, Function] = {
        **dict.fromkeys(_IDLE.split(), constant(None)),
        **dict.fromkeys(_ZERO.split(), constant(0)),
        **dict.fromkeys(("current_stream", "default_stream", "stream"), _Idle),
        **dict.fromkeys(("current_device", "current_device_idx", "current_device_index"), lambda: Usage.current),
        **dict.fromkeys(("set_device", "set_device_idx", "set_device_index"), _set_device),
        **dict.fromkeys(("is_available", "is_bf16_supported", "is_tf32_supported"), constant(True)),
        **dict.fromkeys(("get_memory_info", "mem_get_info"), constant((_MEMORY, _MEMORY))),
        "current_accelerator": constant(torch.device("cuda")),
        "device_count": constant(plan.ranks),
        "get_device_capability": constant((_PROPERTIES.major, _PROPERTIES.minor)),
        "get_device_name": constant(_PROPERTIES.name),
        "get_device_properties": constant(_PROPERTIES),
        "is_current_stream_capturing": constant(False),
        "is_initialized": lambda: Usage.gpu,
        "memory_stats": lambda *_, **__: collections.defaultdict(int),
        "memory_summary": constant(""),
    }
    # torch itself must see no GPU, even where the machine has one, or was built for one.
    truths = {"is_available": constant(False), "device_count": constant(0), "current_accelerator": constant(None)}
    for owner in (torch.cuda, torch.accelerator):
        for name, answer in answers.items():
            _mislead(owner, name, answer, truths.get(name))
    for owner, name in ((torch.cuda, "Stream"), (torch.cuda, "Event"), (torch.cuda, "device")):
        setattr(owner, name, type(name, (_Idle,), {}))
    _mislead(torch.accelerator, "device_index", _Idle)
    _mislead(torch.cuda.nccl, "version", constant((2, 27, 0)))
    for name in ("mark", "range_end", "range_pop", "range_push", "range_start"):
        setattr(torch.cuda.nvtx, name, constant(None))
    private.rehearsing.add_missing_cuda_calls()


def _mislead(owner: object, name: str, answer: Function, truth: Function | None = None) -> None:
    @around(owner, name)
    def _(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return (answer if is_misled() else truth or original)(*args, **kwargs)


def _set_device(device: Any) -> None:
    Usage.gpu = True
    index = torch.device(device).index if isinstance(device, str) else getattr(device, "index", device)
    Usage.current = Usage.current if index is None or index < 0 else index
