"""Tells whether two ranks hold the same tensor, without sending it."""

from __future__ import annotations

import ctypes
import zlib

import torch
from torch import Tensor

from fsdplint_runtime.live import subclasses

_WORD = 8
_ROW = 1021 * _WORD  # an odd number of words, so that one change in every word does not cancel out


def digest(tensor: Tensor) -> int:
    """Every byte counts. They are laid out as a table of words, and the checksum is of its row and column sums, which
    the tensor's own device works out at the speed of its memory."""
    crc = 0
    for leaf in subclasses.leaves(tensor).values():
        if not leaf.numel():
            continue
        data = (
            leaf.detach().resolve_conj().resolve_neg().contiguous().as_strided((leaf.numel(),), (1,)).view(torch.uint8)
        )
        size = len(data) - len(data) % _ROW
        pieces = [data[size:]]
        if size:
            table = (data[:size].clone() if data.storage_offset() % _WORD else data[:size]).view(torch.int64)
            table = table.view(-1, _ROW // _WORD)
            pieces += [table.sum(0).view(torch.uint8), table.sum(1).view(torch.uint8)]
        joined = torch.cat(pieces).cpu()
        crc = zlib.crc32((ctypes.c_char * joined.nbytes).from_address(joined.data_ptr()), crc)
    return crc
