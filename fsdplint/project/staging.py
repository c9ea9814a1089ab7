"""Writes a file beside its target, so that a rename can put it in place whole."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator


@contextlib.contextmanager
def staged(target: str, data: bytes, *, disposable: bool = False) -> Iterator[str]:
    """The path of a file that holds `data`, for `os.replace`. It is removed at the end if it is still there.

    Unless it is `disposable`, as a cache entry is, it is on the disk already, and has the target's owner and mode.
    """
    path = os.path.join(os.path.dirname(target), f".fsdplint-{os.urandom(6).hex()}.tmp")
    old = None if disposable or not os.path.exists(target) else os.stat(target)
    try:
        # Until it has the target's mode, it must not show others what the target hides from them.
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as stream:
            stream.write(data)
            if not disposable:
                stream.flush()
                os.fsync(stream.fileno())
        if old:
            if hasattr(os, "chown"):
                with contextlib.suppress(OSError):  # only root may give a file away
                    os.chown(path, old.st_uid, old.st_gid)
            os.chmod(path, stat.S_IMODE(old.st_mode))
        yield path
    finally:
        with contextlib.suppress(OSError):
            os.remove(path)
