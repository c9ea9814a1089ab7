"""The full format: one `torch.save` file, with a checksum in its zip comment."""

from __future__ import annotations

import os
import re
import socket
import zlib
from pathlib import Path
from typing import Any

import torch

from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.gathering import gather
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.live.generators import States
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.storage import header, locations
from fsdplint_runtime.storage.archives import Archive
from fsdplint_runtime.storage.checksums import crc_of, created, damaged
from fsdplint_runtime.storage.header import RESERVED, Saved
from fsdplint_runtime.storage.places import Attempt, Index
from fsdplint_runtime.storage.sources import Source

_LABEL = b"\x17\x00fsdplint crc32 "  # the comment's length, and its start
_SEAL = re.compile(re.escape(_LABEL) + rb"([0-9a-f]{8})\Z")
_NO_COMMENT = b"\0\0"
_BARE_END = re.compile(rb"PK\x05\x06.{16}\0\0\Z", re.DOTALL)


def write(coordinator: Coordinator, snapshot: StateSnapshot, rng: States | None, attempt: Attempt) -> Index:
    whole = gather(coordinator, snapshot, set(snapshot.sharded) if coordinator.leads else set())

    def own() -> tuple[dict[str, Any], list[Keys]]:
        record = header.record(snapshot, rng)
        shared = [keys for keys, each in trees.leaves(record["values"], LocalShards) if each.sharded]
        record["values"] = trees.mapped(
            record["values"], LocalShards, lambda each: None if each.sharded else whole(each)
        )
        return record, shared

    reports: list[tuple[dict[str, Any], list[Any]]] = []
    coordinator.meet("sending its own values", own, reports.extend)

    def store() -> None:
        values = trees.mapped(snapshot.tree, LocalShards, whole)
        for record, shared in reports:
            tensors = {keys: trees.at(values, (*keys[0], *keys[1:])) for keys in shared}
            record["values"] = trees.replaced(record["values"], tensors)
        head = {**header.header(snapshot, coordinator.size), "ranks": [record for record, _ in reports]}
        _write_sealed({**values, RESERVED: head}, attempt.path)

    coordinator.lead("writing", store)
    return {}


def _write_sealed(content: dict[Any, Any], file: Path) -> None:
    with created(file) as writer:
        torch.save(content, writer)  # type: ignore[arg-type]
        seal = _LABEL + writer.checksum.crc32.encode()
        writer.file.seek(-len(_NO_COMMENT), os.SEEK_END)
        writer.file.write(seal)


class FullReader:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.size = locations.size(file) or 0
        self.start = locations.read(file, 0, min(self.size, 32))
        self.end = locations.read(file, max(0, self.size - 256), min(self.size, 256))
        self.is_sealed, self.ends_as_an_archive = bool(_SEAL.search(self.end)), bool(_BARE_END.search(self.end))
        status = None if locations.is_remote(file) else file.stat()
        self.copy = status and (socket.gethostname(), status.st_dev, status.st_ino)  # each machine may have its own
        self.identity = f"{zlib.crc32(self.end, self.size):08x}"

    def verify(self, rank: int, world_size: int) -> None:
        """The first of the ranks that read this copy checks it."""
        if rank:
            return
        if not (seal := _SEAL.search(self.end)):
            raise damaged(self.file, "its end is cut off or changed")
        with locations.opened(self.file) as stream:
            crc = zlib.crc32(_NO_COMMENT, crc_of(stream, self.size - len(seal[0])))
        if crc != int(seal[1], 16):
            raise damaged(self.file, "its checksum does not match")

    def confirm(self) -> None:
        pass

    def read(self, rank: int, world_size: int) -> Saved:
        archive = Archive(Source(self.file), 0, self.size)
        content = archive.value(None if locations.is_remote(self.file) else self.file)
        head = content.pop(RESERVED)
        header.require_version(head.get("version"), self.file)
        return header.seen_by(rank, world_size, head, content, head["ranks"].__getitem__)
