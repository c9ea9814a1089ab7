"""Tensors that keep their data in other tensors, as torchao's quantized ones do. They have no memory of their own."""

from __future__ import annotations

import torch
from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import shards


def unwrapped(tensor: Tensor) -> Tensor:
    """The tensor inside one that only adds behaviour to it, such as a weight that is cast to float8 when gathered."""
    inner = list(private.inner_tensors(tensor).values())
    wraps = len(inner) == 1 and (inner[0].shape, inner[0].dtype) == (tensor.shape, tensor.dtype)
    return unwrapped(inner[0].detach()) if wraps else tensor


def leaves(tensor: Tensor) -> dict[str, Tensor]:
    """The memory of a tensor, by attribute path. That of an ordinary one is itself, under the empty name."""
    if shards.is_dense(tensor):
        return {"": tensor}
    if not (inner := private.inner_tensors(tensor)):
        raise CheckpointError(f"a {type(tensor).__name__} does not say which tensors hold its data")
    return {f"{name}.{path}".rstrip("."): leaf for name, held in inner.items() for path, leaf in leaves(held).items()}


def values(tensor: Tensor) -> Tensor:
    """The numbers that it stands for, as an ordinary tensor."""
    if shards.is_dense(tensor):
        return tensor
    try:
        plain = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        plain.copy_(tensor)
    except Exception:
        plain = tensor.dequantize()
    return plain.to(tensor.dtype)


def twin(tensor: Tensor) -> Tensor:
    """A copy with memory of its own. Few of these classes implement `clone`."""
    if shards.is_dense(tensor):
        return tensor.detach().clone()
    return private.rewrapped(tensor, {name: twin(held) for name, held in private.inner_tensors(tensor).items()})
