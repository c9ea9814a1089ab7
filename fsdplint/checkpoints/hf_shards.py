"""Reads the safetensors files that each rank writes with DCP's `HuggingFaceStorageWriter(save_distributed=True)`.

There is no index. Each file's metadata says at which offsets its pieces lie, but not how large the whole tensors are.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fsdplint.checkpoints.contents import DAMAGED, MISSING, Checkpoint, Entry, Key, Problem, Shape, Slab, container
from fsdplint.checkpoints.entries import Describer, key_of
from fsdplint.checkpoints.floats import FINITE, Tally
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.single import read_member
from fsdplint.checkpoints.tensors import counts, dense

_FILE = re.compile(r"shard-\d+-model-(\d{1,9})-of-(\d{1,9})\.safetensors")


@dataclass
class _Whole:
    dtype: str | None
    shape: Shape  # as far as its pieces reach
    elements: int = 0
    offsets: set[Shape] = field(default_factory=set)
    non_finite: Tally = FINITE
    slabs: list[Slab] = field(default_factory=list)

    def add(self, piece: Entry, offsets: Shape) -> None:
        sizes = piece.shape or ()
        self.non_finite += piece.non_finite
        if offsets not in self.offsets and all(sizes):
            self.offsets.add(offsets)
            self.slabs += [replace(slab, offsets=offsets) for slab in piece.slabs()] if piece.slabs else []
            self.elements += math.prod(sizes)
            self.shape = tuple(max(end, at + n) for end, at, n in zip(self.shape, offsets, sizes, strict=True))

    def entry(self) -> Entry:
        whole = dense("Tensor", self.dtype, self.shape)
        return replace(whole, chunks=len(self.offsets), non_finite=self.non_finite, slabs=self.slabs.copy)


def is_hf_shard(name: str) -> bool:
    return bool(_FILE.fullmatch(name))


def read_hf_shards(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
    checkpoint = Checkpoint("DCP directory of safetensors shards")
    checkpoint.note("These shards record neither whole shapes nor the world size, so the last ranks' may be absent.")
    names = sorted(path.name for path in directory.iterdir() if is_hf_shard(path.name))
    wholes: dict[Key, _Whole] = {}
    for name in names:
        member = read_member(directory / name, limits, Describer(limits))
        try:
            for key, piece, offsets in _pieces(member.root) if member.root else ():
                if key not in wholes:
                    describer.count(1)
                    wholes[key] = _Whole(piece.dtype, (0,) * len(offsets))
                wholes[key].add(piece, offsets)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            member.problems.append(Problem(DAMAGED, "its header does not say where its pieces belong"))
        checkpoint.absorb(member, name)
    checkpoint.problems = checkpoint.problems or list(_gaps(names, wholes))
    checkpoint.root = container("dict", [(key, whole.entry()) for key, whole in wholes.items()])
    return checkpoint


def _pieces(root: Entry) -> Iterator[tuple[Key, Entry, Shape]]:
    if not isinstance(root.source, dict):
        raise TypeError("no metadata")
    places = {key_of(name): place for name, place in json.loads(root.source["DCP_SHARDING_INFO"]).items()}
    for key, piece in root.children:
        if (offsets := counts(places[key]["saved_offsets"])) is None:
            raise ValueError("not offsets")
        yield key, piece, offsets


def _gaps(names: list[str], wholes: dict[Key, _Whole]) -> Iterator[Problem]:
    for key, whole in wholes.items():
        if whole.offsets and whole.elements < (reach := math.prod(whole.shape)):
            text = f"the shards hold only {whole.elements:,} of at least {reach:,} elements: a rank's file is absent"
            yield Problem(MISSING, text, (key,))
    parts = {(int(match[1]), int(match[2])) for match in map(_FILE.fullmatch, names) if match}
    # A mapping of names to files may skip numbers, but the highest one is always in use.
    for count in sorted({count for _, count in parts if (count, count) not in parts}):
        yield Problem(MISSING, "no rank wrote this part", file=f"shard-*-model-{count:05}-of-{count:05}.safetensors")
