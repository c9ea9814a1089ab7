"""Reads a safetensors file: the length of a JSON header, the header, and the bytes of the tensors."""

from __future__ import annotations

import json
from typing import IO

from fsdplint.checkpoints.contents import CUT, DAMAGED, Checkpoint, Entry, Key, Problem, container
from fsdplint.checkpoints.entries import Describer, key_of
from fsdplint.checkpoints.files import size_of
from fsdplint.checkpoints.limits import Limits, past_limit
from fsdplint.checkpoints.tensors import counts, dense

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def is_safetensors(head: bytes) -> bool:
    # The format caps its header at 100 MB, so the high half of the length is zero.
    return head[4:9] == b"\0\0\0\0{"


def read_safetensors(stream: IO[bytes], limits: Limits, describer: Describer) -> Checkpoint:
    checkpoint = Checkpoint("safetensors file")
    checkpoint.note("The safetensors format has no checksum, so a flipped bit cannot be found.")
    size, length = size_of(stream), int.from_bytes(stream.read(8), "little")
    needed = 8 + length
    if needed <= size:
        if length > limits.pickle_bytes:
            raise past_limit("its header", limits.pickle_bytes, "bytes")
        try:
            children, data_bytes = _tensors(json.loads(stream.read(length)))
        except (ValueError, RecursionError):
            checkpoint.problems.append(Problem(DAMAGED, "its header cannot be read"))
            return checkpoint
        describer.count(len(children))
        checkpoint.root = container("dict", children)
        needed += data_bytes
    if size < needed:
        checkpoint.problems.append(Problem(CUT, f"the file ends after {size:,} of {needed:,} bytes"))
    elif size > needed:
        checkpoint.problems.append(Problem(DAMAGED, f"{size - needed:,} bytes follow its last tensor"))
    return checkpoint


def _tensors(header: dict[str, object]) -> tuple[list[tuple[Key, Entry]], int]:
    header.pop("__metadata__", None)
    children, end = [], 0
    for name, description in header.items():
        match description:
            case {"dtype": str(dtype), "shape": size, "data_offsets": [int(first), int(last)]} if (
                shape := counts(size)
            ) is not None and 0 <= first <= last < 2**63:
                entry = dense("Tensor", _DTYPES.get(dtype, dtype[:20]), shape)
                if dtype in _DTYPES and entry.bytes != last - first:
                    raise ValueError("a tensor's size does not fit its shape")
                children.append((key_of(name), entry))
                end = max(end, last)
            case _:
                raise ValueError("not a tensor")
    return children, end
