"""A tree without its tensors' data, small enough to send. Ranks find their own values by comparing outlines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.digests import digest
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.serialization import trials
from fsdplint_runtime.serialization.containers import entries


@dataclass(frozen=True)
class Stub:
    shape: torch.Size
    dtype: torch.dtype
    digest: int | None  # None for a sharded tensor, which is the same tensor on every rank


def outline(tree: Any, compare: bool) -> Any:
    def stub(tensor: LocalShards) -> Stub:
        known = compare and not tensor.sharded
        return Stub(tensor.shape, tensor.dtype, digest(tensor.parts[0].data) if known else None)

    return trees.mapped(tree, LocalShards, stub)


def differences(own: Any, base: Any, keys: Keys = ()) -> Iterator[Keys]:
    """The outermost paths at which two outlines part, going no deeper than a list of plain values."""
    if type(own) is type(base) and trees.is_branch(own) and _same_places(own, base):
        found = [path for key, child in entries(own) for path in differences(child, base[key], (*keys, key))]
        plain_list = not isinstance(own, dict) and not any(map(_has_structure, own))
        yield from [keys] if found and plain_list else found
    elif not _same_leaf(own, base):
        yield keys


def _same_places(own: Any, base: Any) -> bool:
    return own.keys() == base.keys() if isinstance(own, dict) else len(own) == len(base)


def _has_structure(node: object) -> bool:
    return isinstance(node, Stub) or trees.is_branch(node)


def _same_leaf(own: Any, base: Any) -> bool:
    if type(own) is not type(base) or trees.is_branch(own):
        return False
    if isinstance(own, Tensor):
        return trials.serialized(own) == trials.serialized(base)
    return repr(own) == repr(base) if isinstance(own, float | complex) else bool(own == base)
