"""The ranks' captures, brought into one: what they share, what each has of its own, and who holds which part."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Any

import torch

from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.plain.notes import Note
from fsdplint_runtime.ranks.failures import named
from fsdplint_runtime.ranks.team import Team
from fsdplint_runtime.taking import trees
from fsdplint_runtime.taking.capture import LIVE_KINDS, Capture
from fsdplint_runtime.taking.moments import Entries
from fsdplint_runtime.taking.outline import differences, digest, outline
from fsdplint_runtime.taking.spread import Spread

Box = tuple[int, torch.Size]  # which sharded tensor, and the offsets in it


@dataclass(frozen=True)
class Base:
    """Rank 0's view."""

    outline: Any
    types: dict[Keys, Note]
    structure: dict[Keys, str]  # what must be the same on all ranks
    sharded: list[Keys]  # the first path of each sharded tensor


@dataclass(frozen=True)
class Snapshot:
    tree: Any
    types: dict[Keys, Note]
    base: Base
    own: list[Keys]  # where this rank differs from rank 0
    per_rank: list[Keys]  # where any rank does; known on rank 0
    sharded: list[Spread]  # in the same order on all ranks; each box is on one rank only

    @property
    def devices(self) -> list[torch.device]:
        """The accelerators that this rank's tensors are on."""
        found = {part.data.device for _, tensor in trees.leaves(self.tree, Spread) for part in tensor.parts}
        return sorted((device for device in found if device.type != "cpu"), key=str)


@dataclass(frozen=True)
class _Claim:
    own: list[Keys]
    boxes: dict[Box, tuple[int, int | None]]  # the number of elements, and a digest where copies may differ


def take(team: Team, survey: Survey) -> Snapshot:
    capture = team.each("taking the state", lambda: Capture(survey))
    offers = team.meet("reading the optimizers", lambda: _offers(capture), _merge)
    mine = team.each("describing the state", lambda: _view(capture, offers, compare=team.size > 1))
    base = team.lead("describing the state", lambda: mine)
    own: list[Keys] = []

    def claim() -> _Claim:
        _require_structure(mine.structure, base.structure)
        own.extend(() if team.leads else differences(mine.outline, base.outline))
        tensors = (trees.at(capture.tree, keys) for keys in base.sharded)
        boxes = {
            (index, part.offsets): (part.data.numel(), digest(part.data, sample=True) if tensor.subgroup else None)
            for index, tensor in enumerate(tensors)
            for part in tensor.parts
        }
        return _Claim(own, boxes)

    spare, per_rank = team.deal("comparing the state", claim, lambda claims: _assign(claims, base))
    sharded = [trees.at(capture.tree, keys) for keys in base.sharded]
    for index, tensor in enumerate(sharded):
        tensor.parts = [part for part in tensor.parts if (index, part.offsets) not in spare]
    return Snapshot(capture.tree, capture.types, base, own, per_rank, sharded)


def _offers(capture: Capture) -> dict[Keys, Entries]:
    return {keys: moments.offer() for keys, moments in capture.optimizers.items()}


def _merge(reports: list[dict[Keys, Entries]]) -> dict[Keys, Entries]:
    merged: dict[Keys, Entries] = collections.defaultdict(dict)
    for report in reversed(reports):
        for keys, entries in report.items():
            merged[keys] |= entries
    return merged


def _view(capture: Capture, offers: dict[Keys, Entries], compare: bool) -> Base:
    for keys, moments in capture.optimizers.items():
        moments.complete(offers[keys])
    structure = {keys: f"a live {note['kind']}" for keys, note in capture.types.items() if note["kind"] in LIVE_KINDS}
    for keys, note in capture.types.items():
        if note["kind"] == "module":
            structure |= {(*keys, name): "an entry" for name in trees.at(capture.tree, keys)}
    first: dict[Spread, Keys] = {}
    tensors = sorted(trees.leaves(capture.tree, Spread), key=lambda leaf: repr(leaf[0]))
    for keys, tensor in tensors:
        if tensor.sharded:
            tie = "" if first.setdefault(tensor, keys) == keys else f" tied to {spell(first[tensor])}"
            structure[keys] = f"a sharded {tensor.dtype} tensor of shape {tuple(tensor.shape)}{tie}"
    return Base(outline(capture.tree, compare), capture.types, structure, list(first.values()))


def _require_structure(own: dict[Keys, str], base: dict[Keys, str]) -> None:
    odd = [keys for keys in {**base, **own} if own.get(keys) != base.get(keys)]
    if odd:
        other = "missing or plain"
        texts = (f"{spell(keys)} is {own.get(keys, other)} here, but {base.get(keys, other)} on rank 0" for keys in odd)
        raise CheckpointError(f"the ranks differ in their keys: {listing(texts, 4)}")


def _assign(claims: list[_Claim], base: Base) -> list[tuple[set[Box], list[Keys]]]:
    """For each rank, the boxes that it leaves to another rank that has them too."""
    holders: dict[Box, list[int]] = collections.defaultdict(list)
    for rank, claim in enumerate(claims):
        for box in claim.boxes:
            holders[box].append(rank)
    spare: list[set[Box]] = [set() for _ in claims]
    load, filled = [0] * len(claims), [0] * len(base.sharded)
    for box, ranks in holders.items():
        if len({claims[rank].boxes[box] for rank in ranks}) > 1:
            where = spell(base.sharded[box[0]])
            raise CheckpointError(f"{where} is sharded over subgroups, and {named(ranks)} differ in one part of it")
        writer = min(ranks, key=load.__getitem__)
        load[writer] += claims[writer].boxes[box][0]
        filled[box[0]] += claims[writer].boxes[box][0]
        for rank in ranks:
            if rank != writer:
                spare[rank].add(box)
    for keys, count in zip(base.sharded, filled, strict=True):
        if count != (size := trees.at(base.outline, keys).shape.numel()):
            raise CheckpointError(f"the ranks hold {count} elements of {spell(keys)}, which has {size}")
    per_rank = list(dict.fromkeys(keys for claim in claims for keys in claim.own))
    return [(boxes, per_rank if rank == 0 else []) for rank, boxes in enumerate(spare)]
