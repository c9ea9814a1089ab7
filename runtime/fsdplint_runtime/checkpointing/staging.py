"""The host memory that a background save is written from."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor

from fsdplint_runtime.live import subclasses, tensor_info

_ALIGNMENT = 64
_PORTABLE = 1  # cudaHostRegisterPortable

K = TypeVar("K")


class Buffer:
    """One block, which every save uses again. Torch's own pinned memory would round each size up to a power of two."""

    def __init__(self) -> None:
        self._block: mmap.mmap | None = None
        self._pinned: int | None = None

    @torch.inference_mode(False)
    @torch.no_grad()
    def copies(self, tensors: Mapping[K, Tensor]) -> dict[K, Tensor]:
        """They hold until the next call."""
        distinct = {_identity(tensor): tensor for tensor in tensors.values()}
        devices = {tensor.device for tensor in distinct.values() if not tensor.is_cpu}
        gpu = next((device for device in devices if device.type == "cuda"), None)
        self._reserve(sum(map(_room, distinct.values())), gpu)
        made, offset = {}, 0
        for identity, tensor in distinct.items():
            made[identity] = self._view(tensor, offset).copy_(subclasses.values(tensor), non_blocking=tensor.is_cuda)
            offset += _room(tensor)
        for device in devices:
            if device.type == "cuda":
                torch.cuda.current_stream(device).synchronize()
        return {name: made[_identity(tensor)] for name, tensor in tensors.items()}

    def release(self) -> None:
        if self._pinned is not None:
            torch.cuda.cudart().cudaHostUnregister(self._pinned)  # type: ignore[no-untyped-call]
        self._block = self._pinned = None

    def _view(self, like: Tensor, offset: int) -> Tensor:
        if not like.numel():
            return torch.empty(like.shape, dtype=like.dtype, device="cpu")
        raw = torch.frombuffer(self._block, dtype=torch.uint8, count=like.numel() * like.dtype.itemsize, offset=offset)
        return raw.view(like.dtype).view(like.shape)

    def _reserve(self, size: int, gpu: torch.device | None) -> None:
        if size <= (0 if self._block is None else len(self._block)):
            return
        self.release()
        self._block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        # After the fork of a loader's worker, the next save would otherwise copy every page that it writes to.
        with contextlib.suppress(AttributeError, OSError):
            self._block.madvise(mmap.MADV_DONTFORK)
        if gpu is not None:
            self._pin(torch.frombuffer(self._block, dtype=torch.uint8).data_ptr(), size, gpu)

    def _pin(self, address: int, size: int, gpu: torch.device) -> None:
        """Where the driver refuses, the copies are only slower."""
        with torch.cuda.device(gpu):
            if int(torch.cuda.cudart().cudaHostRegister(address, size, _PORTABLE)) == 0:  # type: ignore[no-untyped-call]
                self._pinned = address
                return
            with contextlib.suppress(RuntimeError):  # the next kernel reports CUDA's last error, and clears it
                torch.ones(1, device=gpu)


def _identity(tensor: Tensor) -> object:
    """Equal for the two names of a tied weight."""
    is_plain = tensor_info.is_dense(tensor) and not (tensor.is_conj() or tensor.is_neg())
    return tensor_info.view_id(tensor) if is_plain else id(tensor)


def _room(tensor: Tensor) -> int:
    return -(-tensor.numel() * tensor.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
