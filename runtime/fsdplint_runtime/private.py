"""Every private name of torch, Lightning and Accelerate that the guard relies on.

Classes are looked up in `sys.modules`: an object cannot be an instance of a class that nobody imported, and the guard
then imports no library that the job does not.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ParamSpec, TypeVar

import torch
import torch.distributed as dist
from packaging.version import Version
from torch import Tensor, nn

from fsdplint_rules.facts import Framework
from fsdplint_runtime.errors import CheckpointError

OLDEST_TORCH, NEWEST_TORCH = "2.6", "2.14"

FSDP1 = "torch.distributed.fsdp.fully_sharded_data_parallel:FullyShardedDataParallel"
FSDP2 = "torch.distributed.fsdp._fully_shard._fully_shard:FSDPModule"
FAIRSCALE = "fairscale.nn.data_parallel.fully_sharded_data_parallel:FullyShardedDataParallel"
DDP = "torch.nn.parallel.distributed:DistributedDataParallel"
REPLICATED = "torch.distributed._composable.replicate:DDP"
COMPILED = "torch._dynamo.eval_frame:OptimizedModule"
DTENSOR = "torch.distributed.tensor:DTensor"
SHARDED_TENSOR = "torch.distributed._shard.sharded_tensor.api:ShardedTensor"
STATEFUL_LOADER = "torchdata.stateful_dataloader.stateful_dataloader:StatefulDataLoader"
STATEFUL_BATCHES = "torchdata.stateful_dataloader.sampler:BatchSampler"
ITERATOR, MAKES_ITERATOR = "_iterator", "_get_iterator"  # of that loader
FLAT_KEY = "_flat_param"
# What DCP's `.metadata` is made of, beside paths, sizes and dtypes.
METADATA_GLOBALS = {
    "torch.distributed.checkpoint.filesystem": ("_StorageInfo",),
    "torch.distributed.checkpoint.metadata": (
        "BytesStorageMetadata",
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorProperties",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    ),
    "torch.serialization": ("_get_layout",),
}

_FABRICS = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")
_TRAINERS = ("lightning.pytorch.core.optimizer", "pytorch_lightning.core.optimizer")
_ACTIVATIONS = "torch.distributed.algorithms._checkpoint.checkpoint_wrapper:ActivationWrapper"
# A module wrapper: the child that it wraps, and what it puts before that child's state dict keys.
_MODULE_WRAPPERS = {
    FSDP1: ("_fsdp_wrapped_module", ""),
    DDP: ("module", "module."),
    "torch.nn.parallel.data_parallel:DataParallel": ("module", "module."),
    COMPILED: ("_orig_mod", "_orig_mod."),
    _ACTIVATIONS: ("_checkpoint_wrapped_module", ""),
    **{f"{package}:_FabricModule": ("_forward_module", "") for package in _FABRICS},
}
_OBJECT_WRAPPERS = {
    **{f"{package}:_FabricOptimizer": ("_optimizer", Framework.FABRIC) for package in _FABRICS},
    **{f"{package}:_FabricDataLoader": ("_dataloader", Framework.FABRIC) for package in _FABRICS},
    **{f"{package}:LightningOptimizer": ("_optimizer", Framework.LIGHTNING) for package in _TRAINERS},
    "accelerate.optimizer:AcceleratedOptimizer": ("optimizer", Framework.ACCELERATE),
    "accelerate.scheduler:AcceleratedScheduler": ("scheduler", Framework.ACCELERATE),
}

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def require_torch() -> None:
    if Version(torch.__version__).release[:2] < Version(OLDEST_TORCH).release:
        raise CheckpointError(f"fsdplint.runtime needs torch {OLDEST_TORCH} or later; this is {torch.__version__}")


def _versioned(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        require_torch()
        try:
            return function(*args, **kwargs)
        except (AttributeError, ImportError) as error:
            raise CheckpointError(
                f"fsdplint.runtime knows the internals of torch {OLDEST_TORCH} to {NEWEST_TORCH}, and those of "
                f"{torch.__version__} differ: {error}"
            ) from error

    return checked


@functools.lru_cache(maxsize=4096)
def _lineage(kind: type) -> frozenset[int]:
    return frozenset(map(id, kind.__mro__))


def is_a(value: object, qualified: str) -> bool:
    """Whether `value` is an instance of "module:Class"."""
    module, _, name = qualified.partition(":")
    return id(getattr(sys.modules.get(module), name, None)) in _lineage(type(value))  # type: ignore[arg-type]


@_versioned
def peel(module: nn.Module) -> tuple[nn.Module, str, str] | None:
    """For a wrapper: the module inside, the attribute that holds it, and the wrapper's prefix for state dict keys."""
    for kind, (attribute, prefix) in _MODULE_WRAPPERS.items():
        if is_a(module, kind):
            return getattr(module, attribute), attribute, prefix
    return None


