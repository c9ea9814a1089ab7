"""Finds weights and moments that are NaN or infinite. It reads this rank's part only, and does not communicate."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_rules.facts import At, NonFinite
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import Inspection
from fsdplint_runtime.live.layout import ModuleLayout, Weight
from fsdplint_runtime.live.paths import attributes, subscript
from fsdplint_runtime.live.payload import Found, Role

# A plain state dict does not say which entries are parameters, and a mask may be named `bias`.
_WEIGHT_KEY = re.compile(r"(.*\.)?(weight|bias)")

Candidate = tuple[str, Tensor, bool]  # a path, a tensor, and whether infinity is a fault there as NaN is


def non_finite(
    found: Iterable[Found], inspection: Inspection, at: At | None = None, elsewhere: Container[object] = ()
) -> list[NonFinite]:
    """The first bad tensor of each module, optimizer or state dict. Another rank checks the views `elsewhere`."""
    found = list(found)
    # A scheduler holds its optimizer, but does not save it.
    schedulers = tuple(f"{each.place.path}." for each in found if each.role is Role.SCHEDULER)
    seen: set[int] = set()
    events = []
    for each in found:
        if id(each.value) not in seen and not each.place.path.startswith(schedulers):
            seen.add(id(each.value))
            if bad := _first_bad(_candidates(each, inspection), elsewhere):
                events.append(NonFinite(at or At(), *bad))
    return events


def is_packed(weight: Weight) -> bool:
    return any(private.quantized.is_packed(*slot) for slot in weight.slots)


def _candidates(found: Found, inspection: Inspection) -> Iterator[Candidate]:
    path, value = found.place.path, found.value
    if found.role is Role.MODULE:
        yield from _weights(path, inspection.layout(value))
    elif found.role is Role.OPTIMIZER:
        optimizer = private.wrappers.unwrap(value)[0]
        held = (parameter for group in optimizer.param_groups for parameter in group["params"])
        yield from _moments(path, {index: optimizer.state.get(parameter) for index, parameter in enumerate(held)})
    elif found.role is Role.OPTIMIZER_STATE:
        yield from _moments(path, value["state"])
    elif found.role is Role.TENSORS and not found.place.objects:
        if isinstance(value, nn.Parameter):
            yield path, value, value.requires_grad
        elif isinstance(value, Tensor) and found.place.keys and _WEIGHT_KEY.fullmatch(str(found.place.keys[-1])):
            yield path, value, False
        elif not isinstance(value, Tensor):
            yield from _entries(path, value if isinstance(value, Mapping) else dict(enumerate(value)))


def _weights(path: str, layout: ModuleLayout) -> Iterator[Candidate]:
    for weight in layout.weights:
        if not is_packed(weight):
            data = weight.flat.data if weight.flat else weight.held
            yield path + attributes(weight.names[0]), data, weight.held.requires_grad


def _moments(path: str, state: Mapping[Any, Any]) -> Iterator[Candidate]:
    for name, entry in state.items():
        for key, value in entry.items() if isinstance(entry, Mapping) else ():
            if isinstance(value, Tensor) and len(value.size()):  # a scalar is a count or a best value
                yield f"{path}{subscript('state')}{subscript(name)}{subscript(key)}", value, True


def _entries(path: str, tensors: Mapping[Any, Any]) -> Iterator[Candidate]:
    for key, value in tensors.items():
        if isinstance(value, nn.Parameter):
            yield path + subscript(key), value, value.requires_grad
        elif isinstance(value, Tensor) and _WEIGHT_KEY.fullmatch(str(key)) and f"{key}.absmax" not in tensors:
            yield path + subscript(key), value, False


def _first_bad(candidates: Iterable[Candidate], elsewhere: Container[object]) -> tuple[str, bool] | None:
    """A sum is one quick pass, and is not finite if any term is not. The device is waited for once."""
    pieces = [(path, data, strict) for path, tensor, strict in candidates for data in _floats(tensor)]
    pieces = [piece for piece in pieces if tensor_info.view_id(piece[1]) not in elsewhere]
    sums = [_wide(data).sum() for _, data, _ in pieces]
    by_device: dict[torch.device, list[Tensor]] = {}
    for total in sums:
        by_device.setdefault(total.device, []).append(total)
    if all(torch.stack(totals).isfinite().all() for totals in by_device.values()):
        return None
    for (path, data, strict), total in zip(pieces, sums, strict=True):
        if not total.isfinite():
            nan = bool(_wide(data).isnan().any())
            if nan or (strict and _wide(data).isinf().any()):
                return path, nan
    return None


def _wide(data: Tensor) -> Tensor:
    """Torch has no arithmetic on float8."""
    return data.to(torch.bfloat16) if data.dtype.itemsize == 1 else data


def _floats(tensor: Tensor) -> Iterator[Tensor]:
    if nn.parameter.is_lazy(tensor):
        return
    if tensor_info.is_distributed(tensor):
        for chunk in private.tensors.local_data(tensor):
            yield from _floats(chunk)
    elif not tensor_info.is_dense(tensor):
        for inner in private.tensors.inner_tensors(tensor).values():
            yield from _floats(inner)
    elif _has_numbers(tensor):
        yield tensor.detach().as_subclass(Tensor)


def _has_numbers(tensor: Tensor) -> bool:
    numeric = tensor.is_complex() or (tensor.is_floating_point() and "float4" not in str(tensor.dtype))
    return numeric and not tensor.is_meta and tensor.numel() > 0 and tensor.untyped_storage().nbytes() > 0
