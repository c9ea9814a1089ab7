"""The job's store, and the counters of its process groups."""

from __future__ import annotations

import contextlib
from typing import Any

import torch.distributed as dist

from fsdplint_runtime.private.lookup import versioned


@versioned
def default_store() -> Any:
    return dist.distributed_c10d._get_default_store()


@versioned
def collectives_issued() -> int:
    """How many collectives this rank has started on the default group; 0 if its backend does not count."""
    with contextlib.suppress(RuntimeError):
        return _sequence_number(dist.distributed_c10d._get_default_group())
    return 0


@versioned
def collectives_issued_by_group() -> dict[str, int]:
    counts: dict[str, int] = {}
    for group in list(dist.distributed_c10d._world.pg_map):
        with contextlib.suppress(RuntimeError):  # a backend that does not count
            counts[group.group_name] = _sequence_number(group)
    return counts


def _sequence_number(group: Any) -> int:
    """The group's own count is that of one backend: under "cpu:gloo,cuda:nccl" it misses the collectives on objects."""
    backends = {id(backend): backend for backend in map(group._get_backend, group._device_types)}
    return sum(backend._get_sequence_number_for_group() for backend in backends.values())
