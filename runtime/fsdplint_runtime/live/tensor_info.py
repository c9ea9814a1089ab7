"""Recognises tensors that hold only this rank's part."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

import torch.distributed as dist
from torch import Tensor

from fsdplint_runtime import private


def is_distributed(value: object) -> bool:
    return private.is_a(value, private.tensors.DTENSOR) or private.is_a(value, private.tensors.SHARDED_TENSOR)


def is_partial(tensor: Any) -> bool:
    """Whether a DTensor or a ShardedTensor has elements that this rank lacks."""
    if private.is_a(tensor, private.tensors.DTENSOR):
        sizes = zip(tensor.placements, tensor.device_mesh.shape, strict=True)
        return any(size > 1 and not placement.is_replicate() for placement, size in sizes)
    return private.is_a(tensor, private.tensors.SHARDED_TENSOR) and len(tensor.metadata().shards_metadata) > 1


def is_dense(tensor: Tensor) -> bool:
    """Whether it is an ordinary tensor, whatever its class."""
    dispatches = type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
    if dispatches or is_distributed(tensor):
        return False
    return str(tensor.layout) == "torch.strided" and not (tensor.is_quantized or tensor.is_nested)


def storage_id(tensor: Tensor) -> int:
    """Equal for views of one storage, while it lives. Unlike a data pointer, also for empty and meta tensors."""
    return id(tensor.untyped_storage())


def view_id(tensor: Tensor) -> object:
    """Equal for tensors with the same elements of the same memory."""
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def may_be_flat(tensors: Iterable[Tensor]) -> bool:
    """A cheap test that spares most payloads a search for FSDP1 units."""
    in_use = dist.is_available() and dist.is_initialized() and private.wrappers.FSDP1.partition(":")[0] in sys.modules
    return in_use and dist.get_world_size() > 1 and any(is_dense(t) and t.dim() == 1 for t in tensors)


def is_slice(tensor: Tensor) -> bool:
    return tensor.numel() == 0 or tensor.untyped_storage().nbytes() > tensor.nbytes
