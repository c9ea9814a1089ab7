"""Pipeline stages: ranks that hold different parts of one model at one key.

Each rank's tree gains the other stages' entries, as sharded tensors of which it holds no part. From there on all ranks
have one structure, and the checkpoint is that of the whole model.
"""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from fsdplint_runtime.capture import shards, trees
from fsdplint_runtime.capture.local_state import Capture
from fsdplint_runtime.capture.outline import outline
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.serialization.notes import Note

_NAME_LISTS = ("params", "param_names")


@dataclass
class _Piece:
    """A module or an optimizer, without its tensors' data: one rank's, or that of all stages."""

    entries: dict[Any, Any]
    types: dict[Keys, Note]  # its own note, and those of its entries
    groups: list[dict[str, list[Any]]] | None  # an optimizer's lists of names; None where stages have other settings
    settings: str = ""
    twice: frozenset[str] = frozenset()  # the parameters that several stages have under one name


def fingerprint(names: Iterable[object]) -> int:
    return zlib.crc32(repr(sorted(map(str, names))).encode())


def differing(reports: Sequence[Mapping[Keys, int]]) -> list[Keys]:
    """The paths that all ranks have, with other fingerprints."""
    common = (keys for keys in reports[0] if all(keys in report for report in reports))
    return [keys for keys in common if len({report[keys] for report in reports}) > 1]


def are_stages(parameters: Sequence[Collection[str]]) -> bool:
    """Where one rank has all the names, the others lack some by mistake."""
    return max(map(len, parameters)) < len(set().union(*parameters))


def fingerprints(capture: Capture) -> dict[Keys, int]:
    modules = {keys: _parameters(capture, keys) for keys, note in capture.types.items() if note["kind"] == "module"}
    optimizers = {keys: optimizer.note["shapes"] for keys, optimizer in capture.optimizers.items()}
    return {keys: fingerprint(names) for keys, names in {**modules, **optimizers}.items()}


def join(coordinator: Coordinator, capture: Capture, paths: list[Keys]) -> None:
    if all(keys in capture.optimizers for keys in paths):
        return
    joined = coordinator.meet("joining the stages", lambda: {keys: _piece(capture, keys) for keys in paths}, _joined)

    def complete() -> None:
        for keys, piece in joined.items():
            _complete(capture, keys, piece)

    coordinator.each("joining the stages", complete)


def _parameters(capture: Capture, keys: Keys) -> set[str]:
    return set(trees.at(capture.tree, keys)) - set(capture.types[keys]["buffers"])


def _entries_path(capture: Capture, keys: Keys) -> Keys:
    return (*keys, "state") if keys in capture.optimizers else keys


def _piece(capture: Capture, keys: Keys) -> _Piece:
    path, blanks = _entries_path(capture, keys), dict[LocalShards, LocalShards]()
    entries = trees.at(capture.tree, path)
    if special := next(trees.leaves(entries, Tensor), None):
        where = spell((*path, *special[0]))
        raise CheckpointError(f"{where} is sparse or quantized, and in a pipeline stage only a sharded tensor may be")

    def blank(tensor: LocalShards) -> LocalShards:
        empty = replace(tensor, parts=[]) if tensor.shape.numel() else shards.whole(tensor.copy())
        return blanks.setdefault(tensor, empty)  # ties hold

    types = {at: note for at, note in capture.types.items() if at == keys or at[: len(path)] == path}
    groups = trees.at(capture.tree, keys)["param_groups"] if keys in capture.optimizers else []
    settings = [{key: value for key, value in group.items() if key not in _NAME_LISTS} for group in groups]
    names = [{key: group[key] for key in _NAME_LISTS if key in group} for group in groups]
    return _Piece(trees.mapped(entries, LocalShards, blank), types, names, repr(outline(settings, compare=True)))


def _joined(reports: list[dict[Keys, _Piece]]) -> dict[Keys, _Piece]:
    joined, any_stages = {}, False
    for keys in reports[0]:
        pieces = [report[keys] for report in reports]
        whole = _merged(keys, pieces)
        if whole.types[keys]["kind"] == "module":
            stages = {frozenset(each.entries.keys() - set(each.types[keys]["buffers"])) for each in pieces}
            if not are_stages(list(stages)):
                continue
            any_stages = True
            whole.twice = frozenset(name for name in whole.entries if sum(name in stage for stage in stages) > 1)
        joined[keys] = whole
    return joined if any_stages else {}


def _merged(keys: Keys, pieces: list[_Piece]) -> _Piece:
    whole = _Piece({}, {}, None)
    note: dict[str, Any] = {"stages": True}
    for piece in pieces:
        whole.entries |= {name: entry for name, entry in piece.entries.items() if name not in whole.entries}
        whole.types = piece.types | whole.types
        for key, value in piece.types[keys].items():
            if isinstance(value, list):
                note[key] = _union((note.get(key, []), value))
            else:
                note[key] = value | note.get(key, {}) if isinstance(value, dict) else note.get(key, value)
    whole.types[keys] = note
    if len({piece.settings for piece in pieces}) == 1:
        alike = zip(*(piece.groups or [] for piece in pieces), strict=True)
        whole.groups = [{key: _union(group.get(key, []) for group in each) for key in each[0]} for each in alike]
    return whole


def _union(lists: Iterable[list[Any]]) -> list[Any]:
    return list(dict.fromkeys(item for each in lists for item in each))


def _complete(capture: Capture, keys: Keys, whole: _Piece) -> None:
    entries = trees.at(capture.tree, _entries_path(capture, keys))
    completed = {name: entries.get(name, entry) for name, entry in whole.entries.items()}
    entries.clear()
    entries.update(completed)
    for below, tensor in trees.leaves(entries, LocalShards):
        if tensor.shape.numel():
            tensor.replicated |= not tensor.sharded
            tensor.subgroup |= below[0] in whole.twice
            tensor.sharded = True
    capture.types |= {at: note for at, note in whole.types.items() if at == keys or at not in capture.types}
    if keys in capture.optimizers and whole.groups is not None:
        for group, names in zip(trees.at(capture.tree, keys)["param_groups"], whole.groups, strict=True):
            group.update(names)
