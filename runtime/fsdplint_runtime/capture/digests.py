"""Tells whether two ranks hold the same tensor, without sending it."""

from __future__ import annotations

import ctypes
import zlib

import torch
from torch import Tensor

from fsdplint_runtime.live import subclasses

_WORD = 8
# A prime length, so that no two rows of a tensor line up, and an odd count, so that a sign changed in every word shows.
_ROW, _ROWS = 2039, 15
_BLOCK = _ROWS * _ROW * _WORD


def digest(tensor: Tensor) -> int:
    """Every byte counts. The tensor's own device first adds up the rows of each block of words, in one pass at the
    speed of its memory, and the checksum is of those sums."""
    crc = 0
    for leaf in subclasses.leaves(tensor).values():
        plain = leaf.detach().resolve_conj().resolve_neg().contiguous()
        data = plain.as_strided((plain.numel(),), (1,)).view(torch.uint8)
        size = len(data) - len(data) % _BLOCK
        if size:
            words = (data[:size].clone() if data.storage_offset() % _WORD else data[:size]).view(torch.int64)
            crc = _crc(words.view(-1, _ROWS, _ROW).sum(1), crc)
        crc = _crc(data[size:], crc)
    return crc


def _crc(tensor: Tensor, crc: int) -> int:
    data = tensor.cpu()
    return zlib.crc32((ctypes.c_char * data.nbytes).from_address(data.data_ptr()), crc) if data.numel() else crc
