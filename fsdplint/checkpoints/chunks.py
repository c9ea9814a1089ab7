"""Checks a DCP chunk against one that is known to be sound, which is many times faster than opening it as an archive.

Chunks of one shape and type differ only in their data, in an id that torch derives from it, and in the checksums of
these two. A chunk that differs in anything else is not at fault: it is read in full.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import IO

from fsdplint.checkpoints.archives import Archive
from fsdplint.checkpoints.contents import Entry
from fsdplint.checkpoints.files import blocks
from fsdplint.checkpoints.floats import FINITE, Tally, tally

_MOST_FRAMING = 2**13  # bytes around the data


@dataclass(frozen=True)
class Pattern:
    dtype: str | None
    head: bytes
    data_bytes: int
    tail: bytes
    id: slice  # of the tail
    checksums: tuple[bytes, bytes] | None  # of the data and of the id

    def match(self, stream: IO[bytes], start: int) -> Tally | None:
        """What is not finite in the chunk at `start`, if it is like the sound one."""
        stream.seek(start)
        if stream.read(len(self.head)) != self.head:
            return None
        checksum, found = 0, FINITE
        for block in blocks(stream, self.data_bytes):
            checksum = zlib.crc32(block, checksum)
            found += tally(block, self.dtype)
        tail, expected = stream.read(len(self.tail)), self.tail
        if self.checksums:
            expected = expected.replace(self.checksums[0], _packed(checksum))
            expected = expected.replace(self.checksums[1], _packed(zlib.crc32(tail[self.id])))
        return found if tail == expected[: self.id.start] + tail[self.id] + expected[self.id.stop :] else None


def pattern_of(chunk: IO[bytes], length: int, archive: Archive, tensor: Entry) -> Pattern | None:
    """None unless the tensor is all that the chunk stores."""
    if len(tensor.views) != 1 or not tensor.views[0].is_whole or len(archive.storages) != 1:
        return None
    record = f"data/{tensor.views[0].storage}"
    data, named = archive.place(record), archive.place(".data/serialization_id")
    if data is None or named is None or named.start < data.stop or length - len(data) > _MOST_FRAMING:
        return None
    chunk.seek(0)
    head = chunk.read(data.start)
    chunk.seek(data.stop)
    tail, own = chunk.read(), slice(named.start - data.stop, named.stop - data.stop)
    checksums = None
    if archive.checksummed:
        checksums = _packed(archive.records[record].CRC), _packed(zlib.crc32(tail[own]))
    return Pattern(tensor.dtype, head, len(data), tail, own, checksums)


def _packed(checksum: int) -> bytes:
    return checksum.to_bytes(4, "little")
