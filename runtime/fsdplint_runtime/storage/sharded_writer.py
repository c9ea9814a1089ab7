"""Writes a directory with DCP's own planner and writer.

`dcp.save` would run the same stages over the job's process group, where a failed or missing rank hangs the others.
"""

from __future__ import annotations

import contextlib
import dataclasses
import io
import os
import zlib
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
from fsdplint_runtime.storage import disk, header, locations, manifest
from fsdplint_runtime.storage.checksums import Checksum, created
from fsdplint_runtime.storage.header import RESERVED
from fsdplint_runtime.storage.naming import Naming
from fsdplint_runtime.storage.places import Attempt, Index

_COPY_AHEAD = 10_000_000  # DCP's default

Written = tuple[list[WriteResult], dict[str, Checksum]]


def write(coordinator: Coordinator, snapshot: StateSnapshot, rng: States | None, attempt: Attempt) -> Index:
    share = coordinator.each("planning", lambda: Share(snapshot, rng, coordinator.rank, coordinator.size))
    return write_share(coordinator, share, attempt)


def write_share(coordinator: Coordinator, share: Share, attempt: Attempt) -> Index:
    """Only rank 0 gets the index."""
    job = _Job(coordinator, share, attempt)
    plan = coordinator.deal("planning", lambda: SavePlan(share.items), job.global_plan)
    reports: list[Written] = []
    coordinator.meet("writing", lambda: job.write(plan), reports.extend)
    return coordinator.each("making the index", lambda: job.finish(reports) if coordinator.leads else {})


class Share:
    """What one rank writes. Its values are bytes already, and its tensors are still views of live memory."""

    def __init__(self, snapshot: StateSnapshot, rng: States | None, rank: int, size: int) -> None:
        self.items: list[WriteItem] = []
        self.tensors: dict[MetadataIndex, Tensor] = {}
        self.values: dict[MetadataIndex, bytes] = {}
        self.nesting: dict[str, tuple[str | int, ...]] = {}
        naming, own, writers = Naming(snapshot.base.outline), set(snapshot.own), snapshot.writers(size)
        record = {**header.record(snapshot, rng), "tensors": {}}
        for keys, tensor in trees.leaves(snapshot.tree, LocalShards):
            common = not own or own.isdisjoint(trees.prefixes(keys))
            if tensor.sharded or (common and writers.get(keys, 0) == rank):
                self._add_tensor(naming.tensors[keys], tensor)
            if tensor.sharded and not common:
                record["tensors"][keys] = naming.tensors[keys]
        record["values"] = trees.mapped(
            record["values"], LocalShards, lambda each: None if each.sharded else each.copy()
        )
        self._add_value(f"{RESERVED}.ranks.{rank}", record)
        if rank == 0:
            self._add_common_values(snapshot, naming, size)

    def _add_common_values(self, snapshot: StateSnapshot, naming: Naming, size: int) -> None:
        for name, value in naming.values.items():
            self._add_value(name, value)
        values = trees.mapped(snapshot.base.outline, Stub, lambda _: None)
        head = {**header.header(snapshot, size), "values": values, "tensors": naming.tensors}
        self._add_value(f"{RESERVED}.header", head)
        reserved = [(RESERVED, "header"), *((RESERVED, "ranks", str(rank)) for rank in range(size))]
        self.nesting = naming.nesting | {".".join(steps): steps for steps in reserved}

    def _add_tensor(self, name: str, tensor: LocalShards) -> None:
        for part in tensor.parts:
            chunk = ChunkStorageMetadata(part.offsets, part.data.shape)
            index = MetadataIndex(name, part.offsets)
            described = TensorWriteData(chunk, TensorProperties(tensor.dtype), tensor.shape)
            self.items.append(WriteItem(index, WriteItemType.SHARD, tensor_data=described))
            self.tensors[index] = part.data

    def _add_value(self, name: str, value: object) -> None:
        self.items.append(WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO))
        self.values[MetadataIndex(name)] = serialized(value)


