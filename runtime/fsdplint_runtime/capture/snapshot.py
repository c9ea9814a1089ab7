"""The ranks' captures, brought into one: what they share, what each has of its own, and who holds which part."""

from __future__ import annotations

import collections
import heapq
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime.capture import shards, stages, trees
from fsdplint_runtime.capture.digests import digest
from fsdplint_runtime.capture.local_state import LIVE_KINDS, Capture
from fsdplint_runtime.capture.optimizer_state import Entries
from fsdplint_runtime.capture.outline import Stub, differences, outline
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live import loaders, subclasses, tensor_info
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.serialization.notes import Note

Box = tuple[int, torch.Size]  # which sharded tensor, and the offsets in it

CLASH = (
    "subgroups of the ranks have other values under this name. Pipeline stages make one model only if they keep the "
    "names that their layers have in it."
)


@dataclass(frozen=True)
class Base:
    """Rank 0's view."""

    outline: Any
    types: dict[Keys, Note]
    structure: dict[Keys, str]  # what must be the same on all ranks
    sharded: list[Keys]  # the first path of each sharded tensor


@dataclass(frozen=True)
class StateSnapshot:
    tree: Any
    types: dict[Keys, Note]
    base: Base
    own: list[Keys]  # where this rank differs from rank 0
    per_rank: list[Keys]  # where any rank does
    sharded: list[LocalShards]  # in the same order on all ranks; each box is on one rank only
    parts: dict[Keys, dict[shards.Box, dict[str, Tensor]]]  # this rank's, where the whole would not give them back
    clashes: list[Keys]  # sharded tensors in which subgroups differ, as stages do that number their layers anew

    def require_wholes(self) -> None:
        if self.clashes:
            raise CheckpointError(f"{spell(self.clashes[0])} has no one value: {CLASH}")

    def writers(self, size: int) -> dict[Keys, int]:
        """Whose turn it is to write each unsharded tensor that all ranks have alike. Every rank works out the same."""
        apart, loads, turns = set(self.per_rank), [(0, rank) for rank in range(size)], {}
        stubs = [(keys, stub) for keys, stub in trees.leaves(self.base.outline, Stub) if stub.digest is not None]
        for keys, stub in sorted(stubs, key=lambda leaf: -leaf[1].shape.numel()):
            if not apart or apart.isdisjoint(trees.prefixes(keys)):
                load, turns[keys] = loads[0]
                heapq.heapreplace(loads, (load + stub.shape.numel() * stub.dtype.itemsize, turns[keys]))
        return turns

    def left_to_others(self, rank: int, size: int) -> set[object]:
        """Of the views that all ranks have alike, those that it is another rank's turn to look at."""
        turns: dict[bool, set[object]] = {True: set(), False: set()}
        for keys, writer in self.writers(size).items():
            turns[writer == rank].add(tensor_info.view_id(trees.at(self.tree, keys).parts[0].data))
        return turns[False] - turns[True]

    @property
    def devices(self) -> list[torch.device]:
        """The accelerators that this rank's tensors are on."""
        found = {part.data.device for _, tensor in trees.leaves(self.tree, LocalShards) for part in tensor.parts}
        return sorted((device for device in found if device.type != "cpu"), key=str)


@dataclass(frozen=True)
class _Claim:
    own: list[Keys]
    subgroups: set[int]  # the tensors that only some ranks share
    boxes: dict[Box, tuple[int, int | None]]  # the number of elements, and a digest where copies may differ


@dataclass
class _Share:
    spare: set[Box]  # left to another rank that has them too
    apart: set[Box]  # those of them that differ from that rank's
    per_rank: list[Keys]
    clashes: list[Keys]


def take(coordinator: Coordinator, survey: Survey) -> StateSnapshot:
    capture = coordinator.each("taking the state", lambda: _capture(survey))
    offers = coordinator.meet("reading the optimizers", lambda: _offers(capture), _merge)

    def complete() -> dict[Keys, int]:
        for keys, optimizer in capture.optimizers.items():
            optimizer.complete(offers[keys])
        return stages.fingerprints(capture)

    stages.join(coordinator, capture, coordinator.meet("comparing the modules", complete, stages.differing))
    mine, base = coordinator.compare("describing the state", lambda: _view(capture, compare=coordinator.size > 1))
    own: list[Keys] = []

    def claim() -> _Claim:
        _require_structure(mine.structure, base.structure)
        own.extend(() if coordinator.leads else differences(mine.outline, base.outline))
        tensors = [trees.at(capture.tree, keys) for keys in base.sharded]
        boxes = {
            (index, part.offsets): (part.data.numel(), digest(part.data) if tensor.replicated else None)
            for index, tensor in enumerate(tensors)
            for part in tensor.parts
        }
        return _Claim(own, {index for index, tensor in enumerate(tensors) if tensor.subgroup}, boxes)

    share = coordinator.deal("comparing the state", claim, lambda claims: _assign(claims, base))
    sharded = [trees.at(capture.tree, keys) for keys in base.sharded]
    parts = coordinator.each("copying its own parts", lambda: _own_parts(capture.tree, sharded, share.apart))
    for index, tensor in enumerate(sharded):
        tensor.parts = [part for part in tensor.parts if (index, part.offsets) not in share.spare]
    return StateSnapshot(capture.tree, capture.types, base, own, share.per_rank, sharded, parts, share.clashes)


