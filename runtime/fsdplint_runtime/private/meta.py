"""A module's table of buffers, and what FSDP2 must be told when its parameters get memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from fsdplint_runtime.private.lookup import versioned


def buffers(module: nn.Module) -> dict[str, Tensor]:
    return {name: held for name, held in module._buffers.items() if held is not None}


def is_persistent(module: nn.Module, buffer: str) -> bool:
    return buffer not in module._non_persistent_buffers_set


def furnish(twin: nn.Module, module: nn.Module, new: Mapping[str, Tensor]) -> None:
    """Gives a shallow copy other buffers, in tables of its own, and the parameters that are None."""
    vars(twin).update(
        _parameters={name: None for name, held in module._parameters.items() if held is None} | twin._parameters,
        _buffers={**module._buffers, **new},
        _non_persistent_buffers_set=set(module._non_persistent_buffers_set),
    )


def _parameters(unit: Any) -> list[Any]:
    state = unit._get_fsdp_state()
    groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
    return [parameter for group in groups if group for parameter in group.fsdp_params]


@versioned
def offloads(unit: Any) -> bool:
    return any(parameter.offload_to_cpu for parameter in _parameters(unit))


@versioned
def adopt_memory(unit: Any) -> None:
    """As after `to_empty`: the unit pads and pins its shards, and gathers from them from now on."""
    for parameter in _parameters(unit):
        parameter.reset_sharded_param()
