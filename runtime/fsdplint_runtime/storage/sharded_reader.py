"""Reads a directory that `save` wrote. Each byte is read once, and goes into its file's checksum on the way."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

from fsdplint_runtime.capture import trees
from fsdplint_runtime.storage import header, locations, manifest
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.entries import Entries
from fsdplint_runtime.storage.header import RESERVED, Saved
from fsdplint_runtime.storage.sources import Source


class ShardedReader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._manifest = manifest.read(directory)
        self.identity = self._manifest.checksum
        self.copy = None  # all ranks read the same files
        self._own: dict[str, Source] = {}

    def verify(self, rank: int, world_size: int) -> None:
        """Each rank answers for the shards of its own number, which it will read most of. `confirm` ends the check."""
        if not rank:
            manifest.verify(self._directory / manifest.METADATA, self._manifest.files[manifest.METADATA])
        for name, checksum in self._manifest.files.items():
            if name != manifest.METADATA and _writer(name) % world_size == rank:
                manifest.require_size(self._directory / name, checksum)
                self._own[name] = Source(self._directory / name, summed=True)

    def confirm(self) -> None:
        for name, source in self._own.items():
            expected = self._manifest.files[name]
            if f"{source.crc(0, expected.size):08x}" != expected.crc32:
                raise damaged(source.file, "its checksum does not match")

    def read(self, rank: int, world_size: int) -> Saved:
        head = self._entries.value(f"{RESERVED}.header")
        header.require_version(head["version"], self._directory)
        tensors = {keys: self._entries.stored(name) for keys, name in head["tensors"].items()}
        return header.seen_by(rank, world_size, head, trees.replaced(head["values"], tensors), self._record)

    def _record(self, rank: int) -> dict[str, Any]:
        record: dict[str, Any] = self._entries.value(f"{RESERVED}.ranks.{rank}")
        for keys, name in record["tensors"].items():
            own = next(prefix for prefix in trees.prefixes(keys) if prefix in record["values"])
            stored = self._entries.stored(name)
            record["values"][own] = trees.replaced(record["values"][own], {keys[len(own) :]: stored})
        return record

    @functools.cached_property
    def _entries(self) -> Entries:
        file = self._directory / manifest.METADATA
        entries = Entries(file, locations.read_all(file), checked=False)
        if not entries.ends.keys() <= self._manifest.files.keys():
            raise damaged(file, "it names files that the manifest does not")
        entries.sources |= self._own
        return entries


def _writer(shard: str) -> int:
    return int(found[1]) if (found := re.match(r"__(\d+)_", shard)) else 0
