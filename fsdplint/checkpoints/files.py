"""Opens the files of a checkpoint, and parts of them."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from fsdplint.checkpoints.limits import Limits, Refusal, past_limit

BLOCK = 2**18  # small enough to stay in the processor's cache from the checksum to the search for NaN


def open_file(path: Path) -> IO[bytes]:
    # Opening a pipe would wait for a writer, and a device may never end.
    if not stat.S_ISREG(path.stat().st_mode):
        raise Refusal(f"{path.name} is not a regular file")
    return path.open("rb")


def size_of(stream: IO[bytes]) -> int:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


def read_small(path: Path, limits: Limits) -> bytes:
    with open_file(path) as stream:
        if size_of(stream) > limits.pickle_bytes:
            raise past_limit(path.name, limits.pickle_bytes, "bytes")
        return stream.read()


def blocks(stream: IO[bytes], length: int = sys.maxsize) -> Iterator[bytes]:
    while length and (block := stream.read(min(BLOCK, length))):
        length -= len(block)
        yield block


def inside(directory: Path, name: object) -> Path | None:
    """The file that a checkpoint's own index calls `name`, unless that leads out of the checkpoint."""
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name.encode()) < 256:
        return None
    return None if Path(name).anchor or ".." in Path(name).parts else directory / name


def window(stream: IO[bytes], start: int, length: int) -> IO[bytes]:
    """A range of a file, as a file."""
    return io.BufferedReader(_Window(stream, start, length))


class Seekable(io.RawIOBase):
    """A file, made of a method that reads a range."""

    def __init__(self, length: int) -> None:
        self._length, self._position = length, 0

    def _read(self, start: int, length: int) -> bytes:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._length)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._length - self._position)
        data = self._read(self._position, length) if length > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class _Window(Seekable):
    def __init__(self, stream: IO[bytes], start: int, length: int) -> None:
        super().__init__(length)
        self._stream, self._start = stream, start

    def _read(self, start: int, length: int) -> bytes:
        self._stream.seek(self._start + start)
        return self._stream.read(length)
