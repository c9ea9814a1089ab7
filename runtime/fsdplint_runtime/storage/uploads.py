"""Writes to an object store. An object appears whole, or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage.locations import key, requesting

_PIECE = 8 << 20  # the driver copies whatever it is given at once
_HELD_BACK = 64
_AT_ONCE = 16


class Upload:
    """A file that can only grow. Its last bytes are held back, so that they can still be replaced."""

    def __init__(self, path: Path, stream: Any) -> None:
        self._path, self._stream, self._tail = path, stream, b""

    def write(self, data: bytes | memoryview) -> None:
        pending = data if len(data) >= _HELD_BACK else self._tail + bytes(data)
        with writing(self._path):
            if pending is data:
                self._stream.write(self._tail)
            body = memoryview(pending)[:-_HELD_BACK]
            for start in range(0, len(body), _PIECE):
                self._stream.write(body[start : start + _PIECE])
        self._tail = bytes(pending[-_HELD_BACK:])

    def seek(self, offset: int, whence: int) -> None:
        assert whence == os.SEEK_END and -len(self._tail) <= offset < 0
        self._tail = self._tail[:offset]

    def finish(self) -> None:
        with writing(self._path):
            self._stream.write(self._tail)
            self._stream.close()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Any]:
    try:
        with requesting(path, "write") as fs:
            yield fs
    except FileNotFoundError as error:  # the bucket
        raise CheckpointError(f"cannot write {path}: {error}") from error


@contextlib.contextmanager
def uploading(path: Path) -> Iterator[Upload]:
    with writing(path) as fs:
        stream = fs.open(key(path), "wb")
    try:
        yield (upload := Upload(path, stream))
        upload.finish()
    except BaseException:
        with contextlib.suppress(Exception):
            stream.closed = True  # closing it, which its finalizer does too, would publish the part that was written
            stream.discard()
        raise


def put(path: Path, data: bytes) -> None:
    with writing(path) as fs:
        fs.pipe_file(key(path), data)


def delete(*paths: Path) -> None:
    """One request each: fsspec's `rm` reads names as patterns, and says nothing of those that it was refused."""

    def remove(path: Path) -> None:
        with contextlib.suppress(FileNotFoundError), requesting(path, "delete") as fs:
            fs.rm_file(key(path))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(remove, paths))


def abort_unfinished(path: Path, is_own: Callable[[str], bool]) -> None:
    """S3 keeps the parts of a killed upload, out of any listing, and charges for them.

    `is_own` is given the rest of each key that starts with the path's. The credentials may not allow this.
    """
    with contextlib.suppress(CheckpointError, OSError), requesting(path, "clean") as fs:
        if hasattr(fs, "abort_mpu"):
            bucket, prefix, _ = fs.split_path(key(path))
            for upload in fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix).get("Uploads", ()):
                if is_own(upload["Key"].removeprefix(prefix)):
                    fs.abort_mpu(bucket, upload["Key"], upload["UploadId"])
