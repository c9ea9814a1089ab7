"""Which backends the default process group communicates through."""

from __future__ import annotations

import torch.distributed as dist

_WITHOUT_STORE = frozenset({"fake", "mpi", "threaded"})


def use_store() -> bool:
    return _names().isdisjoint(_WITHOUT_STORE)


def gloo_only() -> bool:
    """Gloo sleeps in a collective. A device's backend returns at once, and the rank spins where it needs the result."""
    return _names() == {"gloo"}


def _names() -> set[str]:
    # `get_backend()` only repeats the argument of `init_process_group`, and is "undefined" when there was none.
    return {pair.rpartition(":")[2] for pair in dist.get_backend_config().split(",")}
