"""Which entries of a state dict are trained parameters. The dict does not say, and a buffer may rightly be infinite."""

from __future__ import annotations

import re
from typing import Any

from torch import Tensor, nn

from fsdplint_rules.wrappers import PREFIXES
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.finite import is_packed
from fsdplint_runtime.watch.memory import Memory

WRAPPER_PREFIX = re.compile(f"(?:{'|'.join(map(re.escape, PREFIXES))})*")
_DEEPEST, _LONGEST = 6, 64


def remember(memory: Memory, module: nn.Module) -> None:
    """The job has taken this module's state dict. Names and shapes outlast a gather, a cast and a copy."""
    if not memory.exported.get(module):
        memory.exported[module] = True
        for weight in memory.inspection().layout(module).weights:
            if weight.held.requires_grad and not is_packed(weight):
                memory.trained.update((bare(name), tuple(weight.shape)) for name in weight.names)


def marked(memory: Memory, payload: Any, depth: int = 0) -> Any:
    """The payload with its trained tensors as parameters, and without long lists of data. No tensor is copied."""
    if depth > _DEEPEST:
        return payload
    if isinstance(payload, dict):
        return {
            key: _as_parameter(value) if _is_trained(memory, key, value) else marked(memory, value, depth + 1)
            for key, value in payload.items()
        }
    if type(payload) not in (list, tuple):
        return payload
    is_data = len(payload) > _LONGEST and not isinstance(payload[0], nn.Parameter | nn.Module)
    return None if is_data else [marked(memory, value, depth + 1) for value in payload]


def _is_trained(memory: Memory, key: object, value: object) -> bool:
    if not isinstance(key, str) or not isinstance(value, Tensor) or nn.parameter.is_lazy(value):
        return False
    has_shape = tensor_info.is_distributed(value) or tensor_info.is_dense(value)
    return has_shape and (bare(key), tuple(value.size())) in memory.trained


def _as_parameter(tensor: Tensor) -> Tensor:
    parts = (
        [part for _, part in private.tensors.local_chunks(tensor)] if tensor_info.is_distributed(tensor) else [tensor]
    )
    if len(parts) == 1 and type(parts[0]) is Tensor and parts[0].is_floating_point() and not parts[0].is_inference():
        return nn.Parameter(parts[0])
    return tensor


def bare(name: str) -> str:
    return WRAPPER_PREFIX.sub("", name, count=1)
