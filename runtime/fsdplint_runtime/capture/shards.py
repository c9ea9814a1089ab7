"""A tensor as the boxes of it that this rank holds. Every kind of sharding comes down to that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from fsdplint_rules.facts import Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.live.layout import Weight

Box = tuple[torch.Size, torch.Size]  # offsets and sizes


@dataclass(frozen=True)
class Shard:
    offsets: torch.Size
    data: Tensor  # a view of live memory; that of a DTensor may be quantized

    @property
    def box(self) -> Box:
        return self.offsets, self.data.shape

    def of(self, whole: Tensor) -> Tensor:
        return whole[tuple(slice(at, at + size) for at, size in zip(self.offsets, self.data.shape, strict=True))]


@dataclass(eq=False)
class LocalShards:
    shape: torch.Size
    dtype: torch.dtype
    parts: list[Shard]
    sharded: bool = False  # the ranks' parts make one tensor; otherwise each rank has a whole one, maybe its own
    replicated: bool = False  # another rank may hold the same part
    subgroup: bool = False  # only some ranks share it, and nothing says that the others have the same

    @property
    def memory(self) -> tuple[object, ...]:
        """Equal for two names of one tensor."""
        views = (leaf for part in self.parts for leaf in subclasses.leaves(part.data).values())
        return self.shape, self.dtype, *map(tensor_info.view_id, views)

    def copy(self) -> Tensor:
        """A whole tensor on the CPU, with a storage of its own."""
        data = self.parts[0].data
        return torch.empty(self.shape, dtype=self.dtype, device="cpu").copy_(data)


def whole(tensor: Tensor) -> LocalShards:
    _require_data(tensor)
    data = tensor.detach().as_subclass(Tensor)
    return LocalShards(data.shape, data.dtype, [Shard(torch.Size([0] * data.dim()), data)])


def distributed(tensor: Any) -> LocalShards:
    """For a DTensor or a ShardedTensor."""
    chunks = private.tensors.local_chunks(tensor)
    if private.is_a(tensor, private.tensors.DTENSOR):
        if any(placement.is_partial() for placement in tensor.placements):
            raise CheckpointError("it is a DTensor that still awaits a reduction; call `full_tensor()` on all ranks")
        subgroup = tensor.device_mesh.size() < dist.get_world_size()
        replicated = subgroup or any(placement.is_replicate() for placement in tensor.placements)
    else:
        subgroup, replicated = False, len(tensor.metadata().shards_metadata) < dist.get_world_size()
    parts = [Shard(offsets, subclasses.unwrapped(data)) for offsets, data in chunks if data.numel()]
    return _sharded(torch.Size(tensor.size()), tensor.dtype, parts, replicated, subgroup)


def flat(weight: Weight, run: Tensor) -> LocalShards:
    """For the elements `run` of an FSDP1 parameter, or of optimizer state that is laid out like it."""
    assert weight.flat is not None
    if weight.nested:
        raise CheckpointError("FSDP1 around tensor parallelism is not supported; FSDP2 is")
    dims = range(len(weight.shape))
    strides = weight.flat.strides
    order = sorted(dims, key=lambda dim: -strides[dim]) if strides else list(dims)
    back = [order.index(dim) for dim in dims]
    parts, used = [], 0
    for offsets, sizes in boxes([weight.shape[dim] for dim in order], weight.flat.start, weight.flat.count):
        data = run[used : used + math.prod(sizes)].view(sizes).permute(back)
        parts.append(Shard(torch.Size(offsets[dim] for dim in back), data))
        used += data.numel()
    unit: Any = weight.unit
    replicated = weight.wrapper is Wrapper.DDP or unit.world_size < dist.get_world_size()
    return _sharded(weight.shape, run.dtype, parts, replicated, private.fsdp.spans_subgroup(unit))


def boxes(shape: Sequence[int], start: int, count: int) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The offsets and sizes of the boxes that a run of elements fills: part of a row, whole rows, part of a row."""
    row = math.prod(shape[1:])
    while count:
        index, inside = divmod(start, row)
        if inside == 0 and count >= row:
            taken = count - count % row
            yield (index, *(0 for _ in shape[1:])), (taken // row, *shape[1:])
        else:
            taken = min(count, row - inside)
            for offsets, sizes in boxes(shape[1:], inside, taken):
                yield (index, *offsets), (1, *sizes)
        start, count = start + taken, count - taken


def _sharded(
    shape: torch.Size, dtype: torch.dtype, parts: list[Shard], replicated: bool, subgroup: bool
) -> LocalShards:
    if shape.numel() == 0:
        return whole(torch.empty(shape, dtype=dtype, device="cpu"))
    for part in parts:
        for leaf in subclasses.leaves(part.data).values():
            _require_data(leaf)
    return LocalShards(shape, dtype, parts, sharded=True, replicated=replicated, subgroup=subgroup)


def _require_data(tensor: Tensor) -> None:
    if tensor.is_meta:
        raise CheckpointError("it is on the meta device and has no data; call `to_empty` on its module first")
    if tensor.numel() and tensor.untyped_storage().nbytes() == 0:
        raise CheckpointError("its storage was freed, as FSDP does with tensors kept from `summon_full_params`")
