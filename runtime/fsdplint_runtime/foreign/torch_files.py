"""Reads a file that `torch.save` wrote."""

from __future__ import annotations

import io
import pickle
import re
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.capture import trees
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import header, locations
from fsdplint_runtime.storage.archives import Archive, pickled_objects
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.extents import Extent
from fsdplint_runtime.storage.full import FullReader
from fsdplint_runtime.storage.header import RESERVED, Origin, Saved, Stored
from fsdplint_runtime.storage.sources import Source

_BEFORE_ZIP = re.compile(rb"\x80.{1,10}\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", re.DOTALL)  # torch's older format


class TorchReader(FullReader):
    """For a file without the guard's seal. That may also be one of the guard's which stock torch has saved again."""

    def verify(self, rank: int, world_size: int) -> None:
        if not _BEFORE_ZIP.match(self.start):
            self._archive().verify(rank, world_size)

    def _archive(self) -> Archive:
        if not self.ends_as_an_archive:
            if self.start[:4] == b"PK\x03\x04"[: self.size] or b"fsdplint crc32" in self.end:
                raise damaged(self.file, "its end is cut off or changed")
            raise CheckpointError(f"{self.file} is not a checkpoint")
        archive = Archive(Source(self.file), 0, self.size)
        if not archive.is_torch:
            raise CheckpointError(f"{self.file} is a zip archive, but not a checkpoint")
        return archive

    def read(self, rank: int, world_size: int) -> Saved:
        content = self._older() if _BEFORE_ZIP.match(self.start) else self._newer()
        if not isinstance(content, dict):
            raise CheckpointError(f"{self.file} holds a single value, and not a dict of states")
        if isinstance(content.get(RESERVED), dict):
            return super().read(rank, world_size)
        content = trees.mapped(trees.mapped(content, Extent, Extent.stored), Tensor, header.in_memory)
        if any(private.fsdp.is_flat_key(keys[-1]) for keys, _ in trees.leaves(content, Stored)):
            raise self._one_ranks_part("FSDP1's flat parameters")
        return header.foreign(content, world_size, Origin())

    def _newer(self) -> Any:
        archive = self._archive()
        if (outline := archive.outline()) is not NotImplemented:
            return outline
        for name in archive.names():
            if name.startswith("torch.distributed.") and name.endswith((".DTensor", ".ShardedTensor")):
                raise self._one_ranks_part(f"{name.rpartition('.')[2]}s")
        try:
            return archive.value(None if locations.is_remote(self.file) else self.file)
        except RuntimeError as error:
            raise CheckpointError(f"{self.file} is not a checkpoint of state dicts: {error}") from error

    def _older(self) -> Any:
        data = io.BytesIO(locations.read_all(self.file))
        try:
            return torch.load(data, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise pickled_objects(self.file, re.findall(r"GLOBAL (\S+)", str(error))) from error
        except Exception as error:
            raise damaged(self.file, str(error) or "it is cut off") from error

    def _one_ranks_part(self, what: str) -> CheckpointError:
        return CheckpointError(
            f"{self.file} holds {what}, and so only the part of the rank that saved it. Every rank would get that "
            "part. If each rank wrote a file, load them the old way at the same world size, and `save`."
        )
