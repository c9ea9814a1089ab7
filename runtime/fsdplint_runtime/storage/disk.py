"""File system calls, made to last through a power cut and to see through an NFS client's cache."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import shutil
import sys
from pathlib import Path

_AT_CWD, _EXCHANGE = -100, 2


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step, where the system and the file system can."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return renameat2 is not None and renameat2(_AT_CWD, bytes(one), _AT_CWD, bytes(other), _EXCHANGE) == 0


def refresh(path: Path) -> None:
    """An NFS client remembers for up to a minute what a name was, or that it was missing. Opening the directory that
    holds the name makes it ask the server again."""
    for folder in (*reversed(path.parents), path):
        with contextlib.suppress(OSError):
            os.scandir(folder).close()


def make_directory(path: Path) -> None:
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        sync_directory(folder.parent)


def sync_directory(path: Path) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some network mounts have no such call
            raise
    finally:
        os.close(descriptor)


def copy_access(old: Path, new: Path) -> None:
    """The group and the mode, as far as the user and the file system may set them."""
    with contextlib.suppress(OSError):
        shutil.chown(new, group=old.stat().st_gid)
    with contextlib.suppress(OSError):
        shutil.copymode(old, new)


def remove(path: Path) -> None:
    """Whatever cannot be removed now, the next save tries again."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()
