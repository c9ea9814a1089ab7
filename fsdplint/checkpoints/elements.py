"""Turns raw little-endian tensor data into numbers."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

from fsdplint.checkpoints.tensors import DTYPE_BYTES

# As `struct` and NumPy both spell them.
CODES = {
    "bool": "?",
    "float32": "f",
    "float64": "d",
    **{f"int{bits}": code for bits, code in ((8, "b"), (16, "h"), (32, "i"), (64, "q"))},
    **{f"uint{bits}": code for bits, code in ((8, "B"), (16, "H"), (32, "I"), (64, "Q"))},
}
UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
_PARTS = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
# The bits of the mantissa, the exponent's bias, and the patterns that are NaN.
_FLOAT8 = {
    "float8_e4m3fn": (3, 7, (0x7F, 0xFF)),
    "float8_e4m3fnuz": (3, 8, (0x80,)),
    "float8_e5m2fnuz": (2, 16, (0x80,)),
}
TABLED = ("float16", "bfloat16", "float8_e5m2", "float8_e8m0fnu", *_FLOAT8)


def is_numeric(dtype: str) -> bool:
    """As against bits, and values that are packed or quantized."""
    return dtype in CODES or dtype in TABLED or dtype in _PARTS


def decode(data: bytes, dtype: str) -> Sequence[Any]:
    """What is not numeric comes as unsigned integers."""
    if dtype in _PARTS:
        parts = decode(data, _PARTS[dtype])
        return list(map(complex, parts[::2], parts[1::2]))
    width = DTYPE_BYTES[dtype]
    numbers = struct.unpack(f"<{len(data) // width}{CODES.get(dtype) or UNSIGNED[width]}", data)
    return list(map(table(dtype).__getitem__, numbers)) if dtype in TABLED else numbers


@functools.cache
def table(dtype: str) -> list[float]:
    """The value of each bit pattern of a float of one or two bytes."""
    return [_value(bits, dtype) for bits in range(256 ** DTYPE_BYTES[dtype])]


def _value(bits: int, dtype: str) -> float:
    if dtype == "bfloat16":
        return float(struct.unpack("<f", struct.pack("<I", bits << 16))[0])
    if dtype in ("float16", "float8_e5m2"):
        return float(struct.unpack("<e", struct.pack("<H", bits if dtype == "float16" else bits << 8))[0])
    if dtype == "float8_e8m0fnu":
        return math.nan if bits == 0xFF else math.ldexp(1, bits - 127)
    digits, bias, nans = _FLOAT8[dtype]
    exponent, mantissa = divmod(bits & 0x7F, 1 << digits)
    size = math.ldexp(mantissa + (1 << digits if exponent else 0), max(exponent, 1) - bias - digits)
    return math.nan if bits in nans else -size if bits & 0x80 else size
