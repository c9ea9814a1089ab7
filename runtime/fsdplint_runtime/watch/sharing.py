"""Which ranks write and read which files, as they tell each other through the store."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import torch.distributed as dist

from fsdplint_rules.conditions import Rank, only
from fsdplint_rules.facts import Event, FileOp, Path
from fsdplint_runtime import private
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.peers import Peers, digest
from fsdplint_runtime.watch.probes import Call, at


@dataclass(frozen=True)
class Access:
    op: str  # "write" or "read"
    path: str
    rank: int
    call: str
    file: str
    row: int
    issued: dict[str, int]  # collectives, by process group
    done: bool = False

    @staticmethod
    def of(call: Call, op: str, path: str) -> Access:
        place = (call.site.file, frames.row_of(call.site))
        return Access(
            op, os.path.abspath(path), dist.get_rank(), call.name, *place, private.groups.collectives_issued_by_group()
        )

    @property
    def key(self) -> str:
        # Whether two machines share a folder cannot be known.
        return f"file/{digest((socket.gethostname(), self.path))}"

    def races(self, other: Access) -> bool:
        """Whether two ranks got here with no collective between them."""
        shared = self.issued.keys() & other.issued.keys()
        level = bool(shared) and all(self.issued[group] == other.issued[group] for group in shared)
        return level and self.rank != other.rank


@contextmanager
def writing(peers: Peers, write: Access) -> Iterator[list[Access]]:
    """Announce a write. Yields the writes of other ranks that race with it."""
    peers.append(write.key, asdict(write))
    try:
        yield rivals(peers, write)
    finally:
        with suppress(dist.DistError):
            if peers.reachable:
                peers.append(write.key, asdict(replace(write, done=True)))


def rivals(peers: Peers, access: Access) -> list[Access]:
    latest = {record["rank"]: Access(**record) for record in peers.appended(access.key)}
    return [write for write in latest.values() if write.races(access)]


def race(first: Access, second: Access) -> list[Event]:
    """Two accesses, each on the stand-in for its rank."""
    events: list[Event] = []
    for access in (first, second):
        rank = Rank.MAIN if access.rank == min(first.rank, second.rank) else Rank.PEER
        where = at(frames.site_at(access.file, access.row), when=only(rank))
        events.append(FileOp(where, access.op, Path(access.path), access.call))
    return events


def may_name_rank(path: str, rank: int) -> bool:
    return rank in map(int, re.findall(r"\d{1,9}", path))
