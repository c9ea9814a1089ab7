"""The folders in which `preflight` writes. Each has the time of its making in its name, since a prefix has none."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import disk, locations, uploads
from fsdplint_runtime.storage.places import new_token

_NAME = re.compile(r"\.fsdplint-preflight-(\d+)-[0-9a-f]{12}")
_ABANDONED = 24 * 3600  # seconds; a younger folder may belong to another job that shares the directory


def new(parent: Path) -> Path:
    sweep(parent, _ABANDONED)
    folder = parent / f".fsdplint-preflight-{int(time.time())}-{new_token()}"
    if not locations.is_remote(folder):
        disk.make_directory(folder)
    return folder


def sweep(parent: Path, age: float | None = None) -> None:
    for name in filter(None, map(_NAME.fullmatch, locations.entries(parent))):
        if age is None or time.time() - int(name[1]) > age:
            remove(parent / name[0])


def remove(folder: Path) -> None:
    """Whatever cannot be removed now, a later sweep tries again."""
    if not locations.is_remote(folder):
        disk.remove(folder)
        return
    with contextlib.suppress(CheckpointError):
        uploads.abort_unfinished(folder, lambda rest: rest.startswith("/"))
        _remove_objects(folder)


def _remove_objects(folder: Path) -> None:
    found = locations.entries(folder)
    for name in (name for name, size in found.items() if size is None):
        _remove_objects(folder / name)
    uploads.delete(*(folder / name for name, size in found.items() if size is not None))
