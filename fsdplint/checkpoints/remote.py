"""Lets the readers treat a URL as a path on disk: each folder is listed once, and files are read by ranges.

fsspec's `exists`, `isdir` and `glob` answer "no" when a request fails, which would read as a missing shard. So this
asks it only for `info`, `ls` and `cat_file`, which raise.
"""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import io
import os
import stat
import zlib
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from fsdplint.checkpoints.files import Seekable
from fsdplint_rules.urls import UnusableUrl, as_path, is_url, masked

_PAGE = 2**16  # bytes: the least that a request fetches
_MOST_AHEAD, _MOST_KEPT = 2**8, 2**10  # pages


class StoreError(Exception):
    """It is no `OSError` or `Refusal`, so that no reader takes a failed request for damage. It holds no secret."""


class Changed(StoreError):
    def __init__(self, path: object) -> None:
        super().__init__(f"cannot read {path}: it was replaced or deleted while it was read")


def locate(text: str) -> Path:
    if not is_url(text):
        return Path(text)
    with _asking(text):
        path = as_path(text)
        if not hasattr(path, "fs"):  # file://
            return path
        store = _Store(path)
    return cast(Path, RemotePath(store.root, store))


def has_changed(path: Path) -> bool:
    """Lists it anew. Unlike a file that is open, an object may be replaced between two reads."""
    if not isinstance(path, RemotePath):
        return False
    before = {file: file.stat() for file in path.files()}
    forget(path)
    return before != {file: file.stat() for file in path.files()}


def forget(path: Path) -> None:
    """The next question about it, or about what lies beside it, goes to the store."""
    if isinstance(path, RemotePath):
        listings = path.store.listings
        for key in [key for key in listings if key == path.parent.key or f"{key}/".startswith(f"{path.key}/")]:
            del listings[key]
        path.store.top.clear()


def known_crc32(stream: IO[bytes], length: int) -> tuple[int, int]:
    """How many of the first `length` bytes need not be fetched again for their checksum, and that checksum."""
    if not isinstance(raw := getattr(stream, "raw", None), _Object):
        return 0, 0
    pages = min(length // _PAGE, len(raw.checksums) - 1)
    return pages * _PAGE, raw.checksums[pages]


@contextlib.contextmanager
def _asking(url: object) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except UnusableUrl as error:
        raise StoreError(str(error)) from None
    except Exception as error:  # each driver has classes of its own
        cause = masked(getattr(error, "strerror", None) or str(error) or type(error).__name__)
        if isinstance(error, FileNotFoundError) and "bucket does not exist" not in cause:
            raise
        what = "access was refused; check the credentials" if isinstance(error, PermissionError) else "a request failed"
        raise StoreError(f"cannot read {url}: {what}: {' '.join(cause.split())}") from None


@dataclass(frozen=True)
class _Status:
    """What the readers use of `os.stat_result`."""

    st_mode: int
    st_size: int = 0
    st_mtime_ns: int = 0
    etag: object = None  # a store's clock may count whole seconds


def _status(info: dict[str, Any]) -> _Status:
    if info["type"] == "directory":
        return _Status(stat.S_IFDIR)
    if info.get("size") is None:
        raise OSError("the server does not tell its size")
    time = next(filter(None, map(info.get, ("LastModified", "last_modified", "mtime", "created"))), 0)
    seconds = time.timestamp() if isinstance(time, datetime) else time if isinstance(time, (int, float)) else 0
    return _Status(stat.S_IFREG, info["size"], int(seconds * 1e9), info.get("ETag"))


class _Store:
    """A driver, and what it has answered about one URL."""

    def __init__(self, url: Any) -> None:
        self.fs, self.root = url.fs, url.path.rstrip("/")
        self.before, _, self.after = str(url).rstrip("/").rpartition(self.root or "/")
        self.top: dict[str, _Status | None] = {}
        self.listings: dict[str, dict[str, _Status]] = {}
        self.pages: OrderedDict[tuple[str, _Status, int], bytes] = OrderedDict()  # the least recently used first
        self.checksums: dict[tuple[str, _Status], list[int]] = {}

    def status(self, path: RemotePath) -> _Status | None:
        # Credentials may cover the URL, and not the folder that it lies in.
        if path.key != self.root and path.parent != path:
            return self.listing(path.parent).get(path.name)
        if path.key not in self.top:
            try:
                with _asking(path):
                    self.top[path.key] = _status(self.fs.info(path.key or "/"))
            except FileNotFoundError:
                self.top[path.key] = None
        return self.top[path.key]

    def listing(self, path: RemotePath) -> dict[str, _Status]:
        """It is empty for anything but a folder."""
        if path.key not in self.listings:
            found = {}
            if path.parent.key not in self.listings or path.is_dir():
                with contextlib.suppress(FileNotFoundError), _asking(path):
                    for info in self.fs.ls(path.key or "/", detail=True):
                        # Some tools store an empty object for the folder itself.
                        if (key := info["name"].strip("/")) != path.key.strip("/"):
                            found[key.rpartition("/")[2]] = _status(info)
            self.listings[path.key] = found
        return self.listings[path.key]


@dataclass(frozen=True, order=True)
class RemotePath:
    """What the readers use of `Path`. `UPath` would take a name in a checkpoint's index for a URL of its own."""

    key: str
    store: _Store = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.store.before}{self.key}{self.store.after}"

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath("/".join((self.key, *PurePosixPath(name).parts)), self.store)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> RemotePath:
        """A bucket or a host is its own parent."""
        above, slash, _ = self.key.rpartition("/")
        return RemotePath(above, self.store) if slash and not above.endswith("/") else self

    def resolve(self) -> RemotePath:
        return self

    absolute = resolve

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self.store.status(self) is not None

    def is_dir(self) -> bool:
        return self.exists() and stat.S_ISDIR(self.stat().st_mode)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def stat(self) -> _Status:
        if (status := self.store.status(self)) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        return status

    def lstat(self) -> _Status:
        """A folder has no time of its own, so it gets that of its newest file."""
        return max((file.stat() for file in self.files()), key=lambda status: status.st_mtime_ns, default=self.stat())

    def iterdir(self) -> Iterator[RemotePath]:
        return (RemotePath(f"{self.key}/{name}", self.store) for name in self.store.listing(self))

    def glob(self, pattern: str) -> Iterator[RemotePath]:
        return (path for path in self.iterdir() if fnmatch.fnmatchcase(path.name, pattern))

    def files(self) -> list[RemotePath]:
        """Itself, or all below it."""
        return [self] if self.is_file() else [file for path in self.iterdir() for file in path.files()]

    def open(self, mode: str = "rb") -> IO[bytes]:
        return io.BufferedReader(_Object(self))

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()


