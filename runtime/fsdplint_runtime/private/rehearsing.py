"""What a rehearsal has to reach inside torch, to run a GPU job on the CPU and to follow its steps."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime.private.lookup import versioned

Function = Callable[..., Any]
# The global forward hooks get no keyword arguments, and are not called when a forward raises.
MODULE_CALL = "_call_impl"
NEXT_INDICES = "_next_index"  # of a loader's iterator


@versioned
def factories() -> set[int]:
    """The ids of the functions that take a device.

    torch caches this set for `with torch.device(...)`, which works only if it holds the functions before any patch.
    """
    return set(map(id, importlib.import_module("torch.utils._device")._device_constructors()))


@versioned
def script_as(wrapper: Function, original: Function) -> None:
    """TorchScript knows torch's functions by identity."""
    builtins = importlib.import_module("torch.jit._builtins")
    if operator := builtins._find_builtin(original):
        builtins._register_builtin(wrapper, operator)


@versioned
def redirect_devices(redirect: Function) -> None:
    """In `with torch.device(...)`, and in `Module.to`."""
    context = importlib.import_module("torch.utils._device").DeviceContext
    start, parse = context.__init__, torch._C._nn._parse_to

    def parse_to(*args: Any, **kwargs: Any) -> Any:
        keywords = {key: redirect(value) if key == "device" else value for key, value in kwargs.items()}
        return parse(*map(redirect, args[:1]), *args[1:], **keywords)

    context.__init__ = lambda self, device: start(self, redirect(device))
    torch._C._nn._parse_to = parse_to


def add_missing_cuda_calls() -> None:
    """Lightning calls this one when it leaves a GPU."""
    torch._C._cuda_clearCublasWorkspaces = lambda: None


@versioned
def run_fsdp_on_cpu(device: Callable[[], torch.device]) -> None:
    """Call it once `torch.distributed.fsdp` is imported."""

    def module(name: str) -> Any:
        return importlib.import_module(f"torch.distributed.fsdp.{name}")

    # FSDP1 refuses to choose the CPU by itself, and to send the first rank's weights from it.
    setup = module("_init_utils")
    from_id = setup._get_device_from_device_id
    setup._get_device_from_device_id = lambda device_id, *args: from_id(device(), *args)
    wrapper = module("fully_sharded_data_parallel")
    handle = wrapper._init_device_handle
    wrapper._init_device_handle = lambda state, root, ignored, device_id: handle(state, root, ignored, device())
    setup._check_module_states_for_sync_module_states = lambda states: None
    # Offloading from the CPU to the CPU copies nothing, and FSDP1 then frees the source.
    module("_flat_param").FlatParamHandle.to_cpu = lambda self: contextlib.nullcontext()
    optimizers = module("_optim_utils")
    unflatten = optimizers._unflatten_orig_param_states
    optimizers._unflatten_orig_param_states = lambda *args: unflatten(*args[:-1], False)

    collectives = module("_fully_shard._fsdp_collectives")
    factors = collectives._get_gradient_divide_factors

    def summing(*args: Any) -> Any:
        """gloo cannot multiply as it reduces, which FSDP2 asks for when it is given a factor."""
        return factors(*args[:5], True) if len(args) == 6 and args[4] is not None else factors(*args)

    collectives._get_gradient_divide_factors = summing


def run_sync_batch_norm_on_cpu() -> None:
    """As a plain batch norm, which has the same state."""
    replaced: Any = nn.SyncBatchNorm, nn.parallel.DistributedDataParallel
    replaced[0].forward = nn.BatchNorm1d.forward
    replaced[1]._passing_sync_batchnorm_handle = lambda self, module: None


def run_flex_attention_on_cpu(module: Any) -> None:
    """Its compiled kernel has no backward on the CPU, and its plain form is hidden behind a flag."""
    module._validate_device = lambda *_: None
    module._FLEX_ATTENTION_DISABLE_COMPILE_DEBUG = True


def in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


@versioned
def loader_iterator() -> type:
    kind: type = torch.utils.data.dataloader._BaseDataLoaderIter
    return kind


def loader_of(iterator: Any) -> tuple[object, int | None]:
    """What identifies the data that an iterator passes over, and its batches, if it can say without running."""
    dataset = getattr(iterator, "_dataset", None)
    length = None
    if not isinstance(dataset, torch.utils.data.IterableDataset):
        with contextlib.suppress(Exception):
            length = len(iterator._index_sampler)
    return id(dataset), length


def buffers(module: nn.Module) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """A module's own buffers: those that its state dict holds, and the others."""
    held = {name: value for name, value in module._buffers.items() if value is not None}
    passing = module._non_persistent_buffers_set
    return {k: v for k, v in held.items() if k not in passing}, {k: v for k, v in held.items() if k in passing}


@functools.cache
def module_internals() -> frozenset[str]:
    return frozenset(vars(nn.Module()))


def local(tensor: Any) -> list[Tensor]:
    """The plain tensors in which this rank keeps its part of a tensor."""
    if hasattr(type(tensor), "__tensor_flatten__"):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [plain for each in inner if isinstance(each, Tensor) for plain in local(each)]
    if hasattr(type(tensor), "local_shards"):
        return [shard.tensor for shard in tensor.local_shards()]
    return [getattr(tensor, "_local_shard", tensor)]  # FSDP1's flat parameter may be gathered just now


def scaler_state(scaler: Any) -> dict[str, float]:
    """Empty if it is switched off. Unlike `state_dict`, this is the same before and after its tensors are made."""
    if not scaler.is_enabled():
        return {}
    return {"scale": scaler.get_scale(), "growth count": scaler._get_growth_tracker()}
