"""Reads a directory by DCP's own plan, but without running any pickled code."""

from __future__ import annotations

import functools
import io
import pathlib
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, Metadata, MetadataIndex, TensorStorageMetadata
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from fsdplint_runtime import private
from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.shards import Shard
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import header, locations, manifest
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.header import RESERVED, Saved, Stored


class _MetadataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pathlib") and name in ("PosixPath", "WindowsPath"):  # where it was saved
            return pathlib.PurePath
        if module == "torch" and (name == "Size" or isinstance(vars(torch).get(name), torch.dtype)):
            return vars(torch)[name]
        if name in private.dcp.METADATA_GLOBALS.get(module, ()):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


class ShardedReader:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._manifest = manifest.read(directory)
        self.identity = self._manifest.checksum
        self.copy = None  # all ranks read the same files

    def verify(self, rank: int, world_size: int) -> None:
        """Each rank checks its share of the files."""
        for name in sorted(self._manifest.files)[rank::world_size]:
            manifest.verify(self._directory / name, self._manifest.files[name])

    def read(self, rank: int, world_size: int) -> Saved:
        head = self._value(f"{RESERVED}.header")
        header.require_version(head["version"], self._directory)
        values = trees.replaced(head["values"], {keys: self._stored(name) for keys, name in head["tensors"].items()})
        return header.seen_by(rank, world_size, head, values, self._record)

    def _record(self, rank: int) -> dict[str, Any]:
        record: dict[str, Any] = self._value(f"{RESERVED}.ranks.{rank}")
        for keys, name in record["tensors"].items():
            own = next(prefix for prefix in trees.prefixes(keys) if prefix in record["values"])
            record["values"][own] = trees.replaced(record["values"][own], {keys[len(own) :]: self._stored(name)})
        return record

    @functools.cached_property
    def _metadata(self) -> Metadata:
        file = self._directory / manifest.METADATA
        data = locations.read_all(file)
        try:
            metadata: Metadata = _MetadataUnpickler(io.BytesIO(data)).load()
            used = {place.relative_path for place in metadata.storage_data.values()}
        except Exception as error:
            raise damaged(file, str(error)) from error
        if not used <= self._manifest.files.keys():
            raise damaged(file, "it names files that the manifest does not")
        return metadata

    def _value(self, name: str) -> Any:
        return self._item(MetadataIndex(name))

    def _item(self, index: MetadataIndex) -> Any:
        """Each is a `torch.save` archive of its own, inside a shard."""
        place = self._metadata.storage_data[index]
        file = self._directory / place.relative_path
        data = io.BytesIO(locations.read(file, place.offset, place.length))
        try:
            return torch.load(data, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise CheckpointError(f"{file} holds more than plain data, and `load` runs no pickled code") from error

    def _stored(self, name: str) -> Stored:
        described = self._metadata.state_dict_metadata[name]
        assert isinstance(described, TensorStorageMetadata)

        def fill(parts: Sequence[Shard]) -> None:
            targets = {part.offsets: part.data for part in parts if part.data.numel()}
            chunks = [ChunkStorageMetadata(offsets, data.shape) for offsets, data in targets.items()]
            items = create_read_items_for_chunk_list(name, described, chunks)
            if sum(item.lengths.numel() for item in items) != sum(chunk.sizes.numel() for chunk in chunks):
                raise damaged(self._directory / manifest.METADATA, f"its parts of {name} do not make a whole")
            for item in items:
                target = _box(targets[item.dest_index.offset], item.dest_offsets, item.lengths)  # type: ignore[index]
                target.copy_(_box(self._item(item.storage_index), item.storage_offsets, item.lengths))

        return Stored(described.size, described.properties.dtype, fill)


def _box(tensor: Tensor, offsets: torch.Size, sizes: torch.Size) -> Tensor:
    return tensor.detach()[tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))]
