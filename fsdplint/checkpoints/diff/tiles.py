"""Compares two tensors a tile at a time, whatever chunks they are stored in."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from fsdplint.checkpoints.contents import Shape, Slab
from fsdplint.checkpoints.diff.gaps import Gap, measure
from fsdplint.checkpoints.diff.leaves import Array
from fsdplint.checkpoints.limits import Unlocated
from fsdplint.checkpoints.slabs import opened, read_box
from fsdplint.checkpoints.tensors import DTYPE_BYTES

_TILE = 2**16  # elements; a tile of each side, and their differences, stay in the processor's cache


def compare_arrays(a: Array, b: Array) -> Gap:
    """They have one shape."""
    gap, covered, whole = Gap(), 0, math.prod(a.shape)
    for first, second in _neighbours(a.slabs(), b.slabs()) if whole else ():
        # Any order of the axes will do if both sides share it, and in this one the first side needs no reordering.
        order = sorted(range(len(a.shape)), key=first.strides.__getitem__, reverse=True)
        first, second = _permuted(first, order), _permuted(second, order)
        corner = tuple(map(max, first.offsets, second.offsets))
        sizes = tuple(min(x, y) - at for x, y, at in zip(_ends(first), _ends(second), corner, strict=True))
        if all(size > 0 for size in sizes):
            covered += math.prod(sizes)
            with opened(first) as one, opened(second) as other:
                for tile in _tiles(corner, sizes, tuple(map(max, first.strides, second.strides))):
                    x = read_box(one, first, *tile, DTYPE_BYTES[a.dtype])
                    y = read_box(other, second, *tile, DTYPE_BYTES[b.dtype])
                    gap += measure(x, a.dtype, y, b.dtype)
    if covered != whole:
        raise Unlocated("its chunks overlap, or leave a gap")
    return gap


def _neighbours(a: list[Slab], b: list[Slab]) -> Iterator[tuple[Slab, Slab]]:
    """The pairs that meet along the most divided axis. Trying all pairs would be too slow for thousands of ranks."""
    if len(a) <= 1 or len(b) <= 1 or not a[0].sizes:
        yield from ((first, second) for first in a for second in b)
        return
    axis = max(range(len(a[0].sizes)), key=lambda axis: len({slab.offsets[axis] for slab in (*a, *b)}))
    waiting = sorted(b, key=lambda slab: slab.offsets[axis], reverse=True)
    near: list[Slab] = []
    for first in sorted(a, key=lambda slab: slab.offsets[axis]):
        while waiting and waiting[-1].offsets[axis] < _ends(first)[axis]:
            near.append(waiting.pop())
        near = [second for second in near if _ends(second)[axis] > first.offsets[axis]]
        yield from ((first, second) for second in near)


def _ends(slab: Slab) -> Shape:
    return tuple(at + size for at, size in zip(slab.offsets, slab.sizes, strict=True))


def _permuted(slab: Slab, order: list[int]) -> Slab:
    offsets, sizes, strides = (tuple(each[axis] for axis in order) for each in (slab.offsets, slab.sizes, slab.strides))
    return replace(slab, offsets=offsets, sizes=sizes, strides=strides)


def _tiles(corner: Shape, sizes: Shape, strides: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Halves the axis that reaches furthest in a file, so that a tensor and its transpose are both read in runs."""
    if math.prod(sizes) <= _TILE:
        yield corner, sizes
        return
    axis = max(range(len(sizes)), key=lambda axis: (sizes[axis] - 1) * max(strides[axis], 1))
    half = sizes[axis] // 2
    for at, size in ((corner[axis], half), (corner[axis] + half, sizes[axis] - half)):
        yield from _tiles((*corner[:axis], at, *corner[axis + 1 :]), (*sizes[:axis], size, *sizes[axis + 1 :]), strides)
