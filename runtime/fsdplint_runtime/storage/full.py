"""The full format: one `torch.save` file, with a checksum in its zip comment."""

from __future__ import annotations

import io
import os
import pickle
import re
import socket
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.gathering import gather
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.generators import States
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.storage import header, locations
from fsdplint_runtime.storage.checksums import crc_of, created, damaged
from fsdplint_runtime.storage.header import RESERVED, Saved
from fsdplint_runtime.storage.places import Attempt, Index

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
        self._file = file
        self._size = locations.size(file) or 0
        self._start = locations.read(file, 0, min(self._size, 4))
        self._end = locations.read(file, max(0, self._size - 256), min(self._size, 256))
        status = None if locations.is_remote(file) else file.stat()
        self.copy = status and (socket.gethostname(), status.st_dev, status.st_ino)  # each machine may have its own
        self.identity = f"{zlib.crc32(self._end, self._size):08x}"

    def verify(self, rank: int, world_size: int) -> None:
        """The first of the ranks that read this copy checks it."""
        if rank:
            return
        if seal := _SEAL.search(self._end):
            with locations.opened(self._file) as stream:
                crc = zlib.crc32(_NO_COMMENT, crc_of(stream, self._size - len(seal[0])))
            if crc != int(seal[1], 16):
                raise damaged(self._file, "its checksum does not match")
        elif _BARE_END.search(self._end):
            self._verify_members()
        elif self._start == b"PK\x03\x04" or not self._size:
            raise damaged(self._file, "its end is cut off or changed")
        else:
            raise CheckpointError(f"{self._file} is not a checkpoint written by `save`")

    def _verify_members(self) -> None:
        with locations.opened(self._file) as stream:
            try:
                member = zipfile.ZipFile(stream).testzip()
            except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
                raise damaged(self._file, str(error)) from error
        if member is not None:
            raise damaged(self._file, f"the checksum of {member} does not match")

    def read(self, rank: int, world_size: int) -> Saved:
        remote = locations.is_remote(self._file)
        source = io.BytesIO(locations.read_all(self._file)) if remote else self._file
        try:
            content = torch.load(source, map_location="cpu", weights_only=True, mmap=not remote)
        except pickle.UnpicklingError as error:
            raise CheckpointError(
                f"{self._file} holds more than plain data, and `load` runs no pickled code"
            ) from error
        except RuntimeError as error:
            raise CheckpointError(f"{self._file} is not a checkpoint written by `save`: {error}") from error
        if not isinstance(content, dict) or not isinstance(content.get(RESERVED), dict):
            raise CheckpointError(f"{self._file} was not written by `save`; read it with `torch.load`")
        head = content.pop(RESERVED)
        header.require_version(head.get("version"), self._file)
        return header.seen_by(rank, world_size, head, content, head["ranks"].__getitem__)
