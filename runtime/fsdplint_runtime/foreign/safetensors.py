"""Reads a safetensors file, or a folder of them as on the Hugging Face hub. The format has no checksums."""

from __future__ import annotations

import functools
import json
import math
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.storage import header, locations
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.extents import Extent
from fsdplint_runtime.storage.header import Origin, Saved, Stored
from fsdplint_runtime.storage.sources import Source, missing

SUFFIX, _INDEX = ".safetensors", ".safetensors.index.json"
_MODEL, _ADAPTER, _ADAPTER_CONFIG = "model.safetensors", "adapter_model.safetensors", "adapter_config.json"
_NUMBERED = re.compile(r"(.*-)(\d+)(-of-(\d+)\.safetensors)")
_LONGEST_HEADER = 100_000_000  # as the format has it
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def is_file(file: Path, start: bytes) -> bool:
    """The hub's cache keeps its files under their hashes."""
    return file.name.endswith(SUFFIX) or start[7:9] == b"\0{"


def is_folder(names: Mapping[str, int | None]) -> bool:
    return any(name.endswith((SUFFIX, _INDEX)) for name in names)


class SafetensorsReader:
    def __init__(self, path: Path, names: Mapping[str, int | None]) -> None:
        """`names` is a folder's listing, and empty for a file."""
        self._folder, self._homes = path if names else path.parent, dict[str, str]()
        files = self._chosen(names) if names else [path.name]
        self._sizes = {name: names.get(name) if names else locations.size(path) for name in files}
        self.identity, self.copy = f"{zlib.crc32(repr((self._sizes, self._tables)).encode()):08x}", None

    def _chosen(self, names: Mapping[str, int | None]) -> list[str]:
        files = sorted(name for name in names if name.endswith(SUFFIX))
        indexes = sorted(name for name in names if name.endswith(_INDEX))
        if _ADAPTER in files and len(files) > 1:
            raise CheckpointError(f"{self._folder} holds both a model and an adapter; give each a folder of its own")
        if _MODEL in files:
            return [_MODEL]
        if indexes := [name for name in indexes if name == f"model{_INDEX}"] or indexes:
            if len(indexes) > 1:
                raise CheckpointError(f"{self._folder} holds several models: {listing(indexes)}")
            self._homes = _weight_map(self._folder / indexes[0])
            return sorted(set(self._homes.values()))
        series = {(each[1], len(each[2]), each[3], int(each[4])) for each in map(_NUMBERED.fullmatch, files) if each}
        absent = (
            f"{start}{number:0{digits}}{end}"
            for start, digits, end, count in series
            if sum(name.startswith(start) and name.endswith(end) for name in files) < count  # some count from 0
            for number in range(1, count + 1)
        )
        if name := next((name for name in absent if name not in files), None):
            raise missing(self._folder / name)
        return files

    @functools.cached_property
    def _tables(self) -> dict[str, tuple[int, dict[str, Any]]]:
        """For each file, where its data starts and what its header says."""
        return {name: _table(self._folder / name, size) for name, size in self._sizes.items()}

    def verify(self, rank: int, world_size: int) -> None:
        pass

    def confirm(self) -> None:
        pass

    def read(self, rank: int, world_size: int) -> Saved:
        values: dict[str, Stored] = {}
        for file, (start, table) in self._tables.items():
            source = Source(self._folder / file)
            own = {name: entry for name, entry in table.items() if self._homes.get(name, file) == file}
            if twice := sorted(own.keys() & values.keys()):
                raise CheckpointError(f"several files in {self._folder} hold {listing(twice)}; name the one to load")
            values |= {name: _stored(source, start, name, entry) for name, entry in own.items()}
        if lost := [name for name in self._homes if name not in values]:
            raise damaged(self._folder / self._homes[lost[0]], f"it lacks {lost[0]}, which the index puts there")
        return header.foreign(values, world_size, Origin(bare=True, adapter=self._adapter_config()))

    def _adapter_config(self) -> dict[str, Any]:
        file = self._folder / _ADAPTER_CONFIG
        return _json(file, locations.read_all(file)) if _ADAPTER in self._sizes and locations.size(file) else {}


def _json(file: Path, data: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(data).items())
    except (ValueError, AttributeError, RecursionError) as error:
        raise damaged(file, f"its JSON does not parse ({error})") from error


def _weight_map(file: Path) -> dict[str, str]:
    homes = _json(file, locations.read_all(file)).get("weight_map")
    if not isinstance(homes, dict) or not all(isinstance(name, str) for name in homes.values()):
        raise damaged(file, "it has no weight map")
    return homes


def _table(file: Path, size: int | None) -> tuple[int, dict[str, Any]]:
    if size is None:
        raise missing(file)
    start = locations.read(file, 0, min(size, 32))
    if start.startswith(b"version https://git-lfs"):
        raise CheckpointError(f"{file} is only a Git LFS pointer; run `git lfs pull`")
    length = int.from_bytes(start[:8], "little")
    if 8 + length > size or length > _LONGEST_HEADER:
        raise damaged(file, "its header is cut off or changed")
    table = _json(file, locations.read(file, 8, length))
    table.pop("__metadata__", None)
    try:
        end = 8 + length + max((entry["data_offsets"][1] for entry in table.values()), default=0)
    except (LookupError, TypeError) as error:
        raise damaged(file, "its header does not describe tensors") from error
    if end != size:
        raise damaged(file, f"it has {size} bytes, and was saved with {end}")
    return 8 + length, table


def _stored(source: Source, start: int, name: str, entry: dict[str, Any]) -> Stored:
    try:
        kind, shape, (first, last) = entry["dtype"], torch.Size(entry["shape"]), map(int, entry["data_offsets"])
        dtype = vars(torch).get(_DTYPES.get(kind, ""))
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(source.file, f"its header does not describe {name}") from error
    if dtype is None:
        raise CheckpointError(f"{source.file} holds {name} as {kind}, which `load` cannot read")
    if first < 0 or last - first != shape.numel() * dtype.itemsize:
        raise damaged(source.file, f"the size of {name} does not fit its shape")
    strides = tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return Extent(source, start + first, last - first, dtype, shape, strides).stored()
