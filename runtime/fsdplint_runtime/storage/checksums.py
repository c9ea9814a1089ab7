"""Checksums of files, taken as they are written and again before they are read."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fsdplint_runtime.errors import CheckpointError

_BLOCK = 1 << 20


@dataclass(frozen=True)
class Checksum:
    size: int
    crc32: str


def damaged(file: Path, reason: str) -> CheckpointError:
    return CheckpointError(f"{file} is damaged: {reason}. Nothing was loaded.")


def crc_of(stream: BinaryIO, size: int) -> int:
    crc = 0
    while size and (block := stream.read(min(size, _BLOCK))):
        crc, size = zlib.crc32(block, crc), size - len(block)
    return crc


class Writer:
    """A new file. It keeps its first error, which `torch.save` would turn into one without the errno."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: OSError | None = None
        self._size = self._crc = 0

    @property
    def checksum(self) -> Checksum:
        return Checksum(self._size, f"{self._crc:08x}")

    def write(self, data: bytes | memoryview) -> int:
        view = memoryview(data).cast("B")
        try:
            # In blocks, so that the second pass over the data finds it in the CPU's cache.
            for start in range(0, len(view), _BLOCK):
                block = view[start : start + _BLOCK]
                self._crc = zlib.crc32(block, self._crc)
                self.file.write(block)
        except OSError as error:
            self.error = self.error or error
            raise
        self._size += len(view)
        return len(view)

    def tell(self) -> int:
        return self._size

    def flush(self) -> None:
        """`created` flushes, once."""

    def close(self) -> None:
        """`created` closes, after the sync."""


@contextlib.contextmanager
def created(path: Path) -> Iterator[Writer]:
    """When the block ends without an error, the whole file is on disk."""
    writer = None
    try:
        with path.open("xb") as file:
            yield (writer := Writer(file))
            if writer.error:
                raise writer.error
            file.flush()
            os.fsync(file.fileno())
    except Exception as error:
        cause = (writer and writer.error) or error
        if isinstance(cause, OSError):
            raise CheckpointError(f"cannot write {path}: {cause}") from cause
        raise
