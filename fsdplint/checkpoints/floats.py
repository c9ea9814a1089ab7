"""Counts NaN and infinite values in raw little-endian tensor data, a block at a time.

The top byte of a float holds most of its exponent, so one slice and a search clear a block of ordinary weights.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tally:
    nan: int = 0
    infinite: int = 0

    def __bool__(self) -> bool:
        return bool(self.nan or self.infinite)

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.nan + other.nan, self.infinite + other.infinite) if other else self


FINITE = Tally()


@dataclass(frozen=True)
class _Layout:
    """A value is not finite when `bits & mask == special`."""

    size: int
    mask: int
    special: int
    has_infinity: bool = True


_LAYOUTS = {
    **dict.fromkeys(("float64", "complex128"), _Layout(8, 0x7FF << 52, 0x7FF << 52)),
    **dict.fromkeys(("float32", "complex64"), _Layout(4, 0xFF << 23, 0xFF << 23)),
    **dict.fromkeys(("float16", "complex32"), _Layout(2, 0x7C00, 0x7C00)),
    "bfloat16": _Layout(2, 0x7F80, 0x7F80),
    "float8_e5m2": _Layout(1, 0x7C, 0x7C),
    "float8_e4m3fn": _Layout(1, 0x7F, 0x7F, has_infinity=False),
    "float8_e8m0fnu": _Layout(1, 0xFF, 0xFF, has_infinity=False),
    **dict.fromkeys(("float8_e4m3fnuz", "float8_e5m2fnuz"), _Layout(1, 0xFF, 0x80, has_infinity=False)),
}
_TOP_BYTES = {
    dtype: bytes(top for top in range(256) if (top << shift ^ layout.special) & layout.mask < 1 << shift)
    for dtype, layout in _LAYOUTS.items()
    for shift in [8 * layout.size - 8]
}


def is_float(dtype: str | None) -> bool:
    return dtype in _LAYOUTS


def tally(block: bytes, dtype: str | None) -> Tally:
    """`block` begins at an element. The two parts of a complex number count apart."""
    if dtype not in _LAYOUTS:
        return FINITE
    layout = _LAYOUTS[dtype]
    if not any(map(block[layout.size - 1 :: layout.size].__contains__, _TOP_BYTES[dtype])):
        return FINITE
    special = _matches(block, layout.size, layout.mask, layout.special)
    all_but_sign = (1 << 8 * layout.size - 1) - 1
    infinite = _matches(block, layout.size, all_but_sign, layout.special) if special and layout.has_infinity else 0
    return Tally(special - infinite, infinite)


def _matches(block: bytes, size: int, mask: int, wanted: int) -> int:
    """How many elements have `bits & mask == wanted`. Each is one byte of a big integer, to keep the loops in C."""
    found = -1
    for place in range(size):
        if byte_mask := mask >> 8 * place & 0xFF:
            flags = block[place::size].translate(_flags(byte_mask, wanted >> 8 * place & 0xFF))
            if 1 not in flags:
                return 0
            if 0 in flags:
                found &= int.from_bytes(flags, "little")
    return len(block) // size if found < 0 else found.bit_count()


@functools.cache
def _flags(mask: int, wanted: int) -> bytes:
    return bytes(byte & mask == wanted for byte in range(256))