def is_fabric_module(module: object) -> bool:
    return any(is_a(module, f"{package}:_FabricModule") for package in _FABRICS)


@_versioned
def unwrap(value: Any) -> tuple[Any, Framework | None]:
    """The optimizer, scheduler or data loader inside a framework's wrapper, and that framework."""
    for kind, (attribute, framework) in _OBJECT_WRAPPERS.items():
        if is_a(value, kind):
            return unwrap(getattr(value, attribute))[0], framework
    return value, None


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in _without_flat(module).items() if value is not None}


def children(module: nn.Module) -> dict[str, nn.Module]:
    """Unlike `named_children`, with every name of a child that has several."""
    return {name: child for name, child in module._modules.items() if child is not None}


def is_built(module: nn.Module) -> bool:
    """False for a module whose constructor failed early."""
    return "_parameters" in vars(module)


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


def is_partitioned(tensor: Tensor) -> bool:
    """Whether DeepSpeed's ZeRO-3 has taken this parameter's data."""
    return hasattr(tensor, "ds_id")


def inner_tensors(tensor: Any) -> dict[str, Tensor]:
    """What a wrapper subclass, such as torchao's, keeps its data in. Empty for any other tensor."""
    if not hasattr(type(tensor), "__tensor_flatten__") or is_a(tensor, DTENSOR):
        return {}
    return {name: getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]}


def rewrapped(tensor: Any, inner: Mapping[str, Tensor]) -> Tensor:
    """A tensor like this wrapper subclass, or this DTensor, around other tensors."""
    context = tensor.__tensor_flatten__()[1]
    made: Tensor = type(tensor).__tensor_unflatten__(dict(inner), context, tensor.shape, tensor.stride())
    return made


def forget_scale(parameter: Any) -> None:
    """Torchao's float8 all-gather would cast loaded weights with the scale of the old ones."""
    local = getattr(parameter, "_local_tensor", parameter)
    if is_a(local, "torchao.float8.fsdp_utils:WeightWithDynamicFloat8CastTensor"):
        local._precomputed_scale = None


@_versioned
def moment_maker(optimizer: Any) -> Callable[[Tensor, str], Tensor] | None:
    """For torchao's low-bit optimizers: makes the named moment of a parameter, quantized as a step would."""
    if not is_a(optimizer, "torchao.optim.adam:_AdamBase"):
        return None
    return lambda parameter, key: optimizer._new_buffer(parameter, key == "exp_avg")


def quantizes_moments(optimizer: object) -> bool:
    kinds = ("torchao.optim.adam:_AdamBase", "bitsandbytes.optim.optimizer:Optimizer8bit")
    return any(is_a(optimizer, kind) for kind in kinds) and not is_a(optimizer, "torchao.optim.adam:_AdamW")


def is_packed(module: nn.Module, attribute: str) -> bool:
    """Whether this is a weight of bitsandbytes' 4-bit layer, whose bytes may pass for any dtype."""
    return attribute == "weight" and is_a(module, "bitsandbytes.nn.modules:Linear4bit")


def keys_without_loader(module: nn.Module) -> tuple[str, ...]:
    """The scales of bitsandbytes' 8-bit layer are live memory. Its own loader takes them only before a forward."""
    return ("SCB",) if is_a(module, "bitsandbytes.nn.modules:Linear8bitLt") else ()


def quantization(module: Any) -> Any:
    """The `QuantState` of a 4-bit layer. FSDP replaces the weight, and then only the layer has it."""
    return getattr(getattr(module, "weight", None), "quant_state", None) or module.quant_state


def set_quantization(module: Any, state: Any) -> None:
    module.quant_state = state
    if hasattr(getattr(module, "weight", None), "quant_state"):
        module.weight.quant_state = state


def stock_entries(module: nn.Module) -> list[str]:
    """The buffers and the extra state that torch's own loader looks for in this module."""
    kept = (name for name, held in module._buffers.items() if held is not None)
    extra = ["_extra_state"] if type(module).set_extra_state is not nn.Module.set_extra_state else []
    return [*(name for name in kept if name not in module._non_persistent_buffers_set), *extra]


