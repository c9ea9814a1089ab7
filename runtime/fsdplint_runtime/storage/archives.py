"""A `torch.save` archive, alone in a file or inside a DCP shard. None of its pickled code is run."""

from __future__ import annotations

import collections
import contextlib
import io
import pickle
import pickletools
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from fsdplint_runtime import private
from fsdplint_runtime.capture import trees
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.serialization import atoms
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.extents import Extent
from fsdplint_runtime.storage.sources import Source, Window

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_DATA: dict[str, Any] = {
    "collections.OrderedDict": collections.OrderedDict,
    "collections.Counter": collections.Counter,
    "torch.Size": torch.Size,
}


class Pickled(CheckpointError):
    """It holds objects that only their own code could rebuild."""


class Archive:
    def __init__(self, source: Source, start: int, length: int) -> None:
        self._source, self._start, self._length = source, start, length
        try:
            members = zipfile.ZipFile(io.BufferedReader(Window(source, start, length))).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, struct.error) as error:
            # `zipfile` reports a read that failed as a file that is no archive.
            if isinstance(error.__context__, OSError) and error.__context__.errno:
                raise error.__context__ from None
            raise damaged(source.file, str(error)) from error
        self._members = {member.filename.partition("/")[2]: member for member in members}
        self._is_raw = all(member.compress_type == zipfile.ZIP_STORED for member in members)

    @property
    def is_torch(self) -> bool:
        return "data.pkl" in self._members

    def verify(self, rank: int = 0, ranks: int = 1) -> None:
        """This rank's share of the members. Torch can be told to leave the CRCs out, and then writes 0."""
        for name, member in list(self._members.items())[rank::ranks]:
            if member.compress_type != zipfile.ZIP_STORED:
                self._inflated(member)
            elif member.CRC and self._source.crc(at := self._at(member), at + member.file_size) != member.CRC:
                raise damaged(self._source.file, f"the checksum of {name} does not match")

    def _at(self, member: zipfile.ZipInfo) -> int:
        if not 0 <= member.header_offset <= self._length - _LOCAL_HEADER.size - member.file_size:
            raise damaged(self._source.file, f"{member.filename} lies outside it")
        at = self._start + member.header_offset
        mark, name, extra = _LOCAL_HEADER.unpack(self._source.read(at, _LOCAL_HEADER.size))
        if mark != b"PK\x03\x04":
            raise damaged(self._source.file, f"{member.filename} is not where its directory says")
        return at + _LOCAL_HEADER.size + int(name + extra)

    def _inflated(self, member: zipfile.ZipInfo) -> bytes:
        try:
            return zipfile.ZipFile(Window(self._source, self._start, self._length)).read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
            raise damaged(self._source.file, str(error)) from error

    def _member(self, name: str) -> bytes:
        if (member := self._members.get(name)) is None:
            raise damaged(self._source.file, f"it lacks {name}")
        if member.compress_type != zipfile.ZIP_STORED:
            return self._inflated(member)
        data = bytes(self._source.read(self._at(member), member.file_size))
        if member.CRC and zlib.crc32(data) != member.CRC:
            raise damaged(self._source.file, f"the checksum of {name} does not match")
        return data

    def outline(self, checked: bool = False) -> Any:
        """The value, with an `Extent` for each tensor. `NotImplemented` if it takes more, which `value` can do."""

        def storage(key: str) -> tuple[Source, int, int, int]:
            member = self._members[f"data/{key}"]
            return self._source, self._at(member), member.file_size, member.CRC if checked else 0

        pickled = self._member("data.pkl")
        if not self._is_raw or ("byteorder" in self._members and self._member("byteorder") != b"little"):
            return NotImplemented
        try:
            found = _Outliner(io.BytesIO(pickled)).load()
        except Exception:
            return NotImplemented

        def extent(tensor: _Tensor) -> Extent:
            if f"data/{tensor.key}" not in self._members:
                raise damaged(self._source.file, f"it lacks data/{tensor.key}")
            source, start, length, crc = storage(tensor.key)
            return Extent(source, start, length, tensor.dtype, tensor.shape, tensor.strides, tensor.offset, crc)

        return trees.mapped(found, _Tensor, extent) if _is_data(found) else NotImplemented

    def value(self, file: Path | None = None) -> Any:
        """By torch's own restricted loader. `file` is the archive's own on a disk, which is then mapped."""
        mapped = file is not None and self._is_raw
        source = file if file and mapped else io.BytesIO(self._source.read(self._start, self._length))
        try:
            return torch.load(source, map_location="cpu", weights_only=True, mmap=mapped)
        except pickle.UnpicklingError as error:
            raise pickled_objects(self._source.file, self.names()) from error

    def names(self) -> list[str]:
        return pickled_names(self._member("data.pkl"))


def pickled_names(data: bytes) -> list[str]:
    """The classes and functions that a pickle asks for, as far as protocol 2, which torch writes, spells them out."""
    found = []
    with contextlib.suppress(ValueError):
        for code, argument, _ in pickletools.genops(data):
            found += [str(argument).replace(" ", ".")] if code.name == "GLOBAL" else []
    return list(dict.fromkeys(found))


def pickled_objects(file: Path, names: list[str]) -> Pickled:
    refused = private.dcp.not_weights(names)
    return Pickled(
        f"{file} holds more than plain data{f' ({listing(refused)})' if refused else ''}, and `load` runs no pickled "
        "code. If you trust it, allow its classes with `torch.serialization.add_safe_globals`, or load it once the "
        "old way and `save` it."
    )


class _Tensor:
    __slots__ = ("dtype", "key", "offset", "shape", "strides")

    def __init__(self, storage: Any, offset: int, shape: Any, strides: Any, dtype: torch.dtype) -> None:
        self.key, self.dtype, self.offset = str(storage[2]), dtype, int(offset)
        self.shape, self.strides = torch.Size(shape), tuple(map(int, strides))


class _Outliner(pickle.Unpickler):
    """Each callable that it hands out is new, so a pickle can set attributes on nothing that lasts."""

    def persistent_load(self, saved: Any) -> Any:
        return saved

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}"
        if full in _DATA:
            return lambda *arguments: _DATA[full](*arguments)
        if (dtype := private.dcp.dtype_named(module, name)) is not None:
            return dtype
        # A further argument has the flags of a conjugate or negative view.
        if full == private.dcp.REBUILD_TENSOR:
            return lambda storage, offset, shape, strides, _, __: _Tensor(storage, offset, shape, strides, storage[1])
        if full == private.dcp.REBUILD_WITH_DTYPE:
            return lambda storage, offset, shape, strides, _, __, dtype: _Tensor(storage, offset, shape, strides, dtype)
        raise pickle.UnpicklingError(full)


def _is_data(value: Any) -> bool:
    return all(isinstance(leaf, _Tensor) or atoms.is_plain(leaf) for leaf in _leaves(value))


def _leaves(value: Any) -> Iterator[Any]:
    if not trees.is_branch(value):
        yield value
        return
    for child in value.values() if isinstance(value, dict) else value:
        yield from _leaves(child)
