"""Where a tensor's elements lie in a file, and how to read a box of them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsdplint_runtime.capture.shards import Shard
from fsdplint_runtime.storage.checksums import damaged
from fsdplint_runtime.storage.header import Stored
from fsdplint_runtime.storage.sources import Source


@dataclass(frozen=True)
class Extent:
    source: Source
    start: int  # of the storage, in bytes
    length: int
    dtype: torch.dtype
    shape: torch.Size
    strides: tuple[int, ...]
    offset: int = 0  # in the storage, in elements
    crc: int = 0  # of the storage, if a read is to check it

    def stored(self) -> Stored:
        def fill(parts: Sequence[Shard]) -> None:
            for part in parts:
                self.copy_box(part.offsets, part.data)

        return Stored(self.shape, self.dtype, fill)

    def copy_box(self, offsets: Sequence[int], target: Tensor) -> None:
        """Reads from the box's first element to its last, and straight into `target` if that is laid out alike."""
        if not target.numel():
            return
        first = self.offset + sum(at * stride for at, stride in zip(offsets, self.strides, strict=True))
        box = replace(self, shape=target.shape, offset=first)
        count = 1 + sum((size - 1) * stride for size, stride in zip(box.shape, box.strides, strict=True))
        if first < 0 or min(self.strides, default=0) < 0 or (first + count) * self.dtype.itemsize > self.length:
            raise damaged(self.source.file, "a tensor reaches beyond its data")
        if self.crc:
            first, count = 0, self.length // self.dtype.itemsize
        alike = all(size == 1 or a == b for size, a, b in zip(box.shape, box.strides, target.stride(), strict=True))
        direct = alike and target.is_cpu and target.is_contiguous() and target.numel() == count
        direct = direct and target.dtype == self.dtype
        data = target if direct else torch.empty(count, dtype=self.dtype, device="cpu")
        memory = memoryview((ctypes.c_char * data.nbytes).from_address(data.data_ptr())).cast("B")
        crc = self.source.read_into(self.start + first * self.dtype.itemsize, memory, summed=bool(self.crc))
        if self.crc and crc != self.crc:
            raise damaged(self.source.file, "the checksum of a tensor does not match")
        if not direct:
            target.copy_(data.as_strided(box.shape, box.strides, box.offset - first))
