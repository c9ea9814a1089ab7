"""A path on a mounted file system, or a URL in an object store, and the reads that are the same for both."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from fsdplint_rules import urls
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import disk

_READ_AHEAD = 16 << 20


def locate(path: object) -> Path:
    if not isinstance(path, str | bytes | os.PathLike) and not hasattr(path, "fs"):
        raise CheckpointError(f"the path must be the name of a file or a directory, or a URL, not {path!r}")
    if getattr(path, "storage_options", {}).keys() - {"use_listings_cache"}:  # they would be lost, and may be secret
        raise CheckpointError("give a store's options in the environment or in fsspec's configuration, not in the path")
    text = str(path) if hasattr(path, "fs") else os.fsdecode(path)  # type: ignore[arg-type]
    if not text:
        raise CheckpointError("the path must be the name of a file or a directory, or a URL, and it is empty")
    try:
        found = urls.as_path(text)
    except urls.UnusableUrl as error:
        raise CheckpointError(str(error)) from None
    return found if is_remote(found) else found.expanduser().absolute()


def is_remote(path: Path) -> bool:
    return hasattr(path, "fs")


def canonical(path: Path) -> str:
    return str(path).rstrip("/") if is_remote(path) else os.path.realpath(path)


@contextlib.contextmanager
def requesting(path: Path, verb: str) -> Iterator[Any]:
    """Gives the store's fsspec file system. Each driver has errors of its own, and only one means "not there"."""
    try:
        yield path.fs  # type: ignore[attr-defined]
    except (FileNotFoundError, CheckpointError):
        raise
    except Exception as error:
        hint = " Check the credentials, and what they allow." if _is_about_access(error) else ""
        raise CheckpointError(
            f"cannot {verb} {path}: {type(error).__name__}: {str(error).rstrip('.')}.{hint}"
        ) from error


def _is_about_access(error: Exception) -> bool:
    return isinstance(error, PermissionError) or "credential" in type(error).__name__.lower()


def key(path: Path) -> str:
    """A URL as its file system takes it."""
    return str(path.path)  # type: ignore[attr-defined]


def entries(directory: Path) -> dict[str, int | None]:
    """The size of each file in a directory, and None for anything else. Empty if it is no directory.

    A request that fails raises. fsspec's own `exists` and `isfile` would say no, and a job would start from step 0.
    """
    try:
        if not is_remote(directory):
            disk.refresh(directory)
            with os.scandir(directory) as found:
                return {entry.name: _size_of(entry) for entry in found}
        with requesting(directory, "list") as fs:
            listed = fs.ls(key(directory), detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    # A file lists itself, and so does the empty object that a store's console makes for a folder.
    inside = (each for each in listed if each["name"].strip("/") != key(directory).strip("/"))
    return {
        each["name"].rstrip("/").rpartition("/")[2]: each["size"] if each["type"] == "file" else None for each in inside
    }


def _size_of(entry: os.DirEntry[str]) -> int | None:
    try:
        return entry.stat().st_size if entry.is_file() else None
    except FileNotFoundError:
        return None


def size(file: Path) -> int | None:
    """None if there is no such file."""
    try:
        if is_remote(file):
            with requesting(file, "read") as fs:
                found = fs.info(key(file))
            return int(found["size"]) if found["type"] == "file" else None
        if not file.is_file():
            return None
        with file.open("rb") as stream:  # opening makes an NFS client ask the server, where `stat` may not
            return stream.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return None


def read(file: Path, start: int, length: int) -> bytes:
    """Fewer bytes if the file ends before."""
    if is_remote(file):
        with requesting(file, "read") as fs:
            return bytes(fs.cat_file(key(file), start=start, end=start + length)) if length else b""
    with file.open("rb") as stream:
        stream.seek(start)
        return stream.read(length)


def read_all(file: Path) -> bytes:
    with requesting(file, "read") if is_remote(file) else contextlib.nullcontext():
        return file.read_bytes()


@contextlib.contextmanager
def opened(file: Path) -> Iterator[BinaryIO]:
    """For reading from start to end."""
    if not is_remote(file):
        with file.open("rb") as stream:
            yield stream
        return
    with requesting(file, "read") as fs, fs.open(key(file), "rb", block_size=_READ_AHEAD) as stream:
        yield stream
