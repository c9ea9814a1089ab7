"""Process groups on gloo, and meshes, DDP and FSDP on the CPU."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from fsdplint_rules.rehearsal import Started
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.gpu.devices import is_misled, on_cpu, type_on_cpu
from fsdplint_runtime.rehearsal.patches import Function, around, constant, with_arguments
from fsdplint_runtime.watch.imports import ImportHooks

_dropped = constant(None)


def install(hooks: ImportHooks) -> None:
    c10d, mesh = dist.distributed_c10d, dist.device_mesh
    # A timeout that suits GPUs could end while the driver holds a rank.
    options = {"device_id": _dropped, "pg_options": _dropped, "timeout": _dropped}
    with_arguments(c10d, "init_process_group", dist, mesh, **options)
    with_arguments(c10d, "new_group", dist, mesh, backend=_gloo, **options)
    with_arguments(c10d, "barrier", dist, device_ids=_dropped)
    for name in ("broadcast_object_list", "recv_object_list", "send_object_list"):
        with_arguments(c10d, name, dist, device=_dropped)
    around(dist, "is_nccl_available")(lambda original: is_misled() or original())
    with_arguments(mesh, "init_device_mesh", dist, device_type=_mesh_type)
    with_arguments(mesh.DeviceMesh, "__init__", device_type=_mesh_type)
    with_arguments(torch.nn.parallel.DistributedDataParallel, "__init__", device_ids=_dropped, output_device=_dropped)
    private.rehearsing.run_sync_batch_norm_on_cpu()
    hooks.when_imported("torch.distributed.fsdp", _fsdp)

    @around(c10d, "init_process_group", dist, mesh)
    def _(original: Function, backend: Any = None, *args: Any, **kwargs: Any) -> None:
        original(_gloo(backend) or "gloo", *args, **kwargs)
        channel.tell(Started(*channel.position()))


def _gloo(backend: object) -> object:
    return backend if backend in (None, "fake") else "gloo"


def _mesh_type(device_type: str) -> str:
    on_cpu(device_type)
    return str(type_on_cpu(device_type))


def _fsdp(fsdp: ModuleType) -> None:
    with_arguments(fsdp.FullyShardedDataParallel, "__init__", device_id=on_cpu)
    private.rehearsing.run_fsdp_on_cpu(lambda: on_cpu("cuda"))
