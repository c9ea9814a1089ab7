"""A file that is read in ranges, and whose checksum comes from those same reads."""

from __future__ import annotations

import contextlib
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsdplint_runtime.errors import Damaged
from fsdplint_runtime.storage import locations
from fsdplint_runtime.storage.checksums import combined, damaged

_BLOCK = 1 << 18  # stays in the processor's cache between the read and the checksum
_REQUEST = 1 << 26
_WORTH_NOTING = 1 << 15


class Source:
    def __init__(self, file: Path, summed: bool = False) -> None:
        """With `summed`, it notes the CRCs of what it reads, and `crc` has only the gaps left to read."""
        self.file, self._summed = file, summed
        self._spans: dict[int, tuple[int, int]] = {}  # by start: the length and the CRC
        self._held = 0, memoryview(b"")
        self._stream: Any = None
        self._remote = locations.is_remote(file)

    @contextlib.contextmanager
    def holding(self, start: int, length: int) -> Iterator[None]:
        """For many reads inside one range: a store is asked once, and a file is opened once."""
        with contextlib.ExitStack() as stack:
            stack.callback(vars(self).update, _held=self._held, _stream=self._stream)
            if self._remote:
                self._held = start, memoryview(data := self._fetched(start, length))
                if self._summed and length:
                    self._spans[start] = length, zlib.crc32(data)
            elif self._stream is None:
                try:
                    self._stream = stack.enter_context(locations.opened(self.file))
                except FileNotFoundError:
                    raise missing(self.file) from None
            yield

    def read(self, start: int, length: int) -> bytearray:
        self.read_into(start, memoryview(data := bytearray(length)))
        return data

    def read_into(self, start: int, target: memoryview, summed: bool = False) -> int:
        """With `summed`, returns the CRC."""
        at, held = self._held
        if at <= start and start + len(target) <= at + len(held):
            target[:] = held[start - at : start - at + len(target)]
            return zlib.crc32(target) if summed else 0
        if not self._remote and self._stream is None:
            with self.holding(start, len(target)):
                return self.read_into(start, target, summed)
        noted, crc = self._summed and len(target) >= _WORTH_NOTING, 0
        step = _REQUEST if self._remote else _BLOCK
        if not self._remote:
            self._stream.seek(start)
        for at in range(0, len(target), step):
            block = target[at : at + step]
            if self._remote:
                block[:] = self._fetched(start + at, len(block))
            elif self._stream.readinto(block) != len(block):
                raise damaged(self.file, "it is cut off")
            crc = zlib.crc32(block, crc) if summed or noted else 0
        if noted:
            self._spans[start] = len(target), crc
        return crc

    def _fetched(self, start: int, length: int) -> bytes:
        try:
            data = locations.read(self.file, start, length)
        except FileNotFoundError:
            raise missing(self.file) from None
        if len(data) != length:
            raise damaged(self.file, "it is cut off")
        return data

    def crc(self, start: int, end: int) -> int:
        crc, spans = 0, sorted(self._spans.items())
        for at, (length, known) in (*spans, (end, (0, 0))):
            if start <= at <= end - length:
                crc = combined(self._through(start, at, crc), known, length)
                start = at + length
        return crc

    def _through(self, start: int, end: int, crc: int) -> int:
        step = _REQUEST if self._remote else 4 * _BLOCK
        for at in range(start, end, step):
            crc = zlib.crc32(self._fetched(at, min(step, end - at)), crc)
        return crc


class Window(io.RawIOBase):
    """A range of a source, as a file."""

    def __init__(self, source: Source, start: int, length: int) -> None:
        self._source, self._start, self._length, self._at = source, start, length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._length)[whence]) < 0:
            raise OSError("seek before the start")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")[: max(self._length - self._at, 0)]
        self._source.read_into(self._start + self._at, target)
        self._at += len(target)
        return len(target)


def missing(file: Path) -> Damaged:
    return Damaged(f"{file} is missing. Nothing was loaded.")
