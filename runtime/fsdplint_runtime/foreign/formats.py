"""Picks the reader for what is at a path."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError, Damaged
from fsdplint_runtime.foreign import safetensors
from fsdplint_runtime.foreign.safetensors import SafetensorsReader
from fsdplint_runtime.foreign.stock_dcp import DcpReader
from fsdplint_runtime.foreign.torch_files import TorchReader
from fsdplint_runtime.storage import locations, manifest
from fsdplint_runtime.storage.full import FullReader
from fsdplint_runtime.storage.header import Reader
from fsdplint_runtime.storage.places import is_own
from fsdplint_runtime.storage.sharded_reader import ShardedReader


def reader_of(path: Path) -> Reader:
    if names := locations.entries(path):
        return _directory(path, names)
    if locations.size(path) is None:
        raise CheckpointError(f"there is no checkpoint at {path}")
    reader = TorchReader(path)
    if reader.is_sealed:
        return FullReader(path)
    is_archive = reader.start.startswith(b"PK\x03\x04")
    return SafetensorsReader(path, {}) if not is_archive and safetensors.is_file(path, reader.start) else reader


def _directory(path: Path, names: Mapping[str, int | None]) -> Reader:
    if not any(map(is_own, names)):
        if safetensors.is_folder(names):
            return SafetensorsReader(path, names)
        if "pytorch_model.bin" in names:
            return reader_of(path / "pytorch_model.bin")
        if bins := sorted(name for name in names if name in ("pytorch_model.bin.index.json", "adapter_model.bin")):
            raise CheckpointError(f"{path} has {bins[0]} and no safetensors; write it again with `save_pretrained`")
    try:
        return ShardedReader(path)
    except Damaged:
        if manifest.NAME in names or not any(map(is_own, names)):
            raise
        if manifest.METADATA not in names:
            raise Damaged(f"{path / manifest.METADATA} is missing, so this is not a complete checkpoint.") from None
        # Read as stock DCP, a directory that has lost its manifest would lose its checksums and the ranks' own values.
        if (stock := DcpReader(path)).is_the_guards:
            raise
        return stock
