"""How much of a file is read before it is refused."""

from __future__ import annotations

import sys
from dataclasses import dataclass


class Refusal(Exception):
    """There is no verdict: the path is not a checkpoint, cannot be read, or is past a limit."""


class Unlocated(Exception):
    """A tensor's values cannot be read from the checkpoint, for the reason given."""


@dataclass(frozen=True)
class Limits:
    pickle_bytes: int = 64 * 2**20  # everything but tensor data, for one pickle or header
    instructions: int = 7_000_000  # in one pickle; the guard's full format takes about 1,400 for each rank
    index_bytes: int = 2**31  # DCP's index grows by about 200 bytes for each tensor of each rank
    entries: int = 1_000_000  # with each reference to a shared container counted in full
    inflated_bytes: int = 2**30  # what decompression may add to one archive
    depth: int = 100


UNLIMITED = Limits(sys.maxsize, sys.maxsize, sys.maxsize, sys.maxsize, sys.maxsize)


def past_limit(what: str, limit: int, unit: str) -> Refusal:
    return Refusal(f"{what} is past the limit of {limit:,} {unit}; if you trust the file, pass --no-limits")
