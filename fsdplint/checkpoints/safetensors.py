"""Reads a safetensors file: the length of a JSON header, the header, and the bytes of the tensors."""

from __future__ import annotations

import itertools
import json
from dataclasses import replace
from typing import IO

from fsdplint.checkpoints.contents import CUT, DAMAGED, Checkpoint, Entry, Key, Place, Problem, Slab, container
from fsdplint.checkpoints.entries import Describer, key_of
from fsdplint.checkpoints.files import blocks, size_of
from fsdplint.checkpoints.floats import FINITE, is_float, tally
from fsdplint.checkpoints.limits import Limits, past_limit
from fsdplint.checkpoints.tensors import counts, dense, row_major

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def is_safetensors(head: bytes) -> bool:
    # The format caps its header at 100 MB, so the high half of the length is zero.
    return head[4:9] == b"\0\0\0\0{"


def read_safetensors(stream: IO[bytes], origin: Place, limits: Limits, describer: Describer) -> Checkpoint:
    checkpoint = Checkpoint("safetensors file")
    checkpoint.note("The safetensors format has no checksum, so a flipped bit cannot be found.")
    size, length = size_of(stream), int.from_bytes(stream.read(8), "little")
    needed = 8 + length
    if needed <= size:
        if length > limits.pickle_bytes:
            raise past_limit("its header", limits.pickle_bytes, "bytes")
        try:
            header = json.loads(stream.read(length))
            metadata, tensors = header.pop("__metadata__", None), _tensors(header)
        except (ValueError, RecursionError):
            checkpoint.problems.append(Problem(DAMAGED, "its header cannot be read"))
            return checkpoint
        describer.count(len(tensors))
        children = [
            (key, _placed(_scanned(entry, stream, needed + place.start, size), origin.after(needed + place.start)))
            for key, entry, place in tensors
        ]
        checkpoint.root = replace(container("dict", children), source=metadata)
        needed += max((place.stop for *_, place in tensors), default=0)
    if size < needed:
        checkpoint.problems.append(Problem(CUT, f"the file ends after {size:,} of {needed:,} bytes"))
    elif size > needed:
        checkpoint.problems.append(Problem(DAMAGED, f"{size - needed:,} bytes follow its last tensor"))
    return checkpoint


def _placed(entry: Entry, place: Place) -> Entry:
    shape = entry.shape or ()
    return replace(entry, slabs=lambda: [Slab(place, (0,) * len(shape), shape, row_major(shape))])


def _scanned(entry: Entry, stream: IO[bytes], start: int, size: int) -> Entry:
    if not is_float(entry.dtype) or start + entry.bytes > size:
        return entry
    stream.seek(start)
    return replace(entry, non_finite=sum((tally(block, entry.dtype) for block in blocks(stream, entry.bytes)), FINITE))


def _tensors(header: dict[str, object]) -> list[tuple[Key, Entry, range]]:
    """Each with its place in the data."""
    tensors = []
    for name, description in header.items():
        match description:
            case {"dtype": str(dtype), "shape": size, "data_offsets": [int(first), int(last)]} if (
                shape := counts(size)
            ) is not None and 0 <= first <= last < 2**63:
                entry = dense("Tensor", _DTYPES.get(dtype, dtype[:20]), shape)
                if dtype in _DTYPES and entry.bytes != last - first:
                    raise ValueError("a tensor's size does not fit its shape")
                tensors.append((key_of(name), entry, range(first, last)))
            case _:
                raise ValueError("not a tensor")
    places = sorted((place.start, place.stop) for *_, place in tensors)
    if any(end != start for (_, end), (start, _) in itertools.pairwise([(0, 0), *places])):
        raise ValueError("the tensors overlap, or leave a gap")
    return tensors
