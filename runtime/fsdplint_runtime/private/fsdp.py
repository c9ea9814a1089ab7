"""What FSDP1 and FSDP2 record of their units and parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from fsdplint_runtime.private.lookup import is_a, versioned
from fsdplint_runtime.private.wrappers import FSDP1, FSDP2

FLAT_KEY = "_flat_param"
COPIES_FSDP2 = "torch.distributed.fsdp._fully_shard._fully_shard:_unimplemented_deepcopy"


def is_unit(module: nn.Module) -> bool:
    return (is_a(module, FSDP1) and "_handle" in vars(module)) or is_a(module, FSDP2)


def under_fsdp(module: nn.Module) -> bool:
    """Whether FSDP1 or FSDP2 has claimed this module, from above or as a unit."""
    return bool(vars(module).get("_is_fsdp_managed_module"))


def is_flat(tensor: Tensor) -> bool:
    """Whether this is FSDP1's flat parameter, or an original parameter that lies in one."""
    return bool(getattr(tensor, "_fsdp_flattened", False))


def is_flat_key(key: object) -> bool:
    return isinstance(key, str) and key.rpartition(".")[2] == FLAT_KEY


def flat_parameters(module: nn.Module) -> list[Tensor]:
    return [value for value in module._parameters.values() if value is not None and is_flat(value)]


@dataclass(frozen=True)
class FlatSlice:
    """The run of one parameter's elements, in memory order, that this rank's FSDP1 shard holds."""

    index: int  # among the unit's parameters
    start: int  # in the parameter
    count: int
    offset: int  # in the shard
    strides: tuple[int, ...] | None  # None when the parameter is contiguous
    data: Tensor  # those elements, in full precision
    original: bool  # `use_orig_params`: optimizer state is kept per parameter, not per shard
    shard: Tensor


@dataclass(frozen=True)
class Managed:
    """One parameter, as an FSDP unit records it."""

    slots: tuple[tuple[nn.Module, str], ...]  # the attributes that name it
    shape: torch.Size
    held: Tensor  # what an optimizer must hold to train it
    origin: object  # equal for parameters that were one before the wrap, where FSDP remembers that
    sharded: bool = True
    flat: FlatSlice | None = None
    nested: bool = False  # FSDP1 flattened a tensor-parallel shard


@versioned
def fsdp1_parameters(unit: Any) -> list[Managed]:
    handle = unit._handle
    if handle is None:
        return []
    flat = handle.flat_param
    # `_local_shard` appears at the first forward, and is the shard also while the parameter itself is gathered.
    shard = getattr(flat, "_local_shard", flat).detach()
    found = []
    for index, (info, place) in enumerate(zip(flat._param_infos, flat._shard_param_infos, strict=True)):
        primary = (info.module, info.param_name)
        shared = [
            (s.module, s.param_name) for s in flat._shared_param_infos if (s.prim_module, s.prim_param_name) == primary
        ]
        start, count, offset = place.intra_param_start_idx or 0, place.numel_in_shard or 0, place.offset_in_shard or 0
        original = flat._params is not None
        held = flat._params[index] if original else flat
        data = shard[offset : offset + count]
        # Code that assigns `param.data` reaches the shard only at the next forward.
        if original and held.shape == data.shape and held.dtype == data.dtype and _is_resting(unit):
            data = held.detach()
        strides = None if flat._contiguities[index] else tuple(flat._strides[index])
        found.append(
            Managed(
                slots=(primary, *shared),
                shape=flat._shapes[index],
                held=held,
                origin=id(held) if original else None,
                sharded=handle.uses_sharded_strategy,
                flat=FlatSlice(index, start, count, offset, strides, data, original, shard),
                nested=flat._param_extensions[index] is not None,
            )
        )
    return found


def _is_resting(unit: Any) -> bool:
    handle = unit._handle
    return bool(handle.is_sharded(handle.flat_param)) and not handle._skipped_use_sharded_views


@versioned
def fsdp2_parameters(unit: Any) -> list[Managed]:
    found = []
    for parameter in _fsdp2_records(unit):
        info, uid = parameter._module_info, getattr(parameter, "_orig_param_uid", None)  # from torch 2.13
        slots = ((info.module, info.param_name), *zip(info.shared_modules, info.shared_param_names, strict=True))
        held = parameter.sharded_param
        found.append(Managed(slots, held.shape, held, origin=None if uid is None else ("uid", uid)))
    return found


def _fsdp2_records(unit: Any) -> list[Any]:
    state = unit._get_fsdp_state()
    groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
    return [parameter for group in groups if group for parameter in group.fsdp_params]


@versioned
def unreduced_gradients(unit: Any) -> list[Tensor]:
    """Those that a unit keeps to itself while the job has switched their synchronization off."""
    if is_a(unit, FSDP1):
        held = [unit._handle.flat_param.grad] if unit._handle else []
    else:
        records = _fsdp2_records(unit)
        held = [each.unsharded_accumulated_grad for each in records]
        held += [each._unsharded_param.grad for each in records if hasattr(each, "_unsharded_param")]
    return [gradient for gradient in held if gradient is not None]


def origin(parameter: Tensor) -> object:
    """As `Managed.origin`, for a parameter that no unit records."""
    uid = getattr(parameter, "_fsdp_orig_uid", None)
    return id(parameter) if uid is None else ("uid", uid)


def is_summoned(unit: Any) -> bool:
    """Whether an FSDP1 unit is inside `summon_full_params`."""
    return is_a(unit, FSDP1) and bool(unit.training_state.name == "SUMMON_FULL_PARAMS")


@versioned
def drop_gathered_copy(unit: Any) -> None:
    """After a forward with no backward, an FSDP1 unit would reuse its gathered weights and miss a load."""
    from torch.distributed.fsdp._runtime_utils import _reshard

    handle = unit._handle
    if handle is not None and handle.uses_sharded_strategy and hasattr(handle.flat_param, "_local_shard"):
        _reshard(unit, handle, True)


@versioned
def spans_subgroup(unit: Any) -> bool:
    """Whether an FSDP1 unit, its replicas included, leaves out some ranks of the job."""
    replicas = getattr(unit, "_inter_node_pg", None)
    return bool(unit.world_size * (replicas.size() if replicas else 1) < dist.get_world_size())


def policy_classes(policy: object) -> set[type]:
    """The layer classes of FSDP1's `ModuleWrapPolicy`."""
    return set(getattr(policy, "_module_classes", ()))
