"""Reads `.metadata`, the index of a torch.distributed.checkpoint (DCP) directory."""

from __future__ import annotations

import marshal
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fsdplint.checkpoints import dcp_unpickler
from fsdplint.checkpoints.contents import Keys, Shape
from fsdplint.checkpoints.entries import key_of
from fsdplint.checkpoints.files import blocks, open_file, size_of
from fsdplint.checkpoints.limits import Limits, Refusal, past_limit


class BrokenIndex(Exception):
    """Its arguments are the file's name and what is wrong with it."""


@dataclass(frozen=True, eq=False)
class Item:
    """A tensor in chunks, or, with no shape, one pickled value."""

    name: str
    keys: Keys
    shape: Shape | None
    dtype: str | None
    chunks: int
    placed: int  # how many of its elements the index places in files; a value is one element
    outside: bool  # a chunk reaches past the tensor's shape


@dataclass(slots=True)
class Piece:
    """Where a chunk or a value lies in its file."""

    start: int
    length: int
    item: Item
    sizes: Shape | None
    offsets: Shape


@dataclass(frozen=True)
class Index:
    items: list[Item]
    encoded: set[str]  # the files in which an extension, such as compression, rewrote the bytes
    _forms: list[tuple[int, Shape | None]]
    _corners: list[Shape]
    _files: dict[str, bytes]

    @property
    def files(self) -> list[str]:
        return sorted(self._files)

    def pieces(self, file: str) -> Iterator[Piece]:
        """In the order of the file."""
        numbers = memoryview(self._files[file]).cast("q")
        for start, length, form, corner in sorted(zip(*(numbers[column::4] for column in range(4)), strict=True)):
            number, sizes = self._forms[form]
            yield Piece(start, length, self.items[number], sizes, self._corners[corner])


def read_index(paths: list[Path], limits: Limits) -> Index:
    if sum(map(_size, paths)) > limits.index_bytes:
        raise past_limit("its index", limits.index_bytes, "bytes")
    command = [sys.executable, "-I", "-S", dcp_unpickler.__file__]
    sources = [(path.name, _source(path)) for path in paths]
    result = subprocess.run(command, input=marshal.dumps(sources), capture_output=True)
    if result.returncode:
        raise _failure(result, paths[0])
    outcome, *details = marshal.loads(result.stdout)
    if outcome == "damaged":
        raise BrokenIndex(*details)
    rows, forms, corners, files, encoded = details
    items = [
        Item(name, tuple(map(key_of, path if len(path) <= limits.depth // 2 else (name,))), *rest)
        for name, (path, *rest) in rows.items()
    ]
    return Index(items, encoded, forms, corners, files)


def _source(path: Path) -> str | list[bytes]:
    """The child process has no driver for a URL."""
    if isinstance(path, Path):
        return str(path)
    with open_file(path) as stream:
        return list(blocks(stream))


def _size(path: Path) -> int:
    with open_file(path) as stream:
        return size_of(stream)


def _failure(result: subprocess.CompletedProcess[bytes], path: Path) -> Exception:
    if result.returncode == -signal.SIGSEGV:
        return BrokenIndex(path.name, "its pickle crashes Python's unpickler")
    said = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if result.returncode < 0 or said == "MemoryError":
        return Refusal("there was too little memory or time for its index, which takes about 12 times its size")
    return Refusal(f"its index could not be read: {said}")
