"""Cuts a library's conversion of a whole state dict into pieces that can be converted alone, by trials without data."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping

import torch

from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.exporting.plan import Piece, Tensors, renamed


def pieces(stand_ins: Tensors, dtypes: Mapping[str, torch.dtype], convert: Callable[[Tensors], Tensors]) -> list[Piece]:
    """Most tensors are only renamed. The others are collected, in order, until they give what the whole gives."""
    results = convert(stand_ins)
    given, uses = set(map(id, stand_ins.values())), collections.Counter(map(id, results.values()))
    new_names = {id(tensor): name for name, tensor in results.items() if id(tensor) in given and uses[id(tensor)] == 1}
    awaited = {name: tensor.shape for name, tensor in results.items() if id(tensor) not in new_names}
    found, group = [], {}
    for name, tensor in stand_ins.items():
        if id(tensor) in new_names:
            found.append(renamed(name, new_names[id(tensor)], dtypes[name]))
            continue
        group[name] = tensor
        if (shapes := _shapes(convert, group)) and shapes.items() <= awaited.items():
            found.append(Piece({source: dtypes[source] for source in group}, convert))
            group = {}
            for made in shapes:
                del awaited[made]
    if group or awaited:
        names = listing([*group, *awaited])
        raise CheckpointError(f"the model's checkpoint format cannot be written piece by piece, for {names}")
    return found


def _shapes(convert: Callable[[Tensors], Tensors], group: Tensors) -> dict[str, torch.Size]:
    try:
        return {name: tensor.shape for name, tensor in convert(group).items()}
    except Exception:  # a tensor that the conversion needs is still to come
        return {}
