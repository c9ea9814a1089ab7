"""A few numbers from a tensor, by which its values are known again when the tensor itself is gone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.paths import Keys

_LENGTH = 16
_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
_EAGER = ("cpu", "cuda", "xpu", "mps")  # on a lazy device, a read compiles a graph
_DEEPEST, _LONGEST = 7, 8192


@dataclass(frozen=True)
class Sample:
    shape: tuple[int, ...]  # of this rank's part
    values: tuple[float, ...]

    def is_replaced_by(self, other: Sample) -> bool:
        """A cast, a rescaling, or a clamp or mask of a few elements leaves the weights what they were."""
        if self.shape != other.shape or self == other:
            return False
        old, new = (torch.tensor(each.values, dtype=torch.float64, device="cpu") for each in (self, other))
        kept = torch.stack([old.to(dtype).double() == new for dtype in _FLOATS]).any(0)
        scaled = len(old) > 1 and bool(old.any() and new.any()) and _is_multiple(old, new)
        return int(kept.sum()) * 2 < len(old) and not scaled


def sample(tensor: object) -> Sample | None:
    """Neighbouring elements, so that a mapped file is read in one place. None for what cannot safely be read."""
    if not isinstance(tensor, Tensor) or nn.parameter.is_lazy(tensor):
        return None
    if tensor_info.is_distributed(tensor):
        parts = private.tensors.local_chunks(tensor)
        return sample(parts[0][1]) if len(parts) == 1 else None
    if not tensor_info.is_dense(tensor) or tensor.dtype not in _FLOATS or tensor.device.type not in _EAGER:
        return None
    if not tensor.numel() or not tensor.untyped_storage().nbytes():  # FSDP frees the storage of what it has resharded
        return None
    part = tensor.detach() if tensor.dim() else tensor.detach().reshape(1)
    while part.dim() > 1 and part[0].numel() >= _LENGTH:
        part = part[len(part) // 2]
    values = tuple(part[:_LENGTH].flatten()[:_LENGTH].tolist())
    return Sample(tuple(tensor.shape), values) if all(map(math.isfinite, values)) else None


def of_module(module: nn.Module) -> dict[str, Sample]:
    found = ((name, sample(parameter)) for name, parameter in module.named_parameters())
    return {name: each for name, each in found if each}


def tensors_in(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, Tensor]]:
    if isinstance(value, Tensor):
        yield keys, value
    elif isinstance(value, dict | list | tuple) and len(keys) < _DEEPEST and len(value) <= _LONGEST:
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(value, dict) and isinstance(inner, int | float | str):
                return  # a list of data
            yield from tensors_in(inner, (*keys, key))


def _is_multiple(old: Tensor, new: Tensor) -> bool:
    return torch.allclose(old / old.norm(), new / new.norm(), rtol=0, atol=1e-6)
