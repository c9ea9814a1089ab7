"""The wrappers that torch and the frameworks put around modules, optimizers, schedulers and loaders."""

from __future__ import annotations

from typing import Any

from torch import nn

from fsdplint_rules import wrappers
from fsdplint_rules.facts import Framework
from fsdplint_runtime.private.lookup import is_a, versioned

FSDP1 = "torch.distributed.fsdp.fully_sharded_data_parallel:FullyShardedDataParallel"
FSDP2 = "torch.distributed.fsdp._fully_shard._fully_shard:FSDPModule"
FAIRSCALE = "fairscale.nn.data_parallel.fully_sharded_data_parallel:FullyShardedDataParallel"
DDP = "torch.nn.parallel.distributed:DistributedDataParallel"
REPLICATED = "torch.distributed._composable.replicate:DDP"
COMPILED = "torch._dynamo.eval_frame:OptimizedModule"
_FABRICS = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")
_TRAINERS = ("lightning.pytorch.core.optimizer", "pytorch_lightning.core.optimizer")
_ACTIVATIONS = "torch.distributed.algorithms._checkpoint.checkpoint_wrapper:ActivationWrapper"
_MODULE_WRAPPERS = {
    FSDP1: wrappers.FSDP1,
    DDP: wrappers.PARALLEL,
    "torch.nn.parallel.data_parallel:DataParallel": wrappers.PARALLEL,
    COMPILED: wrappers.COMPILED,
    _ACTIVATIONS: wrappers.CHECKPOINTED,
    **{f"{package}:_FabricModule": wrappers.FABRIC for package in _FABRICS},
}
_OBJECT_WRAPPERS = {
    **{f"{package}:_FabricOptimizer": ("_optimizer", Framework.FABRIC) for package in _FABRICS},
    **{f"{package}:_FabricDataLoader": ("_dataloader", Framework.FABRIC) for package in _FABRICS},
    **{f"{package}:LightningOptimizer": ("_optimizer", Framework.LIGHTNING) for package in _TRAINERS},
    "accelerate.optimizer:AcceleratedOptimizer": ("optimizer", Framework.ACCELERATE),
    "accelerate.scheduler:AcceleratedScheduler": ("scheduler", Framework.ACCELERATE),
}


@versioned
def peel(module: nn.Module) -> tuple[nn.Module, str, str] | None:
    """For a wrapper: the module inside, the attribute that holds it, and the wrapper's prefix for state dict keys."""
    for kind, shell in _MODULE_WRAPPERS.items():
        if is_a(module, kind):
            return getattr(module, shell.attribute), shell.attribute, shell.prefix
    return None


def is_fabric_module(module: object) -> bool:
    return any(is_a(module, f"{package}:_FabricModule") for package in _FABRICS)


@versioned
def unwrap(value: Any) -> tuple[Any, Framework | None]:
    """The optimizer, scheduler or data loader inside a framework's wrapper, and that framework."""
    for kind, (attribute, framework) in _OBJECT_WRAPPERS.items():
        if is_a(value, kind):
            return unwrap(getattr(value, attribute))[0], framework
    return value, None


def ddp_ignored(wrapper: Any) -> set[int]:
    """The ids of the parameters whose gradients DDP does not average."""
    names = wrapper.parameters_to_ignore if is_a(wrapper, DDP) else ()
    return {id(parameter) for name, parameter in wrapper.module.named_parameters() if name in names} if names else set()


def ddp_never_ran(wrapper: Any) -> bool:
    return getattr(wrapper, "_lazy_init_ran", True) is False and not getattr(wrapper, "_use_python_reducer", False)
