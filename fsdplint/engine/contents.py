"""The bytes of files as one check sees them."""

from __future__ import annotations

import errno
import hashlib
import os
import stat
import time
from collections.abc import Mapping

from fsdplint.syntax.source import MAX_BYTES

# A notebook is mostly outputs, and a JSON file past this size is a data set.
_LIMITS = {".py": MAX_BYTES, ".ipynb": 128 << 20, ".json": 1 << 20}
_OTHER_LIMIT = 16 << 20
_KEPT_BYTES = 128 << 20
# Some file systems keep times to two seconds, so a file that new can change again and leave its stamp as it was.
_SETTLED_NS = 3 * 10**9

Stamps = dict[str, list[str]]  # by file: what `stat` said, and the digest that went with it


def digest_of(data: bytes | str) -> str:
    return hashlib.sha256(data.encode(errors="surrogatepass") if isinstance(data, str) else data).hexdigest()[:24]


class Contents:
    """`seen` holds the digest of every file that was asked about. `moved` says that one changed during the check."""

    def __init__(self, overlay: Mapping[str, bytes] | None = None, stamps: Stamps | None = None) -> None:
        self.seen: dict[str, str] = {}
        self.stamps: Stamps = {}
        self.moved = False
        self._overlay = dict(overlay or {})
        self._old_stamps = stamps or {}
        self._kept: dict[str, bytes] = {}
        self._room = _KEPT_BYTES

    def digest(self, file: str) -> str:
        """For a file that cannot be read, `!` and the reason."""
        if file not in self.seen and not self._recall(file):
            self.read_or_none(file)
        return self.seen[file]

    def is_unsaved(self, file: str) -> bool:
        return file in self._overlay

    def unchanged(self, digests: Mapping[str, str]) -> bool:
        return all(self.digest(file) == digest for file, digest in digests.items())

    def read(self, file: str) -> bytes:
        """Raises `OSError`."""
        if file in self._kept:
            return self._kept[file]
        try:
            data, stamp = self._load(file)
        except OSError as error:
            self.saw(file, f"!{error.strerror}")
            raise
        digest = digest_of(data)
        self.saw(file, digest)
        if stamp:
            self.stamps[file] = [stamp, digest]
        if len(data) <= self._room:
            self._room -= len(data)
            self._kept[file] = data
        return data

    def read_or_none(self, file: str) -> bytes | None:
        try:
            return self.read(file)
        except OSError:
            return None

    def saw(self, file: str, digest: str) -> None:
        self.moved = self.moved or self.seen.get(file, digest) != digest
        self.seen[file] = digest

    def _recall(self, file: str) -> bool:
        known = self._old_stamps.get(file)
        try:
            if known is None or file in self._overlay or known[0] != _stamp(os.stat(file)):
                return False
        except OSError:
            return False
        self.stamps[file], self.seen[file] = known, known[1]
        return True

    def _load(self, file: str) -> tuple[bytes, str | None]:
        if file in self._overlay:
            _check_size(file, len(self._overlay[file]))
            return self._overlay[file], None
        if "\0" in file:  # a path from a config file
            raise OSError(errno.EINVAL, "its name is not valid")
        now, status = time.time_ns(), os.stat(file)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would block
            raise OSError(errno.EINVAL, "it is not a regular file")
        _check_size(file, status.st_size)
        with open(file, "rb") as stream:
            data = stream.read()
        return data, _stamp(status) if now - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_NS else None


def _check_size(file: str, size: int) -> None:
    limit = _LIMITS.get(file[file.rfind(".") :], _OTHER_LIMIT)
    if size > limit:
        raise OSError(errno.EFBIG, f"it is larger than {limit >> 20} MiB")


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