def _capture(survey: Survey) -> Capture:
    with loaders.left_idle(survey.loaders):
        return Capture(survey)


def _own_parts(tree: Any, sharded: list[LocalShards], apart: set[Box]) -> dict[Keys, Any]:
    """Those in which a replica has gone its own way, and quantized ones, of which the whole has only the values."""
    found: dict[LocalShards, dict[shards.Box, dict[str, Tensor]]] = collections.defaultdict(dict)
    for index, tensor in enumerate(sharded):
        for part in tensor.parts:
            if (index, part.offsets) in apart or not tensor_info.is_dense(part.data):
                held = subclasses.leaves(part.data).items()
                found[tensor][part.box] = {name: shards.whole(leaf).copy() for name, leaf in held}
    return {keys: found[tensor] for keys, tensor in trees.leaves(tree, LocalShards) if tensor in found}


def _offers(capture: Capture) -> dict[Keys, Entries]:
    return {keys: optimizer.offer() for keys, optimizer in capture.optimizers.items()}


def _merge(reports: list[dict[Keys, Entries]]) -> dict[Keys, Entries]:
    merged: dict[Keys, Entries] = collections.defaultdict(dict)
    for report in reversed(reports):
        for keys, entries in report.items():
            merged[keys] |= entries
    return merged


def _view(capture: Capture, compare: bool) -> Base:
    structure = {keys: f"a live {note['kind']}" for keys, note in capture.types.items() if note["kind"] in LIVE_KINDS}
    for keys, note in capture.types.items():
        if note["kind"] == "module":
            structure |= {(*keys, name): "an entry" for name in trees.at(capture.tree, keys)}
    first: dict[LocalShards, Keys] = {}
    tensors = sorted(trees.leaves(capture.tree, LocalShards), key=lambda leaf: repr(leaf[0]))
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
        raise CheckpointError(
            f"the ranks differ in their keys: {listing(texts, 4)}. If these are pipeline stages, put the modules "
            "themselves under one key, with the names that their layers have in the whole model."
        )


def _assign(claims: list[_Claim], base: Base) -> list[_Share]:
    """Where replicas differ, the whole tensor is the first one's, and never a mixture."""
    holders: dict[Box, list[int]] = collections.defaultdict(list)
    for rank, claim in enumerate(claims):
        for box in claim.boxes:
            holders[box].append(rank)
    shares = [_Share(set(), set(), [], []) for _ in claims]
    per_rank = [keys for claim in claims for keys in claim.own]
    clashes: dict[Keys, None] = {}
    load, filled = [0] * len(claims), [0] * len(base.sharded)
    for box, ranks in holders.items():
        apart = {rank for rank in ranks if claims[rank].boxes[box] != claims[ranks[0]].boxes[box]}
        if apart and box[0] in claims[ranks[0]].subgroups:
            clashes[base.sharded[box[0]]] = None
        if apart:
            per_rank.append(base.sharded[box[0]])
        writer = min((rank for rank in ranks if rank not in apart), key=load.__getitem__)
        load[writer] += claims[writer].boxes[box][0]
        filled[box[0]] += claims[writer].boxes[box][0]
        for rank in ranks:
            if rank != writer:
                shares[rank].spare.add(box)
            if rank in apart:
                shares[rank].apart.add(box)
    for keys, count in zip(base.sharded, filled, strict=True):
        if count != (size := trees.at(base.outline, keys).shape.numel()):
            raise CheckpointError(f"the ranks hold {count} elements of {spell(keys)}, which has {size}")
    per_rank, clashing = list(dict.fromkeys(per_rank)), list(clashes)
    for share in shares:
        share.per_rank, share.clashes = per_rank, clashing
    return shares
