"""The probes: which library calls are watched, and the facts that each gives."""

from fsdplint_runtime.watch.calls import (
    accelerate,
    collectives,
    dcp,
    fabric,
    files,
    guard,
    lightning,
    loaders,
    loads,
    resumed,
    states,
    training,
    transformers,
    weights,
    wraps,
)
from fsdplint_runtime.watch.probes import REGISTRY

__all__ = [
    "PROBES",
    "accelerate",
    "collectives",
    "dcp",
    "fabric",
    "files",
    "guard",
    "lightning",
    "loaders",
    "loads",
    "resumed",
    "states",
    "training",
    "transformers",
    "weights",
    "wraps",
]

PROBES = tuple(sorted(REGISTRY, key=lambda probe: probe.turn))
