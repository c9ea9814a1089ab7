"""Makes each launcher start a few ranks on this machine. No command line is parsed."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from fsdplint_rules.rehearsal import Plan
from fsdplint_runtime.rehearsal.patches import Function, around, constant, with_arguments
from fsdplint_runtime.watch.imports import ImportHooks

_FABRICS = ("lightning.fabric", "lightning_fabric")
_TRAINERS = ("lightning.pytorch", "pytorch_lightning")


def install(plan: Plan, hooks: ImportHooks) -> None:
    hooks.when_imported("torch.distributed.launcher.api", functools.partial(_elastic, plan))
    for package in _FABRICS:
        hooks.when_imported(f"{package}.utilities.device_parser", functools.partial(_devices, plan))
        hooks.when_imported(f"{package}.fabric", lambda module: _one_node(module.Fabric))
    for package in _TRAINERS:
        hooks.when_imported(f"{package}.trainer.trainer", lambda module: _one_node(module.Trainer))


def is_launcher() -> bool:
    """Whether this process is one that only starts the ranks, and so is not worth watching."""
    return os.path.basename(sys.argv[0]) in ("torchrun", "accelerate") and "RANK" not in os.environ


def _elastic(plan: Plan, api: ModuleType) -> None:
    """Under torchrun, `accelerate launch`, `fabric run` and any script that calls one of them."""

    @around(api, "launch_agent")
    def _(original: Function, config: Any, /, *args: Any, **kwargs: Any) -> Any:
        config.nproc_per_node = min(config.nproc_per_node * config.max_nodes, plan.ranks)
        config.min_nodes, config.max_nodes, config.max_restarts = 1, 1, 0
        config.rdzv_backend, config.rdzv_endpoint = "static", f"127.0.0.1:{plan.port}"
        config.rdzv_configs, config.local_addr = {"rank": 0, "timeout": 300}, "127.0.0.1"
        if "LT_NUM_NODES" in os.environ:  # from `fabric run`
            os.environ["LT_NUM_NODES"] = "1"
        return original(config, *args, **kwargs)


def _devices(plan: Plan, module: ModuleType) -> None:
    from fsdplint_runtime import private  # it imports torch

    def fewer(devices: Any) -> Any:
        if isinstance(devices, str) and devices not in ("auto", "-1"):
            devices = [part for part in devices.split(",") if part.strip()] if "," in devices else int(devices)
        if isinstance(devices, int | str):
            return min(devices, plan.ranks) if isinstance(devices, int) else devices
        return devices and min(len(devices), plan.ranks)

    with_arguments(module, private.frameworks.PARSES_GPUS, gpus=fewer)


def _one_node(launcher: type) -> None:
    with_arguments(launcher, "__init__", num_nodes=constant(1))