def has_own_loader(holder: Any) -> bool:
    """Whether code from outside the core of torch takes part when a module, or an optimizer, loads a state."""
    prefix = "_optimizer" if isinstance(holder, torch.optim.Optimizer) else ""
    hooks = [hook for when in ("pre", "post") for hook in _hooks(holder, f"{prefix}_load_state_dict_{when}_hooks")]
    methods = [getattr(holder, name, None) for name in ("load_state_dict", "_load_from_state_dict")]
    core = ("torch.nn.", "torch.optim.", "torch.distributed.")
    return any(not str(getattr(code, "__module__", "")).startswith(core) for code in (*hooks, *methods) if code)


def _hooks(holder: object, table: str) -> list[Any]:
    return [getattr(hook, "hook", hook) for hook in getattr(holder, table, {}).values()]


def resizes_on_load(module: nn.Module) -> bool:
    """Whether the module may adapt its own buffers to the shapes that it is given."""
    loader = type(module)._load_from_state_dict
    custom = loader is not nn.Module._load_from_state_dict and not loader.__module__.startswith("torch.nn.")
    return custom or bool(module._load_state_dict_pre_hooks)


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


@_versioned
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


@_versioned
def fsdp2_parameters(unit: Any) -> list[Managed]:
    state = unit._get_fsdp_state()
    groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
    found = []
    for parameter in (parameter for group in groups if group for parameter in group.fsdp_params):
        info, uid = parameter._module_info, getattr(parameter, "_orig_param_uid", None)  # from torch 2.13
        slots = ((info.module, info.param_name), *zip(info.shared_modules, info.shared_param_names, strict=True))
        held = parameter.sharded_param
        found.append(Managed(slots, held.shape, held, origin=None if uid is None else ("uid", uid)))
    return found


def origin(parameter: Tensor) -> object:
    """As `Managed.origin`, for a parameter that no unit records."""
    uid = getattr(parameter, "_fsdp_orig_uid", None)
    return id(parameter) if uid is None else ("uid", uid)


def is_summoned(unit: Any) -> bool:
    """Whether an FSDP1 unit is inside `summon_full_params`."""
    return is_a(unit, FSDP1) and bool(unit.training_state.name == "SUMMON_FULL_PARAMS")


def uses_original_parameters(unit: Any) -> bool:
    return bool(unit._use_orig_params)


@_versioned
def drop_gathered_copy(unit: Any) -> None:
    """After a forward with no backward, an FSDP1 unit would reuse its gathered weights and miss a load."""
    from torch.distributed.fsdp._runtime_utils import _reshard

    handle = unit._handle
    if handle is not None and handle.uses_sharded_strategy and hasattr(handle.flat_param, "_local_shard"):
        _reshard(unit, handle, True)


def ddp_ignored(wrapper: Any) -> set[int]:
    """The ids of the parameters whose gradients DDP does not average."""
    names = wrapper.parameters_to_ignore if is_a(wrapper, DDP) else ()
    return {id(parameter) for name, parameter in wrapper.module.named_parameters() if name in names} if names else set()


def _without_flat(module: nn.Module) -> dict[str, Tensor | None]:
    return {name: value for name, value in module._parameters.items() if name != FLAT_KEY}


@contextlib.contextmanager
def rearranged(
    modules: Mapping[nn.Module, Mapping[str, nn.Module]], parameters: Mapping[nn.Module, Mapping[str, Tensor]]
) -> Iterator[None]:
    """Give modules other children and other parameters for a while, without running their registration hooks."""
    tables = [
        *((module, "_modules", {**module._modules, **new}) for module, new in modules.items()),
        *((module, "_parameters", {**_without_flat(module), **new}) for module, new in parameters.items()),
    ]
    before = [(module, name, vars(module)[name]) for module, name, _ in tables]
    try:
        for module, name, table in tables:
            vars(module)[name] = table
        yield
    finally:
        for module, name, table in before:
            vars(module)[name] = table


@_versioned
def local_chunks(tensor: Any) -> list[tuple[torch.Size, Tensor]]:
    """The offsets and data of what this rank holds of a DTensor or a ShardedTensor."""
    from torch.distributed.checkpoint.metadata import MetadataIndex

    if is_a(tensor, SHARDED_TENSOR):
        return [(torch.Size(shard.metadata.shard_offsets), shard.tensor.detach()) for shard in tensor.local_shards()]
    if tensor.device_mesh.get_coordinate() is None:
        return []
    with torch.no_grad():
        return [
            (chunk.offsets, tensor.__get_tensor_shard__(MetadataIndex("", chunk.offsets, index)).detach())
            for index, chunk in enumerate(tensor.__create_chunk_list__())
        ]


