"""Reads a directory that `dcp.save` wrote."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor

from fsdplint_runtime.capture import trees
from fsdplint_runtime.storage import header, locations, manifest
from fsdplint_runtime.storage.archives import Pickled
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.entries import Entries
from fsdplint_runtime.storage.header import RESERVED, Origin, Saved, Unreadable
from fsdplint_runtime.storage.sources import missing


class DcpReader:
    def __init__(self, directory: Path) -> None:
        self._directory, file = directory, directory / manifest.METADATA
        data = locations.read_all(file)
        self._entries = Entries(file, data, checked=True)
        self.identity, self.copy = f"{zlib.crc32(data):08x}", None

    @property
    def is_the_guards(self) -> bool:
        return f"{RESERVED}.header" in self._entries.names

    def verify(self, rank: int, world_size: int) -> None:
        """Only the sizes. An entry has a CRC of its own, which whoever reads it checks."""
        for name, end in sorted(self._entries.ends.items())[rank::world_size]:
            if (size := locations.size(self._directory / name)) is None:
                raise missing(self._directory / name)
            if size < end:
                raise damaged(self._directory / name, f"it has {size} bytes, and its entries take {end}")

    def confirm(self) -> None:
        pass

    def read(self, rank: int, world_size: int) -> Saved:
        paths = self._entries.metadata.planner_data
        paths = paths if isinstance(paths, dict) else {}
        values = _tree((paths.get(name, (name,)), self._leaf(name)) for name in self._entries.names)
        # A rank that had nothing of its own to write still leaves an empty shard.
        shards = filter(None, (re.match(r"__(\d+)_\d+\.distcp", name) for name in locations.entries(self._directory)))
        writers = max((int(each[1]) + 1 for each in shards), default=world_size)
        return header.foreign(values, writers, Origin(flattened=True))

    def _leaf(self, name: str) -> Any:
        if self._entries.is_tensor(name):
            return self._entries.stored(name)
        try:
            return trees.mapped(self._entries.value(name), Tensor, header.in_memory)
        except Pickled as error:
            return Unreadable(str(error))


class _Branch(dict[Any, Any]):
    """Unlike a dict inside a value, which DCP has kept whole."""


def _tree(leaves: Iterable[tuple[tuple[Any, ...], Any]]) -> Any:
    root = _Branch()
    for path, leaf in leaves:
        node = root
        for step in path[:-1]:
            node = node.setdefault(step, _Branch())
        node[path[-1]] = leaf
    return _finished(root)


def _finished(node: Any) -> Any:
    """DCP turns a dict's keys into text, so a number is a list's index. It stores nothing for an empty dict."""
    if not isinstance(node, _Branch):
        return node
    if node and all(isinstance(step, int) for step in node):
        return [_finished(node.get(index, {})) for index in range(max(node) + 1)]
    return {step: _finished(child) for step, child in node.items()}
