"""What distributed tensors and wrapper subclasses hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime.private.lookup import is_a, versioned

DTENSOR = "torch.distributed.tensor:DTensor"
SHARDED_TENSOR = "torch.distributed._shard.sharded_tensor.api:ShardedTensor"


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


@versioned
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


@versioned
def local_data(tensor: Any) -> list[Tensor]:
    """As `local_chunks`, without working out the offsets."""
    held = [shard.tensor for shard in tensor.local_shards()] if is_a(tensor, SHARDED_TENSOR) else [tensor._local_tensor]
    return [each.detach() for each in held]


def changes_of(tensor: Tensor) -> int:
    """Grows with every change in place, through any view."""
    return 0 if tensor.is_inference() else tensor._version
