"""Tensors that keep their data in other tensors, as torchao's quantized ones do. They have no memory of their own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import torch
from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import tensor_info


def unwrapped(tensor: Tensor) -> Tensor:
    """The tensor inside one that only adds behaviour to it, such as a weight that is cast to float8 when gathered."""
    inner = list(private.tensors.inner_tensors(tensor).values())
    wraps = len(inner) == 1 and (inner[0].shape, inner[0].dtype) == (tensor.shape, tensor.dtype)
    return unwrapped(inner[0].detach()) if wraps else tensor


def leaves(tensor: Tensor) -> dict[str, Tensor]:
    """The memory of a tensor, by attribute path. That of an ordinary one is itself, under the empty name."""
    if tensor_info.is_dense(tensor):
        return {"": tensor}
    if not (inner := private.tensors.inner_tensors(tensor)):
        raise CheckpointError(f"a {type(tensor).__name__} does not say which tensors hold its data")
    return {f"{name}.{path}".rstrip("."): leaf for name, held in inner.items() for path, leaf in leaves(held).items()}


def values(tensor: Tensor) -> Tensor:
    """The numbers that it stands for, as an ordinary tensor."""
    if tensor_info.is_dense(tensor):
        return tensor
    # No one way is common to them all.
    ways: list[Callable[[], Tensor]] = [
        lambda: tensor.dequantize(),
        lambda: torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor),
        lambda: tensor.to(torch.float64),
    ]
    for way in ways:
        with contextlib.suppress(Exception):
            if tensor_info.is_dense(plain := way()) and plain.shape == tensor.shape:
                return plain.to(tensor.dtype)
    raise CheckpointError(f"a {type(tensor).__name__} does not give its values as an ordinary tensor")


def twin(tensor: Tensor, device: torch.device | str | None = None) -> Tensor:
    """A copy with memory of its own. Few of these classes implement `clone`, and some dequantize in `to`."""
    if not (inner := private.tensors.inner_tensors(tensor)):
        return tensor.detach().to(device or tensor.device, copy=True)
    return private.tensors.rewrapped(tensor, {name: twin(held, device) for name, held in inner.items()})
