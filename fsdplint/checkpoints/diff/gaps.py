"""Measures how far two blocks of tensor data are apart. NaN equals NaN, and 0.0 equals -0.0."""

from __future__ import annotations

import functools
import importlib
import math
from dataclasses import dataclass
from typing import Any

from fsdplint.checkpoints.elements import CODES, TABLED, UNSIGNED, decode, is_numeric, table
from fsdplint.checkpoints.tensors import DTYPE_BYTES

_EXACT_AS_FLOATS = {*TABLED, *CODES} - {"int64", "uint64"}


@dataclass(frozen=True)
class Gap:
    differing: int = 0
    non_finite: int = 0  # of those, how many are NaN or infinite on a side
    largest: float | None = None  # among the others

    def __add__(self, other: Gap) -> Gap:
        largest = max((each for each in (self.largest, other.largest) if each is not None), default=None)
        return Gap(self.differing + other.differing, self.non_finite + other.non_finite, largest)


def measure(a: bytes, a_dtype: str, b: bytes, b_dtype: str) -> Gap:
    if a_dtype == b_dtype and a == b:
        return Gap()
    if {a_dtype, b_dtype} <= _EXACT_AS_FLOATS and (numpy := _numpy()):
        return _with_numpy(numpy, _array(numpy, a, a_dtype), _array(numpy, b, b_dtype))
    pairs = zip(decode(a, a_dtype), decode(b, b_dtype), strict=True)
    gaps = [x - y for x, y in pairs if x != y and (x == x or y == y)]
    if "complex" in a_dtype + b_dtype:
        gaps = [math.hypot(gap.real, gap.imag) for gap in gaps]  # `abs` raises on overflow
    finite = list(filter(math.isfinite, map(abs, gaps)))
    return Gap(len(gaps), len(gaps) - len(finite), max(finite, default=None) if is_numeric(a_dtype) else None)


@functools.cache
def _numpy() -> Any:
    """It is many times faster, but the linter does not depend on it."""
    try:
        return importlib.import_module("numpy")
    except ImportError:
        return None


@functools.cache
def _table(numpy: Any, dtype: str) -> Any:
    return numpy.array(table(dtype))


def _array(numpy: Any, data: bytes, dtype: str) -> Any:
    if dtype in TABLED:
        return _table(numpy, dtype).take(numpy.frombuffer(data, f"<{UNSIGNED[DTYPE_BYTES[dtype]]}"))
    return numpy.frombuffer(data, f"<{CODES[dtype]}")


def _with_numpy(numpy: Any, a: Any, b: Any) -> Gap:
    with numpy.errstate(all="ignore"):
        gaps = numpy.subtract(a, b, dtype="float64")
        numpy.abs(gaps, out=gaps)
        non_finite = 0
        if not math.isfinite(gaps.max()):
            odd = ~numpy.isfinite(gaps)
            non_finite = int(numpy.count_nonzero(odd & (a != b) & ((a == a) | (b == b))))
            gaps[odd] = 0
    return Gap(int(numpy.count_nonzero(gaps != 0)) + non_finite, non_finite, float(gaps.max()) or None)
