"""The entries of a DCP directory, read by DCP's own plan, but without running any pickled code."""

from __future__ import annotations

import contextlib
import io
import pathlib
import pickle
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, Metadata, MetadataIndex, TensorStorageMetadata
from torch.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list

from fsdplint_runtime import private
from fsdplint_runtime.capture.shards import Shard
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage.archives import Archive
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.extents import Extent
from fsdplint_runtime.storage.header import Stored
from fsdplint_runtime.storage.sources import Source

_DESCRIPTOR = struct.Struct("<4sI")  # follows a zip member, with its CRC
_LONGEST_HEAD = 4096


class _MetadataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("pathlib") and name in ("PosixPath", "WindowsPath"):  # where it was saved
            return pathlib.PurePath
        if module == "torch" and (name == "Size" or isinstance(vars(torch).get(name), torch.dtype)):
            return vars(torch)[name]
        if name in private.dcp.METADATA_GLOBALS.get(module, ()):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


class Entries:
    def __init__(self, file: Path, data: bytes, checked: bool) -> None:
        """From `.metadata` and its bytes. With `checked`, each tensor is held to the CRC in its own archive."""
        self._file, self._checked = file, checked
        self._heads: dict[int, tuple[bytes, Extent]] = {}  # by the length of the entry
        self.ends: dict[str, int] = {}  # of the last entry in each shard
        try:
            self.metadata: Metadata = _MetadataUnpickler(io.BytesIO(data)).load()
            for place in self.metadata.storage_data.values():
                end = max(self.ends.get(place.relative_path, 0), place.offset + place.length)
                self.ends[place.relative_path] = end
            self.names = list(self.metadata.state_dict_metadata)
            elsewhere = [name for name in self.ends if Path(name).name != name]
        except Exception as error:
            raise damaged(file, str(error)) from error
        if elsewhere:
            raise damaged(file, f"it names {elsewhere[0]}, which is outside the checkpoint")
        self.sources = {name: Source(file.parent / name) for name in self.ends}

    def is_tensor(self, name: str) -> bool:
        return isinstance(self.metadata.state_dict_metadata[name], TensorStorageMetadata)

    def value(self, name: str) -> Any:
        with self._entry(MetadataIndex(name)) as entry:
            (archive := Archive(*entry)).verify()
            return archive.value()

    def stored(self, name: str) -> Stored:
        described = self.metadata.state_dict_metadata[name]
        assert isinstance(described, TensorStorageMetadata)

        def fill(parts: Sequence[Shard]) -> None:
            targets = {part.offsets: part.data for part in parts if part.data.numel()}
            chunks = [ChunkStorageMetadata(offsets, data.shape) for offsets, data in targets.items()]
            items = create_read_items_for_chunk_list(name, described, chunks)
            if sum(item.lengths.numel() for item in items) != sum(chunk.sizes.numel() for chunk in chunks):
                raise damaged(self._file, f"its parts of {name} do not make a whole")
            shapes = {chunk.offsets: chunk.sizes for chunk in described.chunks if chunk.sizes.numel()}
            for item in (each for each in items if each.lengths.numel()):
                target = _box(targets[item.dest_index.offset], item.dest_offsets, item.lengths)  # type: ignore[index]
                with self._entry(item.storage_index) as entry:
                    if (found := self._extent(*entry)) is None:
                        (archive := Archive(*entry)).verify()
                        target.copy_(_box(archive.value(), item.storage_offsets, item.lengths))
                    elif found.shape == shapes[item.storage_index.offset]:  # type: ignore[index]
                        found.copy_box(item.storage_offsets, target)
                    else:
                        raise damaged(self._file, f"it does not describe the data of {name}")

        return Stored(described.size, described.properties.dtype, fill)

    def _extent(self, source: Source, start: int, length: int) -> Extent | None:
        """Tensors of one shape have the same bytes before their data, and parsing those takes longer than the read."""
        head, like = self._heads.get(length, (b"", None))
        if like and source.read(start, len(head)) == head:
            found = replace(like, source=source, start=start + len(head))
            if not self._checked:
                return found
            mark, crc = _DESCRIPTOR.unpack(source.read(found.start + found.length, _DESCRIPTOR.size))
            if mark == b"PK\x07\x08" and crc:
                return replace(found, crc=crc)
        if not isinstance(found := Archive(source, start, length).outline(self._checked), Extent):
            return None
        if found.start - start <= _LONGEST_HEAD:
            self._heads[length] = bytes(source.read(start, found.start - start)), found
        return found

    @contextlib.contextmanager
    def _entry(self, index: MetadataIndex) -> Iterator[tuple[Source, int, int]]:
        """Each entry is a `torch.save` archive of its own, inside a shard."""
        if (place := self.metadata.storage_data.get(index)) is None:
            raise damaged(self._file, f"it does not say where {index.fqn} is")
        if extensions := getattr(place, "transform_descriptors", None):
            raise CheckpointError(f"{self._file.parent} was written with {extensions[0]}, which `load` cannot undo")
        source = self.sources[place.relative_path]
        try:
            with source.holding(place.offset, place.length):
                yield source, place.offset, place.length
        except (RuntimeError, ValueError, EOFError, LookupError) as error:
            if not self._checked or "allocate memory" in str(error):  # or else the file's checksum will tell
                raise
            raise damaged(source.file, f"{index.fqn} does not load: {error}") from error


def _box(tensor: Tensor, offsets: torch.Size, sizes: torch.Size) -> Tensor:
    return tensor.detach()[tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))]
