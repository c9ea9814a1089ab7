"""The strategies of Lightning and Fabric, and Accelerate's prepared objects."""

from __future__ import annotations

from typing import Any

from torch import nn

from fsdplint_runtime.private.lookup import versioned

LOADS_MODULE = "core.saving:_load_from_checkpoint"  # under a Trainer's package
INSTANTIATOR = "_instantiator"  # among a checkpoint's hyperparameters, from Lightning 2.3
CONFIGURES_MODEL = "trainer.call:_call_configure_model"  # under a Trainer's package
PARSES_GPUS = "_parse_gpu_ids"  # in Fabric's `utilities.device_parser`, for the Trainer and `fabric run` too


def saves_directory(strategy: object) -> bool:
    """Whether a Lightning strategy writes sharded checkpoints."""
    sharded = getattr(strategy, "_state_dict_type", None) == "sharded"
    return sharded or bool(getattr(strategy, "_save_distributed_checkpoint", False))


@versioned
def prepared_by(accelerator: Any) -> tuple[list[nn.Module], list[Any]]:
    """The models and the optimizers that Accelerate's `save_state` pairs, in order."""
    return list(accelerator._models), list(accelerator._optimizers)


@versioned
def state_dict_type(strategy: Any) -> str:
    """Whether a Lightning or Fabric strategy that shards saves "full" or "sharded"."""
    if hasattr(strategy, "_save_distributed_checkpoint"):
        return "sharded" if strategy._save_distributed_checkpoint else "full"
    return str(strategy._state_dict_type)
