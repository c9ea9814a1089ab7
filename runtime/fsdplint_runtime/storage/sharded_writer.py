"""Writes a directory with DCP's own planner and writer.

`dcp.save` would run the same stages over the job's process group, where a failed or missing rank hangs the others.
"""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.filesystem import FileSystem, FileSystemWriter
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, Metadata, MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import SavePlan, TensorWriteData, WriteItem, WriteItemType
from torch.distributed.checkpoint.storage import WriteResult

from fsdplint_runtime import private
from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.outline import Stub
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live import subclasses
from fsdplint_runtime.live.generators import States
from fsdplint_runtime.serialization.trials import serialized
from fsdplint_runtime.storage import disk, header, manifest
from fsdplint_runtime.storage.checksums import Checksum, created
from fsdplint_runtime.storage.header import RESERVED
from fsdplint_runtime.storage.naming import Naming

_COPY_AHEAD = 10_000_000  # DCP's default

Written = tuple[list[WriteResult], dict[str, Checksum]]


def write(coordinator: Coordinator, snapshot: StateSnapshot, rng: States | None, directory: Path) -> None:
    """The directory's name becomes part of each shard's."""
    job = _Job(coordinator, snapshot, directory)
    plan = coordinator.deal("planning", lambda: job.local_plan(rng), job.global_plan)
    reports: list[Written] = []
    coordinator.meet("writing", lambda: job.write(plan), reports.extend)
    coordinator.lead("writing the metadata", lambda: job.finish(reports))


class _Files(FileSystem):
    def __init__(self) -> None:
        self.checksums: dict[str, Checksum] = {}

    @contextlib.contextmanager
    def create_stream(self, path: str | os.PathLike[str], mode: str) -> Iterator[Any]:
        with created(Path(path)) as writer:
            yield writer
            self.checksums[Path(path).name] = writer.checksum

    def rename(self, path: str | os.PathLike[str], new_path: str | os.PathLike[str]) -> None:
        super().rename(path, new_path)
        self.checksums[Path(new_path).name] = self.checksums.pop(Path(path).name)


class _Planner(DefaultSavePlanner):
    def __init__(self) -> None:
        super().__init__(flatten_state_dict=False)
        self.items: list[WriteItem] = []
        self._data: dict[MetadataIndex, Any] = {}

    def add_tensor(self, name: str, tensor: LocalShards) -> None:
        for part in tensor.parts:
            chunk = ChunkStorageMetadata(part.offsets, part.data.shape)
            index = MetadataIndex(name, part.offsets)
            described = TensorWriteData(chunk, TensorProperties(tensor.dtype), tensor.shape)
            self.items.append(WriteItem(index, WriteItemType.SHARD, tensor_data=described))
            self._data[index] = part.data

    def add_value(self, name: str, value: object) -> None:
        self.items.append(WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO))
        self._data[MetadataIndex(name)] = serialized(value)

    def resolve_data(self, write_item: WriteItem) -> Tensor | io.BytesIO:
        data = self._data[write_item.index]
        return io.BytesIO(data) if isinstance(data, bytes) else _compact(subclasses.values(data))


def _compact(data: Tensor) -> Tensor:
    """DCP copies each view of a larger storage, and keeps all the copies. A window on the storage needs none."""
    data = data.resolve_conj().resolve_neg().contiguous()
    if not data.is_cpu or not data.numel() or data.untyped_storage().nbytes() == data.nbytes:
        return data
    start = int(data.storage_offset()) * data.itemsize
    window = data.untyped_storage()[start : start + data.nbytes]
    return data.new_empty(0).set_(window, 0, data.shape, data.stride())


class _Job:
    def __init__(self, coordinator: Coordinator, snapshot: StateSnapshot, directory: Path) -> None:
        self._coordinator, self._snapshot, self._directory = coordinator, snapshot, directory
        self._planner, self._files = _Planner(), _Files()
        # Copying ahead waits on the current device only, and would start CUDA in a job that does not use it.
        devices = snapshot.devices
        self._gpu = devices[0] if len(devices) == 1 and devices[0].type == "cuda" else None
        self._writer = FileSystemWriter(
            directory, sync_files=False, per_thread_copy_ahead=_COPY_AHEAD if self._gpu else 0
        )
        self._writer.fs = self._files
        self._writer.set_up_storage_writer(coordinator.leads)
        self._metadata = Metadata({})
        self._nesting: dict[str, tuple[str | int, ...]] = {}

    def local_plan(self, rng: States | None) -> SavePlan:
        snapshot, planner = self._snapshot, self._planner
        naming, own = Naming(snapshot.base.outline), set(snapshot.own)
        record = {**header.record(snapshot, rng), "tensors": {}}
        for keys, tensor in trees.leaves(snapshot.tree, LocalShards):
            common = not own or own.isdisjoint(trees.prefixes(keys))
            if common or tensor.sharded:
                planner.add_tensor(naming.tensors[keys], tensor)
            if tensor.sharded and not common:
                record["tensors"][keys] = naming.tensors[keys]
        record["values"] = trees.mapped(
            record["values"], LocalShards, lambda each: None if each.sharded else each.copy()
        )
        planner.add_value(f"{RESERVED}.ranks.{self._coordinator.rank}", record)
        if self._coordinator.leads:
            self._add_common_values(naming)
        return SavePlan(planner.items)

    def _add_common_values(self, naming: Naming) -> None:
        for name, value in naming.values.items():
            self._planner.add_value(name, value)
        values = trees.mapped(self._snapshot.base.outline, Stub, lambda _: None)
        head = {**header.header(self._snapshot, self._coordinator.size), "values": values, "tensors": naming.tensors}
        self._planner.add_value(f"{RESERVED}.header", head)
        reserved = [(RESERVED, "header"), *((RESERVED, "ranks", str(rank)) for rank in range(self._coordinator.size))]
        self._nesting = naming.nesting | {".".join(steps): steps for steps in reserved}

    def global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        plans, metadata = self._planner.create_global_plan(plans)
        self._metadata = dataclasses.replace(metadata, planner_data=self._nesting)
        return [private.dcp.tag_files(plan, self._directory.name) for plan in self._writer.prepare_global_plan(plans)]

    def write(self, plan: SavePlan) -> Written:
        disk.refresh(self._directory)
        self._directory.mkdir(parents=True, exist_ok=True)
        with torch.cuda.device(self._gpu) if self._gpu else contextlib.nullcontext():
            return self._writer.write_data(plan, self._planner).wait(), dict(self._files.checksums)

    def finish(self, reports: list[Written]) -> None:
        files = {}
        for rank, (_, checksums) in enumerate(reports):
            for name, checksum in checksums.items():
                file = self._directory / name
                if _size_seen(file) != checksum.size:
                    raise CheckpointError(
                        f"rank 0 does not see the {checksum.size} bytes that rank {rank} wrote to {file}. "
                        'A sharded checkpoint needs a file system that all ranks share; format="full" does not.'
                    )
                files[name] = checksum
        self._writer.finish(self._metadata, [results for results, _ in reports])
        manifest.write(self._directory, files | self._files.checksums, self._coordinator.size)


def _size_seen(file: Path) -> int | None:
    """Opening makes an NFS client ask the server, where `stat` may answer from its cache."""
    try:
        with file.open("rb") as stream:
            return stream.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return None
