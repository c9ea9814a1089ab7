"""Tells, at a glance, what a file of tensors holds. `inspect` would read all of it."""

from __future__ import annotations

import contextlib
import enum
import os
import pickletools
import re
import zipfile
from collections.abc import Iterator

from fsdplint.checkpoints.names import MODEL

_SUFFIXES = (".ckpt", ".distcp", ".npz", ".pickle", ".pkl", ".pt", ".pth", ".safetensors")
_MAGIC = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # `torch.save`'s archive, and its older format
_ARCHIVES = (".egg", ".jar", ".whl", ".xlsx", ".zip")
_POSITION = re.compile(r"(\w+_)?(epochs?|steps?|iters?|iterations?)(_\w+)?", re.IGNORECASE)
_MOMENTS = re.compile(r"(^|\.)(param_groups|exp_avg|momentum_buffer)(\.|$)")
_MOST_BYTES = 4 << 20
DCP_INDEX = ".metadata"


class Holds(enum.IntEnum):
    TENSORS = 0
    POSITION = 1  # a step or an epoch besides
    OPTIMIZER = 2


def is_tensor_file(name: str, path: str) -> bool:
    """`path` is where the content of the file of this name lies."""
    if name.lower().endswith((*_SUFFIXES, *_ARCHIVES, DCP_INDEX)):
        return not name.lower().endswith(_ARCHIVES)
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(4) in _MAGIC
    return False


def holds(path: str) -> Holds:
    found = Holds.TENSORS
    for key in _keys(path):
        if _MOMENTS.search(key):
            return Holds.OPTIMIZER
        found = Holds.POSITION if _POSITION.fullmatch(key) else found
    return found


def holds_model(name: str, path: str) -> bool:
    """An optimizer's own file may name the weights too."""
    is_optimizers = "opt" in os.path.basename(name).lower()
    return any(MODEL.fullmatch(key) or (key.endswith("weight") and not is_optimizers) for key in _keys(path))


def _keys(path: str) -> Iterator[str]:
    """The strings in its pickle, none of which is run."""
    with contextlib.suppress(OSError, ValueError, StopIteration, zipfile.BadZipFile):
        yield from (key for _, key, _ in pickletools.genops(_pickle(path)) if isinstance(key, str))


def _pickle(path: str) -> bytes:
    if not zipfile.is_zipfile(path):
        with open(path, "rb") as file:
            return file.read(_MOST_BYTES)
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if os.path.basename(name) == "data.pkl")
        with archive.open(name) as member:
            return member.read(_MOST_BYTES)
