"""`describe`: what is really sharded, by which unit, and how much of it this rank holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import torch.distributed as dist
from torch import nn

from fsdplint_rules.facts import Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.layout import ModuleLayout, Weight
from fsdplint_runtime.live.wraps import split_ties

_TITLES = ("parameter", "unit", "shape", "held here", "part", "notes")


@dataclass(frozen=True)
class ParameterRow:
    name: str
    unit: str | None  # "(root)" for the root unit; None when no unit manages it
    shape: tuple[int, ...]
    elements: int
    held: int  # elements on this rank
    bytes_held: int
    part: str
    ties: tuple[str, ...]  # its other names
    notes: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Description:
    rows: tuple[ParameterRow, ...]  # one per parameter
    wrapper: str
    rank: int
    world_size: int

    def __repr__(self) -> str:
        cells = [_TITLES, *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        held, total = sum(row.held for row in self.rows), sum(row.elements for row in self.rows)
        size = sum(row.bytes_held for row in self.rows)
        units = len({row.unit for row in self.rows} - {None})
        summary = (
            f"{self.wrapper}, {units} {'unit' if units == 1 else 'units'}. Rank {self.rank} of {self.world_size} holds "
            f"{held:,} of {total:,} elements ({held / (total or 1):.0%}), {size:,} bytes."
        )
        return "\n".join((*lines, summary))


def describe(model: nn.Module) -> Description:
    """A printable table of a model's parameters. It does not communicate, so any rank may call it alone."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"describe takes a module, not a {type(model).__name__}")
    private.require_torch()
    layout = ModuleLayout(model)
    if layout.lost_unit:
        raise ValueError("this module holds FSDP1's flat parameters, and their wrapper is gone; pass the wrapper")
    split = {one: other for pair in split_ties(layout) for one, other in (pair, pair[::-1])}
    rows = tuple(_row(layout, weight, split.get(weight)) for weight in layout.weights)
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)
    return Description(rows, layout.wrapper.value, rank, size)


def _row(layout: ModuleLayout, weight: Weight, split_from: Weight | None) -> ParameterRow:
    held, part = _share(weight)
    unit = None
    if weight.unit is not None:
        name = layout.unit_name(weight.unit)
        unit = "(above)" if name is None else name or "(root)"
    size = (weight.flat.data if weight.flat else weight.held).dtype.itemsize
    notes, ties = tuple(_notes(weight, split_from)), tuple(weight.names[1:])
    return ParameterRow(
        weight.names[0], unit, tuple(weight.shape), weight.shape.numel(), held, held * size, part, ties, notes
    )


def _share(weight: Weight) -> tuple[int, str]:
    total = weight.shape.numel()
    if weight.flat:
        held, part = weight.flat.count, f"flat[{weight.flat.start}:{weight.flat.start + weight.flat.count}]"
    elif tensor_info.is_distributed(weight.held):
        chunks = private.tensors.local_chunks(weight.held)
        held = sum(data.numel() for _, data in chunks)
        bounds = (
            (f"{at}:{at + size}" for at, size in zip(offsets, data.shape, strict=True)) for offsets, data in chunks
        )
        part = " ".join(f"[{', '.join(box)}]" for box in bounds)
    else:
        held, part = total, ""
    return held, "whole" if held == total else part if held else "nothing"


def _notes(weight: Weight, split_from: Weight | None) -> Iterator[str]:
    if len(weight.names) > 1:
        yield f"tied to {', '.join(weight.names[1:])}"
    if split_from:
        yield f"was tied to {split_from.names[0]}, in another unit"
    if weight.ignored:
        yield "ignored by FSDP"
    if weight.wrapper is Wrapper.ZERO3:
        yield "partitioned by DeepSpeed, sizes unknown"
    if not weight.held.requires_grad:
        yield "frozen"


def _cells(row: ParameterRow) -> tuple[str, ...]:
    held = f"{row.held:,} of {row.elements:,}"
    return row.name, row.unit or "-", str(row.shape), held, row.part, "; ".join(row.notes)