class _Files(FileSystem):
    """DCP's writer knows only the files' names, so no URL gets into `.metadata`. That one is kept for the commit."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.checksums: dict[str, Checksum] = {}
        self.metadata = io.BytesIO()

    @contextlib.contextmanager
    def create_stream(self, path: str | os.PathLike[str], mode: str) -> Iterator[Any]:
        name = Path(path).name
        if manifest.METADATA in name:
            yield self.metadata
            return
        with created(self._directory / name) as writer:
            yield writer
            self.checksums[name] = writer.checksum

    def exists(self, path: str | os.PathLike[str]) -> bool:
        return False

    def rename(self, path: str | os.PathLike[str], new_path: str | os.PathLike[str]) -> None:
        pass


class _Planner(DefaultSavePlanner):
    def __init__(self, share: Share) -> None:
        super().__init__(flatten_state_dict=False)
        self._share = share

    def resolve_data(self, write_item: WriteItem) -> Tensor | io.BytesIO:
        if write_item.type is WriteItemType.BYTE_IO:
            return io.BytesIO(self._share.values[write_item.index])
        return _compact(subclasses.values(self._share.tensors[write_item.index]))


def _compact(data: Tensor) -> Tensor:
    """DCP copies each view of a larger storage, and keeps all the copies. A window on the storage needs none."""
    data = data.resolve_conj().resolve_neg().contiguous()
    if not data.is_cpu or not data.numel() or data.untyped_storage().nbytes() == data.nbytes:
        return data
    start = int(data.storage_offset()) * data.itemsize
    window = data.untyped_storage()[start : start + data.nbytes]
    return data.new_empty(0).set_(window, 0, data.shape, data.stride())


class _Job:
    def __init__(self, coordinator: Coordinator, share: Share, attempt: Attempt) -> None:
        self._coordinator, self._share, self._attempt = coordinator, share, attempt
        self._planner, self._files = _Planner(share), _Files(attempt.path)
        # Copying ahead waits on the current device only, and would start CUDA in a job that does not use it.
        devices = list({tensor.device for tensor in share.tensors.values() if not tensor.is_cpu})
        self._gpu = devices[0] if len(devices) == 1 and devices[0].type == "cuda" else None
        self._writer = FileSystemWriter(
            attempt.token, sync_files=False, per_thread_copy_ahead=_COPY_AHEAD if self._gpu else 0
        )
        self._writer.fs = self._files
        self._writer.set_up_storage_writer(coordinator.leads)
        self._metadata = Metadata({})

    def global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        plans, metadata = self._planner.create_global_plan(plans)
        self._metadata = dataclasses.replace(metadata, planner_data=self._share.nesting)
        return [private.dcp.tag_files(plan, self._attempt.token) for plan in self._writer.prepare_global_plan(plans)]

    def write(self, plan: SavePlan) -> Written:
        directory = self._attempt.path
        if not locations.is_remote(directory):
            disk.refresh(directory)
            directory.mkdir(parents=True, exist_ok=True)
        with torch.cuda.device(self._gpu) if self._gpu else contextlib.nullcontext():
            return self._writer.write_data(plan, self._planner).wait(), dict(self._files.checksums)

    def finish(self, reports: list[Written]) -> Index:
        directory, files = self._attempt.path, {}
        listed = locations.entries(directory) if locations.is_remote(directory) else {}
        for rank, (_, checksums) in enumerate(reports):
            for name, checksum in checksums.items():
                if checksum.size != listed.get(name) and checksum.size != locations.size(directory / name):
                    raise CheckpointError(
                        f"rank 0 does not see the {checksum.size} bytes that rank {rank} wrote to {directory / name}. "
                        'A sharded checkpoint needs a file system that all ranks share; format="full" does not.'
                    )
                files[name] = checksum
        self._writer.finish(self._metadata, [results for results, _ in reports])
        metadata = self._files.metadata.getvalue()
        files[manifest.METADATA] = Checksum(len(metadata), f"{zlib.crc32(metadata):08x}")
        return {manifest.METADATA: metadata, manifest.NAME: manifest.encoded(files, self._coordinator.size)}
