"""Reads a box of a tensor's elements in row-major order, however its strides lay them out."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Literal

from fsdplint.checkpoints.contents import Place, Shape, Slab
from fsdplint.checkpoints.files import open_file
from fsdplint.checkpoints.limits import Refusal, Unlocated
from fsdplint.checkpoints.pickles import Built, Global, named
from fsdplint.checkpoints.tensors import DTYPE_BYTES, row_major, storage, tensor

_UNITS: dict[int, Literal["B", "H", "I", "Q"]] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_MOST_WASTE = 8  # times the bytes wanted that one read may take, in place of several reads
_MOST_WRAPPERS = 6


def bare(value: object) -> Built | None:
    """The call that makes a plain strided tensor, inside any parameter or subclass."""
    for _ in range(_MOST_WRAPPERS):
        if not isinstance(value, Built):
            break
        match value.name.removeprefix("torch._utils._rebuild_"), value.args:
            case "tensor" | "tensor_v2" | "tensor_v3", _:
                return value
            case "parameter" | "parameter_with_state" | "device_tensor_from_cpu_tensor", (inner, *_):
                value = inner
            case "torch._tensor._rebuild_from_type_v2", (maker, Global(), tuple(args), _):
                value = Built(maker, args)
            case _:
                break
    return None


def pickled_slab(value: object, places: Mapping[str, Place]) -> Slab:
    """For a pickled tensor or storage that has elements."""
    if (stored := storage(value)) is not None and stored.key in places:
        return Slab(places[stored.key], (0,), (stored.count,), (1,))
    if (plain := bare(value)) is None or (entry := tensor(plain)) is None:
        raise Unlocated("it is not stored as a plain tensor")
    if any(named(plain.args[-1]).get(bit) for bit in ("conj", "neg")):
        raise Unlocated("it was saved as a conjugated or negated view; save it after `resolve_conj().resolve_neg()`")
    if not entry.views or (view := entry.views[0]).storage not in places:
        raise Unlocated("its values are not in the file")
    first = places[view.storage].after(view.offset * DTYPE_BYTES[view.dtype])
    return Slab(first, (0,) * len(view.shape), view.shape, view.strides)


@contextlib.contextmanager
def opened(slab: Slab) -> Iterator[IO[bytes]]:
    if isinstance(slab.data, bytes):
        yield io.BytesIO(slab.data)
        return
    with open_file(slab.data.file) as stream:
        if slab.data.record is None:
            yield stream
        else:
            with zipfile.ZipFile(stream).open(slab.data.record) as record:
                yield record


def read_box(stream: IO[bytes], slab: Slab, corner: Shape, sizes: Shape, width: int) -> bytes:
    """`corner` counts in the whole tensor, and `width` is the bytes of an element."""
    first = sum((at - offset) * step for at, offset, step in zip(corner, slab.offsets, slab.strides, strict=True))
    origin = (0 if isinstance(slab.data, bytes) else slab.data.start) + first * width
    axes = sorted((axis for axis, count in enumerate(sizes) if count > 1), key=slab.strides.__getitem__)
    span = wanted = 1
    while axes and (wider := span + (sizes[axes[0]] - 1) * slab.strides[axes[0]]) <= (
        _MOST_WASTE * wanted * sizes[axes[0]]
    ):
        span, wanted = wider, wanted * sizes[axes.pop(0)]
    runs = []
    for start in _starts([(sizes[axis], slab.strides[axis]) for axis in reversed(axes)]):
        stream.seek(origin + start * width)
        runs.append(stream.read(span * width))
        if len(runs[-1]) < span * width:
            raise Refusal("a file ends inside a tensor's data: it is cut, or changed while it was read")
    strides = list(slab.strides)
    for axis in axes:
        strides[axis], span = span, span * sizes[axis]
    return _in_order(b"".join(runs), sizes, tuple(strides), width)


def _starts(axes: list[tuple[int, int]]) -> Iterator[int]:
    """The position of each element along axes of these counts and strides."""
    return map(sum, itertools.product(*([step * index for index in range(count)] for count, step in axes)))


def _in_order(data: bytes, sizes: Shape, strides: Shape, width: int) -> bytes:
    if width not in _UNITS:  # complex128, as two halves
        return _in_order(data, (*sizes, 2), (*(2 * step for step in strides), 1), width // 2)
    axes = sorted(axis for axis in zip(sizes, strides, row_major(sizes), strict=True) if axis[0] > 1)
    if all(step == wanted for _, step, wanted in axes):
        return data
    # Slices along the longest axis keep the loop in C.
    count, step, wanted = axes.pop()
    source = memoryview(data).cast(_UNITS[width])
    target = memoryview(bytearray(math.prod(sizes) * width)).cast(_UNITS[width])
    sources, targets = _starts([(n, each) for n, each, _ in axes]), _starts([(n, each) for n, _, each in axes])
    for start, end in zip(sources, targets, strict=True):
        if step:
            line = source[start : start + count * step : step]
        else:
            line = memoryview(source[start : start + 1].tobytes() * count).cast(_UNITS[width])
        target[end : end + count * wanted : wanted] = line
    return target.tobytes()
