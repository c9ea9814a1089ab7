"""Short strings that are equal when tensors are equal bit for bit."""

from __future__ import annotations

import ctypes
import dataclasses
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime import private


def digest(tensors: Iterable[Tensor]) -> str:
    check = 0
    for tensor in tensors:
        for plain in _plain(tensor):
            check = zlib.crc32((ctypes.c_char * plain.nbytes).from_address(plain.data_ptr()), check)
    return f"{check:08x}"


def text_digest(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def magnitude(tensors: Iterable[Tensor]) -> float:
    """For telling a difference in rounding from any other."""
    return sum(float(plain.abs().sum(dtype=torch.float64)) for tensor in tensors for plain in _plain(tensor))


def is_zero(tensor: Tensor) -> bool:
    return not any(plain.reshape(-1).view(torch.uint8).any() for plain in _plain(tensor))


def storages(tensor: Tensor) -> set[int]:
    return {plain.untyped_storage().data_ptr() for plain in _plain(tensor)}


def tensors_in(value: Any, depth: int = 5) -> Iterator[Tensor]:
    """In a batch, or in a module's arguments or result."""
    if isinstance(value, Tensor):
        yield value
    elif private.is_a(value, "numpy:ndarray"):
        yield torch.frombuffer(bytearray(value.tobytes() if value.dtype != object else b"") + b"0", dtype=torch.uint8)
    elif depth:
        for item in _items(value):
            yield from tensors_in(item, depth - 1)


def _items(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):  # the order of its keys may follow the process's hash seed
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, list | tuple):
        return value
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    return [getattr(value, field.name, None) for field in dataclasses.fields(value)] if is_record else ()  # type: ignore[arg-type]


def _plain(tensor: Tensor) -> Iterator[Tensor]:
    for part in private.rehearsing.local(tensor):
        part = part.detach()
        if part.is_nested:
            yield from (plain for each in part.unbind() for plain in _plain(each))
        elif part.layout != torch.strided:
            yield part.to_dense()
        elif part.is_quantized:
            yield part.int_repr()
        elif part.is_cpu and part.numel() and part.untyped_storage().nbytes():  # FSDP frees what it has gathered
            yield part.resolve_conj().contiguous()
