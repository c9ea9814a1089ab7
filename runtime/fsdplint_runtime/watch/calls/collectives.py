"""Calls that every rank of a group must make."""

from __future__ import annotations

import inspect
import sys
from typing import Any

import torch.distributed as dist
from torch import nn

from fsdplint_runtime import private
from fsdplint_runtime.watch import c10d
from fsdplint_runtime.watch.probes import FIRST_STEPS, Call, Steps, probe
from fsdplint_runtime.watch.session import Session

FSDP = "torch.distributed.fsdp:FullyShardedDataParallel"
GETTERS = "torch.distributed.checkpoint.state_dict"
FABRICS = ("lightning.fabric", "lightning_fabric")
TRAINERS = ("lightning.pytorch", "pytorch_lightning")
_FIRST_BARRIERS = 8


@probe(*c10d.targets("start"))
def group_starts(session: Session, call: Call) -> Steps:
    yield
    session.join()


@probe("torch.distributed:destroy_process_group")
def group_ends(session: Session, call: Call) -> Steps:
    if call.argument(0, "group") in (None, dist.group.WORLD):
        session.end()
    yield


# Later barriers and gathers are left to the thread that looks for stalls.
@probe(*c10d.targets("barrier"), calls=_FIRST_BARRIERS, meets="barrier")
def barrier(session: Session, call: Call) -> Steps:
    name = call.name.rpartition(".")[2]
    given = dict(zip(inspect.signature(getattr(dist, name)).parameters, call.args, strict=False)) | call.kwargs
    if given.get("async_op") or given.get("timeout") is not None:
        # It must not wait here, or no longer than the job allows, and it may pair with a barrier that does.
        session.stop_attending("barrier")
        return
    group = c10d.COLLECTIVES[name].args["group"]
    with session.meeting(call, "barrier", call.argument(group.position, group.keywords[0])):
        yield


@probe(
    *(f"{package}:Fabric.all_gather" for package in FABRICS),
    *(f"{package}:LightningModule.all_gather" for package in TRAINERS),
    "accelerate.accelerator:Accelerator.gather",
    "accelerate.accelerator:Accelerator.gather_for_metrics",
    calls=FIRST_STEPS,
    meets="gather",
)
def framework_gather(session: Session, call: Call) -> Steps:
    with session.meeting(call, "gather", call.argument(2, "group") if "all_gather" in call.name else None):
        yield


@probe("torch.distributed.tensor:DTensor.full_tensor", calls=FIRST_STEPS, meets="full_tensor")
def full_tensor(session: Session, call: Call) -> Steps:
    with session.meeting_of(call, "full_tensor", _gatherers(call.receiver) if call.direct else ()):
        yield


@probe(f"{FSDP}.clip_grad_norm_", calls=FIRST_STEPS, meets="clip")
def sharded_clip(session: Session, call: Call) -> Steps:
    with session.meeting_of(call, "clip", _fsdp1_ranks(call.receiver)):
        yield


@probe(f"{FSDP}.state_dict", meets="state_dict")
def fsdp1_state_dict(session: Session, call: Call) -> Steps:
    with session.meeting_of(call, "state_dict", _fsdp1_ranks(call.receiver)):
        yield


@probe(f"{FSDP}.load_state_dict", meets="load_state_dict")
def fsdp1_load_state_dict(session: Session, call: Call) -> Steps:
    kind = call.receiver.get_state_dict_type(call.receiver).state_dict_type
    with session.meeting_of(call, "load_state_dict", _fsdp1_ranks(call.receiver) if "FULL" in kind.name else ()):
        yield


@probe(f"{FSDP}.optim_state_dict", f"{FSDP}.full_optim_state_dict", meets="optim_state_dict")
def fsdp1_optimizer_state(session: Session, call: Call) -> Steps:
    with session.meeting_of(call, "optim_state_dict", _fsdp1_ranks(call.argument(0, "model"))):
        yield


# Some trainers summon at every step, to generate.
@probe(f"{FSDP}.summon_full_params", calls=FIRST_STEPS, meets="summon")
def summon(session: Session, call: Call) -> Steps:
    module = call.argument(0, "module")
    with session.meeting_of(
        call, "summon", _fsdp1_ranks(module) if private.is_a(module, private.wrappers.FSDP1) else ()
    ):
        yield


@probe(*(f"{GETTERS}:get_{what}" for what in ("model_state_dict", "optimizer_state_dict", "state_dict")), meets="full")
def fsdp2_gather(session: Session, call: Call) -> Steps:
    ranks: list[int] = []
    if getattr(call.argument(None, "options"), "full_state_dict", False):
        spread = (p for p in call.argument(0, "model").parameters() if private.is_a(p, private.tensors.DTENSOR))
        ranks = next(filter(None, map(_gatherers, spread)), [])
    with session.meeting_of(call, "full", ranks):
        yield


@probe(
    *(f"{package}:Fabric.save" for package in FABRICS),
    *(f"{package}:Trainer.save_checkpoint" for package in TRAINERS),
    "deepspeed.runtime.engine:DeepSpeedEngine.save_checkpoint",
    meets="save",
)
def framework_save(session: Session, call: Call) -> Steps:
    with session.meeting_of(call, "save", _framework_ranks(call.receiver)):
        yield


@probe(*(f"{package}.callbacks:ModelCheckpoint.check_monitor_top_k" for package in TRAINERS), meets="monitor")
def monitored_save(session: Session, call: Call) -> Steps:
    """A rank that lacks the metric skips the save that the others start."""
    has_metric = call.argument(2, "current") is not None
    with session.meeting_of(call, "monitor", _framework_ranks(call.argument(1, "trainer")) if has_metric else ()):
        yield


def _framework_ranks(saver: Any) -> range:
    """A single-device Trainer or Fabric may run inside one rank of a larger job."""
    size = dist.get_world_size() if dist.is_initialized() else 1
    return range(size if getattr(saver, "world_size", size) == size else 0)


def _fsdp1_ranks(module: nn.Module) -> list[int]:
    """The ranks that the first sharding unit of a module gathers from."""
    fsdp = sys.modules["torch.distributed.fsdp"]
    for unit in module.modules():
        if private.is_a(unit, private.wrappers.FSDP1) and unit.sharding_strategy is not fsdp.ShardingStrategy.NO_SHARD:
            gathers = next(unit.parameters(), None) is not None and not private.fsdp.is_summoned(unit)
            return dist.get_process_group_ranks(unit.process_group) if gathers else []  # type: ignore[arg-type]
    return []


def _gatherers(tensor: Any) -> list[int]:
    """The ranks that hold the other parts of a DTensor, along the last dimension of its mesh that splits it."""
    mesh = tensor.device_mesh
    split = [index for index, placement in enumerate(tensor.placements) if not placement.is_replicate()]
    if not split or mesh.get_coordinate() is None:
        return []
    return dist.get_process_group_ranks(mesh.get_group(split[-1]))