class _Object(Seekable):
    """Its pages outlast it, since the readers open a file many times."""

    def __init__(self, path: RemotePath) -> None:
        self._path, self._status = path, path.stat()
        super().__init__(self._status.st_size)
        self.checksums = path.store.checksums.setdefault((path.key, self._status), [0])  # of the first N pages

    def _read(self, start: int, length: int) -> bytes:
        pages, (number, offset) = self._path.store.pages, divmod(start, _PAGE)
        if (key := self._key(number)) not in pages:
            self._fetch(number, -(-(offset + length) // _PAGE))
        pages.move_to_end(key)
        if number == len(self.checksums) - 1:
            self.checksums.append(zlib.crc32(pages[key], self.checksums[-1]))
        return pages[key][offset : offset + length]

    def _key(self, number: int) -> tuple[str, _Status, int]:
        return self._path.key, self._status, number

    def _fetch(self, first: int, wanted: int) -> None:
        """Reads as far ahead as the pages behind it reach. So a stream takes few requests, and a seek few bytes."""
        pages = self._path.store.pages
        behind = next((n for n in range(_MOST_AHEAD) if self._key(first - 1 - n) not in pages), _MOST_AHEAD)
        most = min(max(wanted, behind), _MOST_AHEAD)
        count = next((n for n in range(most) if self._key(first + n) in pages), most)
        start, end = first * _PAGE, min((first + count) * _PAGE, self._length)
        try:
            with _asking(self._path):
                data = self._path.store.fs.cat_file(self._path.key, start=start, end=end)
        except FileNotFoundError:
            raise Changed(self._path) from None
        if len(data) > end - start:
            raise StoreError(f"cannot read {self._path}: the server does not send parts of a file")
        if len(data) < end - start:
            raise Changed(self._path)
        for number, at in enumerate(range(0, len(data), _PAGE), first):
            pages[self._key(number)] = data[at : at + _PAGE]
        while len(pages) > _MOST_KEPT:
            pages.popitem(last=False)