def drop_idle_iterator(value: Any) -> None:
    """The loader of `torchdata.nodes` would keep the iterator that it made to give its state, and ignore a load."""
    if is_a(value, "torchdata.nodes.loader:Loader") and value._next_iter_state_dict is not None:
        value._it, value._iter_for_state_dict = None, False


def is_exhausted(iterator: Any) -> bool:
    """For an iterator of torchdata's loader."""
    return bool(iterator._finished)


def is_mid_epoch(state: Any) -> bool | None:
    """Whether a state of torchdata's loader, at any depth, lies inside an epoch. None if there is no such state."""
    if isinstance(state, dict) and "_iterator_finished" in state:
        counts = state.get("_num_yielded"), state.get("_steps_since_snapshot")
        return not state["_iterator_finished"] and any((*counts, state.get("_snapshot", {}).get("_snapshot_step")))
    held = state.values() if isinstance(state, dict) else state if isinstance(state, list | tuple) else ()
    return max((found for found in map(is_mid_epoch, held) if found is not None), default=None)


@_versioned
def tag_files(plan: Any, tag: str) -> Any:
    """A plan of DCP's `FileSystemWriter`, whose files are named `__<rank>_<tag>_<n>.distcp`."""
    return replace(plan, storage_data=replace(plan.storage_data, prefix=f"{plan.storage_data.prefix}{tag}_"))


@_versioned
def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


@_versioned
def spans_subgroup(unit: Any) -> bool:
    """Whether an FSDP1 unit, its replicas included, leaves out some ranks of the job."""
    replicas = getattr(unit, "_inter_node_pg", None)
    return bool(unit.world_size * (replicas.size() if replicas else 1) < dist.get_world_size())


def saves_directory(strategy: object) -> bool:
    """Whether a Lightning strategy writes sharded checkpoints."""
    sharded = getattr(strategy, "_state_dict_type", None) == "sharded"
    return sharded or bool(getattr(strategy, "_save_distributed_checkpoint", False))


# Called after every optimizer step. The public hooks cannot be removed from within a step, which runs through them.
OPTIMIZER_STEPPED = "torch.optim:Optimizer._optimizer_step_code"
COPIES_FSDP2 = "torch.distributed.fsdp._fully_shard._fully_shard:_unimplemented_deepcopy"
LOADS_MODULE = "core.saving:_load_from_checkpoint"  # under a Trainer's package
INSTANTIATOR = "_instantiator"  # among a checkpoint's hyperparameters, from Lightning 2.3
CONFIGURES_MODEL = "trainer.call:_call_configure_model"  # under a Trainer's package


@_versioned
def collectives_issued() -> int:
    """How many collectives this rank has started on the default group; 0 if its backend does not count."""
    with contextlib.suppress(RuntimeError):
        return _sequence_number(dist.distributed_c10d._get_default_group())
    return 0


@_versioned
def collectives_issued_by_group() -> dict[str, int]:
    counts: dict[str, int] = {}
    for group in list(dist.distributed_c10d._world.pg_map):
        with contextlib.suppress(RuntimeError):  # a backend that does not count
            counts[group.group_name] = _sequence_number(group)
    return counts


def _sequence_number(group: Any) -> int:
    """The group's own count is that of one backend: under "cpu:gloo,cuda:nccl" it misses the collectives on objects."""
    backends = {id(backend): backend for backend in map(group._get_backend, group._device_types)}
    return sum(backend._get_sequence_number_for_group() for backend in backends.values())


def changes_of(tensor: Tensor) -> int:
    """Grows with every change in place, through any view."""
    return 0 if tensor.is_inference() else tensor._version


def ddp_never_ran(wrapper: Any) -> bool:
    return getattr(wrapper, "_lazy_init_ran", True) is False and not getattr(wrapper, "_use_python_reducer", False)


@_versioned
def prepared_by(accelerator: Any) -> tuple[list[nn.Module], list[Any]]:
    """The models and the optimizers that Accelerate's `save_state` pairs, in order."""
    return list(accelerator._models), list(accelerator._optimizers)


@_versioned
def state_dict_type(strategy: Any) -> str:
    """Whether a Lightning or Fabric strategy that shards saves "full" or "sharded"."""
    if hasattr(strategy, "_save_distributed_checkpoint"):
        return "sharded" if strategy._save_distributed_checkpoint else "full"
    return str(strategy._state_dict_type)


def policy_classes(policy: object) -> set[type]:
    """The layer classes of FSDP1's `ModuleWrapPolicy`."""
    return set(getattr(policy, "_module_classes", ()))
