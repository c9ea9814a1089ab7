"""Counts what is not finite in the tensors of an archive, which may be views of a part of their storage."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from fsdplint.checkpoints.archives import Archive
from fsdplint.checkpoints.contents import Entry, StorageView
from fsdplint.checkpoints.files import blocks
from fsdplint.checkpoints.floats import FINITE, Tally, is_float, tally
from fsdplint.checkpoints.tensors import DTYPE_BYTES


class Scanner:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._done: dict[StorageView, Tally] = {}

    def __call__(self, tensor: Entry) -> Tally:
        for view in tensor.views:
            if view not in self._done:
                self._done[view] = self._scan(view)
        return sum((self._done[view] for view in tensor.views), FINITE)

    def _scan(self, view: StorageView) -> Tally:
        stored = self._archive.storages.get(view.storage)
        if stored is None or not is_float(view.dtype):
            return FINITE
        known = self._archive.tallies.get(view.storage) if stored.dtype == view.dtype else None
        if known is not None and (view.is_whole or not known):
            return known
        size, found = DTYPE_BYTES[view.dtype], FINITE
        with self._archive.open_storage(view.storage) as stream:
            for start, length in _runs(view):
                stream.seek(start * size)
                found = sum((tally(block, view.dtype) for block in blocks(stream, length * size)), found)
        return found


def _runs(view: StorageView) -> Iterator[tuple[int, int]]:
    """The start and length of each stretch of the storage that the view uses, in order."""
    axes = sorted((step, count) for step, count in zip(view.strides, view.shape, strict=True) if step and count > 1)
    reach = 1 + sum(step * (count - 1) for step, count in axes)
    if math.prod(count for _, count in axes) >= reach:  # with no gaps, or overlapping itself
        yield view.offset, reach
        return
    length = 1
    while axes[0][0] == length:
        length *= axes.pop(0)[1]
    for steps in itertools.product(*(range(0, step * count, step) for step, count in reversed(axes))):
        yield view.offset + sum(steps), length
