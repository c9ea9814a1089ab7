"""Checksums of files, taken as they are written and again before they are read."""

from __future__ import annotations

import contextlib
import functools
import os
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from fsdplint_runtime.errors import CheckpointError, Damaged
from fsdplint_runtime.storage import locations, uploads

_BLOCK = 1 << 20
_LARGE = 1 << 15
_WRITEBACK = 1 << 23
_DESCRIPTOR = struct.Struct("<4sII")
_POLYNOMIAL, _ONE = 0xEDB88320, 1 << 31  # CRC-32 keeps the lowest power in the highest bit


@dataclass(frozen=True)
class Checksum:
    size: int
    crc32: str


def damaged(file: Path, reason: str) -> Damaged:
    return Damaged(f"{file} is damaged: {reason}. Nothing was loaded.")


def crc_of(stream: BinaryIO, size: int) -> int:
    crc = 0
    while size and (block := stream.read(min(size, _BLOCK))):
        crc, size = zlib.crc32(block, crc), size - len(block)
    return crc


class Writer:
    """A new file, with its checksum. It keeps its first error, which `torch.save` turns into one without the errno.

    A second pass over the tensors would make a save a quarter slower. `torch.save` follows each with a zip descriptor
    that has its CRC, and the file's CRC can be worked out from those. Where one is missing, the bytes are read back,
    so an upload takes the second pass.
    """

    def __init__(self, file: Any, on_disk: bool) -> None:
        self.file, self._on_disk = file, on_disk
        self.error: OSError | CheckpointError | None = None
        self._size = self._crc = self._handed_over = 0
        self._pending = 0  # bytes at the end that the CRC does not cover yet

    @property
    def checksum(self) -> Checksum:
        if self._pending:
            self._catch_up(b"")
        return Checksum(self._size, f"{self._crc:08x}")

    def write(self, data: bytes | memoryview) -> int:
        view = memoryview(data).cast("B")
        try:
            if self.error:  # `torch.save` still writes the end of its archive, and each request may be a slow failure
                raise self.error
            if self._pending:
                self._catch_up(bytes(view[: _DESCRIPTOR.size]))
            self.file.write(view)
        except (OSError, CheckpointError) as error:
            self.error = self.error or error
            raise
        self._size += len(view)
        if self._on_disk and len(view) >= _LARGE:
            self._pending = len(view)
            self._start_writeback()
        else:
            self._crc = zlib.crc32(view, self._crc)
        return len(view)

    def _catch_up(self, following: bytes) -> None:
        mark, crc, size = _DESCRIPTOR.unpack(following) if len(following) == _DESCRIPTOR.size else (b"", 0, 0)
        if mark != b"PK\x07\x08" or size != self._pending & 0xFFFFFFFF or not crc:  # torch can leave its CRC out
            self.file.seek(-self._pending, os.SEEK_END)
            crc = crc_of(self.file, self._pending)
        self._crc = combined(self._crc, crc, self._pending)
        self._pending = 0

    def _start_writeback(self) -> None:
        """The disk then works while the next tensors are serialized, and the final sync has little left to do."""
        if self._size - self._handed_over >= _WRITEBACK and hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError):
                length = self._size - self._handed_over
                os.posix_fadvise(self.file.fileno(), self._handed_over, length, os.POSIX_FADV_DONTNEED)
            self._handed_over = self._size

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        """`created` flushes, once."""

    def close(self) -> None:
        """`created` closes, after the sync."""


@contextlib.contextmanager
def created(path: Path) -> Iterator[Writer]:
    """When the block ends without an error, the whole file is stored."""
    writer, on_disk = None, not locations.is_remote(path)
    try:
        with path.open("xb+") if on_disk else uploads.uploading(path) as file:
            yield (writer := Writer(file, on_disk))
            if writer.error:
                raise writer.error
            if on_disk:
                writer.file.flush()
                os.fsync(writer.file.fileno())
    except Exception as error:
        cause = (writer and writer.error) or error
        if isinstance(cause, OSError):
            raise CheckpointError(f"cannot write {path}: {cause}") from cause
        if cause is not error:
            raise CheckpointError(str(cause)) from cause
        raise


def combined(first: int, second: int, second_size: int) -> int:
    """The CRC of two runs of bytes in a row."""
    return _multiply(_shift(second_size), first) ^ second


def _multiply(one: int, other: int) -> int:
    """The product of two polynomials, modulo CRC-32's."""
    product = 0
    for bit in range(32):
        if one & (_ONE >> bit):
            product ^= other
        other = (other >> 1) ^ (_POLYNOMIAL if other & 1 else 0)
    return product


@functools.lru_cache(maxsize=4096)
def _shift(size: int) -> int:
    """What a CRC is multiplied by when `size` more bytes follow: x to the power of their bits."""
    if size <= 1:
        return _ONE >> 8 * size
    half = _shift(size // 2)
    return _multiply(_multiply(half, half), _shift(size % 2))
