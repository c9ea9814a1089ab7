"""Reads one of the two checkpoints: checks it as `inspect` does, and lists all that it holds."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from pathlib import Path

from fsdplint.checkpoints.contents import Checkpoint, Entry, Keys
from fsdplint.checkpoints.diff.leaves import Flattener, Leaf, Opaque, Value
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import blocks, open_file
from fsdplint.checkpoints.guarded import RESERVED
from fsdplint.checkpoints.huggingface import TRAINER_STATE, WEIGHTS, is_index
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.pickles import Global
from fsdplint.checkpoints.single import read_member
from fsdplint.checkpoints.summary import Summary, summarize
from fsdplint.checkpoints.verdict import read

GUARDS_RNG = "the random states that the guard adds"
_LARGEST_JSON = 2**22  # bytes; a larger one, such as a tokenizer's, is compared as a whole


@dataclass(frozen=True)
class Side:
    name: str  # as the user spelled it
    path: Path
    checkpoint: Checkpoint
    summary: Summary

    @property
    def drops_empty_dicts(self) -> bool:
        """DCP does."""
        root = self.checkpoint.root
        return root is not None and any(entry.chunks is not None for _, entry in root.walk())

    @functools.cached_property
    def files(self) -> set[str]:
        """Those that are not in the tree. An index only says how weights were split."""
        named = {*self.checkpoint.side_files, *self.checkpoint.passed_over} - set(self.folders)
        return {file for file in named if not is_index(Path(file).name)} | set(self.checkpoint.unread)

    @property
    def folders(self) -> list[str]:
        """Other checkpoints inside it, links to them, and whatever else is neither a part of it nor a file."""
        named = [*self.checkpoint.others, *self.checkpoint.passed_over]
        return [name for name in named if not (self.path / name).is_file()]


def read_side(name: str, path: Path, limits: Limits) -> Side:
    checkpoint = read(path, limits)
    if damage := [problem for problem in checkpoint.problems if problem.is_damage and not problem.unfinished]:
        more = f"; `fsdplint inspect` shows {len(damage) - 1:,} more" if len(damage) > 1 else ""
        raise Refusal(f"{damage[0].name}: {damage[0].located}{more}")
    return Side(name, path, checkpoint, summarize(path, checkpoint, limits))


def leaves_of(side: Side, other: Side, limits: Limits) -> list[Leaf]:
    checkpoint, flattener = side.checkpoint, Flattener(limits)
    leaves = list(flattener.of_entry(checkpoint.root)) if checkpoint.root else []
    if checkpoint.root and checkpoint.root.type == "directory":
        asides = {"training_args.bin", *(["sharded"] if _has_consolidated_copy(checkpoint.root) else [])}
        leaves = [replace(leaf, aside=str(leaf.keys[0])) if asides & set(leaf.keys[:1]) else leaf for leaf in leaves]
    if checkpoint.guard:
        leaves = [leaf for leaf in leaves if leaf.keys[:1] != (RESERVED,)]
        leaves += _records(flattener.of_entry(checkpoint.guard, (RESERVED,)))
    for file in checkpoint.other_ranks:
        if root := read_member(side.path / file, limits, Describer(limits), restricted=False).root:
            leaves += Flattener(limits).of_entry(root, tuple(file.split("/")))
    shared = side.files & other.files
    for file in sorted(side.files):
        leaves += _of_file(side, other, file, shared, flattener)
    return leaves


def _has_consolidated_copy(root: Entry) -> bool:
    """DCP's `HuggingFaceStorageWriter` leaves the ranks' shards in a folder, beside the files that it makes of them."""
    names = [str(key) for key, _ in root.children]
    return "sharded" in names and any(map(WEIGHTS.fullmatch, names))


def _records(leaves: Iterator[Leaf]) -> Iterator[Leaf]:
    """Each rank's own state. The rest of the guard's entry only describes the tree."""
    for leaf in leaves:
        match leaf.keys:
            case (_, "ranks", rank, "rng" | "values" | "parts" as field, *below) if below:
                keys: Keys = (RESERVED, "ranks", str(rank), field, *below)
                yield replace(leaf, keys=keys, aside=GUARDS_RNG if field == "rng" else None)


def _of_file(side: Side, other: Side, file: str, shared: Set[str], flattener: Flattener) -> Iterator[Leaf]:
    path, keys = side.path / file, tuple(file.split("/"))
    is_state = path.name == TRAINER_STATE
    if file in side.checkpoint.unread:
        same = file in shared and _digest(path) == _digest(other.path / file)
        yield Leaf(keys, Value(None) if same else Opaque("fsdplint cannot read this file"))
    elif not (file in shared or is_state):
        yield Leaf(keys, Opaque("it was not read"), aside=file)
    elif path.suffix == ".json" and (is_state or _size(side, other, file) <= _LARGEST_JSON):
        yield from _of_json(path, keys, flattener)
    else:
        yield Leaf(keys, _digest(path))


def _size(side: Side, other: Side, file: str) -> int:
    return max((each.path / file).stat().st_size for each in (side, other))


def _of_json(path: Path, keys: Keys, flattener: Flattener) -> Iterator[Leaf]:
    with contextlib.suppress(ValueError, RecursionError):
        document = json.loads(path.read_bytes())
        # The Trainer's log grows with every step, and entry by entry it would bury all else.
        if isinstance(document, dict) and isinstance(log := document.get("log_history"), list):
            digest = hashlib.sha256(json.dumps(log, sort_keys=True).encode()).hexdigest()
            document["log_history"] = Global(f"a log of {len(log):,} with SHA-256 {digest[:16]}")
        return flattener.of_value(document, keys, {})
    return iter([Leaf(keys, _digest(path))])


def _digest(path: Path) -> Value:
    digest = hashlib.sha256()
    with open_file(path) as stream:
        for block in blocks(stream):
            digest.update(block)
    return Value(Global(f"a file with SHA-256 {digest.hexdigest()[:16]}"))
