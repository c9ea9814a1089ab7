"""What an export is to hold. Rank 0 works it out from names and shapes, before any weight is gathered."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Piece:
    """Entries of the state dict that are gathered together, and go into one file."""

    sources: Mapping[str, torch.dtype]  # with the dtype that each is written in
    convert: Callable[[Tensors], Tensors] = dict  # to the names and the layout that the file has


@dataclass(frozen=True)
class Plan:
    pieces: list[Piece]
    adapter: bool = False
    save_configs: Callable[[str], object] = lambda folder: None
    remarks: list[str] = field(default_factory=list)


def renamed(source: str, name: str, dtype: torch.dtype) -> Piece:
    return Piece({source: dtype}, lambda tensors: {name: tensors[source]})


def cast_to(dtype: torch.dtype | None, name: str, held: torch.dtype) -> torch.dtype:
    """Extra state is no weight, and a float8 tensor means nothing without the scale that its module keeps."""
    is_weight = held.is_floating_point and held.itemsize > 1 and name.rpartition(".")[2] != "_extra_state"
    return dtype if dtype and is_weight else held


def packed(pieces: Iterable[Piece], size: Callable[[Piece], int], limit: float) -> list[list[Piece]]:
    """Runs of pieces of at most `limit` bytes. A piece that is larger is a run of its own."""
    runs: list[list[Piece]] = []
    filled = 0
    for piece in pieces:
        if not runs or filled + size(piece) > limit:
            runs.append([])
            filled = 0
        runs[-1].append(piece)
        filled += size(piece)
    return runs
