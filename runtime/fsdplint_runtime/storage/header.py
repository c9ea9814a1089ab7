"""What both formats keep under the reserved key, and what one rank reads out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.shards import Box, Shard
from fsdplint_runtime.capture.snapshot import CLASH, StateSnapshot
from fsdplint_runtime.errors import CheckpointError, Damaged
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.live.generators import States
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.serialization.notes import Note

VERSION = 2
RESERVED = "__fsdplint__"


@dataclass(frozen=True, eq=False)
class Stored:
    """A saved tensor that has not been read yet."""

    shape: torch.Size
    dtype: torch.dtype
    fill_from_whole: Callable[[Sequence[Shard]], None]
    own: Mapping[Box, Mapping[str, Tensor]] = field(default_factory=dict)  # the leaves of parts that this rank kept

    def fill(self, parts: Sequence[Shard]) -> None:
        self.fill_from_whole(parts)
        for part in parts:
            if (kept := self.own.get(part.box, {}).get("")) is not None:
                part.data.copy_(kept)

    def read(self, like: Sequence[Shard]) -> list[Shard]:
        """New CPU tensors with the saved values of these boxes."""
        parts = [Shard(each.offsets, torch.empty(each.data.shape, dtype=self.dtype, device="cpu")) for each in like]
        self.fill(parts)
        return parts

    def whole(self) -> Tensor:
        data = torch.empty(self.shape, dtype=self.dtype, device="cpu")
        self.fill([Shard(torch.Size([0] * len(self.shape)), data)])
        return data


@dataclass(frozen=True)
class Unreadable:
    """A saved value that is refused, but only if the state asks for it."""

    reason: str


KEPT = object()  # in place of a module's entry that this kind of checkpoint is not meant to have


@dataclass(frozen=True)
class Origin:
    """What is known of a checkpoint that `save` did not write."""

    bare: bool = False  # it holds one module's entries, and nothing around them
    flattened: bool = False  # by DCP, which makes text of keys and leaves out empty dicts
    adapter: Mapping[str, Any] = field(default_factory=dict)  # PEFT's settings


@dataclass(frozen=True)
class Saved:
    """A checkpoint as one rank sees it. Its tensors are `Stored`."""

    values: dict[Any, Any]
    types: Mapping[Keys, Note]
    world_size: int
    per_rank: list[Keys]
    rng: States | None
    has_rng: bool  # on the ranks that saved
    origin: Origin | None = None
    remarks: Sequence[str] = ()


class Reader(Protocol):
    @property
    def identity(self) -> str:
        """Changes when the checkpoint is replaced."""

    @property
    def copy(self) -> object:
        """Equal on the ranks that read the same files."""

    def verify(self, rank: int, world_size: int) -> None:
        """Before any rank reads. The ranks that read one copy share the work, and are numbered among themselves."""

    def read(self, rank: int, world_size: int) -> Saved: ...

    def confirm(self) -> None:
        """The checks that had to wait until this rank has read its tensors."""


def foreign(values: dict[Any, Any], world_size: int, origin: Origin) -> Saved:
    return Saved(values, {}, world_size, [], None, False, origin)


def header(snapshot: StateSnapshot, world_size: int) -> dict[str, Any]:
    described = {"types": snapshot.types, "per_rank": snapshot.per_rank, "clashes": snapshot.clashes}
    return {"version": VERSION, "world_size": world_size, **described}


def record(snapshot: StateSnapshot, rng: States | None) -> dict[str, Any]:
    """This rank's own values. Their tensors are still `LocalShards`."""
    values = {keys: trees.at(snapshot.tree, keys) for keys in snapshot.own}
    types = None if snapshot.types == snapshot.base.types else snapshot.types
    return {"values": values, "parts": snapshot.parts, "types": types, "rng": rng}


def seen_by(
    rank: int, size: int, head: Mapping[str, Any], values: Any, record_of: Callable[[int], Mapping[str, Any]]
) -> Saved:
    """A rank that did not take part in the save gets rank 0's values, but not its generators."""
    took_part = rank < head["world_size"]
    own = record_of(rank if took_part else 0)
    tree = trees.mapped(trees.replaced(values, own["values"]), Tensor, in_memory)
    parts = own.get("parts", {}) if size == head["world_size"] else {}
    tree = trees.replaced(tree, {keys: replace(trees.at(tree, keys), own=boxes) for keys, boxes in parts.items()})
    clashes = {keys: _unmoved(trees.at(tree, keys), size == head["world_size"]) for keys in head.get("clashes", ())}
    tree = trees.replaced(tree, clashes)
    types = head["types"] if own["types"] is None else own["types"]
    return Saved(tree, types, head["world_size"], head["per_rank"], own["rng"] if took_part else None, bool(own["rng"]))


def _unmoved(stored: Stored, same_size: bool) -> Stored:
    """The whole is only the first subgroup's, so the others must each take the very parts that they kept."""

    def fill(parts: Sequence[Shard]) -> None:
        if not same_size or (stored.own and any(part.box not in stored.own for part in parts)):
            raise CheckpointError(f"it loads only into the layout that saved it: {CLASH}")
        stored.fill_from_whole(parts)

    return replace(stored, fill_from_whole=fill)


def require_version(version: object, file: Path) -> None:
    if type(version) is not int or version < 1:
        raise Damaged(f"{file} is damaged: {version!r} is no format version. Nothing was loaded.")
    if version > VERSION:
        raise CheckpointError(
            f"{file} has format version {version}, and this fsdplint reads up to version {VERSION}. "
            "Install a newer fsdplint. Nothing was loaded."
        )


def in_memory(tensor: Tensor) -> Stored | Tensor:
    def fill(parts: Sequence[Shard]) -> None:
        for part in parts:
            part.data.copy_(part.of(tensor.detach()))

    return Stored(tensor.shape, tensor.dtype, fill) if tensor_info.is_dense(tensor) else subclasses.twin(tensor)
