"""Reads a DCP directory. Each chunk in a shard file is a small `torch.save` archive, with checksums of its own."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import IO

from fsdplint.checkpoints.archives import Fault, NotAnArchive, read_archive
from fsdplint.checkpoints.contents import CUT, DAMAGED, MISSING, Checkpoint, Entry, Kind, Problem, Shape, nest
from fsdplint.checkpoints.dcp_index import Item, Location, read_index
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import inside, open_file, read_small, size_of, window
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.pickles import BrokenPickle, Pickle
from fsdplint.checkpoints.safetensors import is_safetensors, read_safetensors
from fsdplint.checkpoints.tensors import dense, tensor

INDEX = ".metadata"
_Piece = tuple[str, Shape, Location]  # an item's name, a chunk's offsets, and where it lies


def is_dcp(directory: Path) -> bool:
    return bool(_indexes(directory)) or any(directory.glob("*.distcp"))


def read_dcp(directory: Path, limits: Limits, describer: Describer, intact: Collection[str] = ()) -> Checkpoint:
    """`intact` names the files whose bytes are known to be right, so that their tensors need not be read again."""
    return _Reader(directory, limits, describer, intact).read()


def _indexes(directory: Path) -> list[Path]:
    return [directory / INDEX] if (directory / INDEX).is_file() else sorted(directory.glob(f"__*{INDEX}"))


class _Reader:
    def __init__(self, directory: Path, limits: Limits, describer: Describer, intact: Collection[str]) -> None:
        self._directory, self._limits, self._describer, self._intact = directory, limits, describer, intact
        self._checkpoint = Checkpoint("DCP directory")
        self._items: dict[str, Item] = {}
        self._values: dict[str, Entry] = {}

    def read(self) -> Checkpoint:
        if not self._read_indexes():
            return self._checkpoint
        self._describer.count(len(self._items))
        by_file: dict[str, list[_Piece]] = defaultdict(list)
        for name, item in self._items.items():
            self._check_coverage(item)
            for offsets, location in item.locations.items():
                by_file[location.file].append((name, offsets, location))
        for file, pieces in sorted(by_file.items()):
            self._check_file(file, sorted(pieces, key=lambda piece: piece[2].start))
        shards = {path.name for path in self._directory.glob("*.distcp") if path.is_file() and path.stat().st_size}
        if strays := sorted(shards - by_file.keys()):
            self._checkpoint.note(f"The index does not use {len(strays)} of the shard files, such as {strays[0]}.")
        self._checkpoint.root = nest([(item.keys, self._entry(name, item)) for name, item in self._items.items()])
        return self._checkpoint

    def _read_indexes(self) -> bool:
        indexes = _indexes(self._directory)
        if not indexes:
            text = "there are shard files but no index: the save did not finish, or the ranks wrote to different paths"
            self._report(MISSING, text, file=INDEX)
        for path in indexes:
            try:
                read_index(read_small(path, self._limits), self._limits, self._items)
            except BrokenPickle as error:
                self._report(DAMAGED, str(error), file=path.name)
        return not self._checkpoint.problems

    def _check_coverage(self, item: Item) -> None:
        if item.shape is None:
            if not item.locations:
                self._report(MISSING, "the index does not say where its value is", item)
            return
        whole, held = math.prod(item.shape), 0
        for offsets, sizes in item.chunks.items():
            if offsets in item.locations and 0 not in sizes:
                held += math.prod(sizes)
                if any(start + size > end for start, size, end in zip(offsets, sizes, item.shape, strict=False)):
                    self._report(DAMAGED, "the index places a chunk outside the tensor", item)
                    return
        if held < whole:
            self._report(MISSING, f"the index places only {held:,} of its {whole:,} elements", item)

    def _check_file(self, file: str, pieces: list[_Piece]) -> None:
        path = inside(self._directory, file)
        if path is None:
            self._report(DAMAGED, "the index names a file outside the checkpoint", file=INDEX)
        elif not path.is_file():
            self._report(MISSING, f"the file is not there; the index places {len(pieces):,} chunks in it", file=file)
        else:
            with open_file(path) as stream:
                self._check_pieces(stream, file, pieces)

    def _check_pieces(self, stream: IO[bytes], file: str, pieces: list[_Piece]) -> None:
        size, end = size_of(stream), 0
        needed = max(location.start + location.length for *_, location in pieces)
        if size < needed:
            self._report(CUT, f"the file ends after {size:,} of {needed:,} bytes", file=file)
        elif self._check_safetensors(stream, file, pieces):
            pieces = [piece for piece in pieces if self._items[piece[0]].shape is None]
        for name, offsets, location in pieces:
            if location.start < end:
                self._report(DAMAGED, "the index places two chunks on the same bytes", file=file)
                return
            end = location.start + location.length
            if file in self._intact and self._items[name].shape is not None:
                continue
            if location.transformed:
                self._checkpoint.note("An extension compressed or encoded the data: only file sizes were checked.")
            elif end <= size and (fault := self._check_piece(stream, name, offsets, location)):
                self._report(fault.name, fault.text, self._items[name], file)

    def _check_safetensors(self, stream: IO[bytes], file: str, pieces: list[_Piece]) -> bool:
        """In DCP's other serialization, the pickled values are followed by all tensors as one safetensors file."""
        start = next((location.start for name, _, location in pieces if self._items[name].shape is not None), 0)
        tail = window(stream, start, size_of(stream) - start)
        if found := is_safetensors(tail.read(9)):
            self._checkpoint.absorb(read_safetensors(tail, self._limits, Describer(self._limits)), file)
        return found

    def _check_piece(self, stream: IO[bytes], name: str, offsets: Shape, location: Location) -> Fault | None:
        try:
            archive = read_archive(window(stream, location.start, location.length), self._limits)
        except NotAnArchive:
            return Fault(DAMAGED, f"no chunk begins at byte {location.start:,}, where the index places one")
        if not archive.checksummed:
            self._checkpoint.note("It was saved without checksums, so a flipped bit cannot be found.")
        if archive.faults or archive.pickle is None:
            return Fault(DAMAGED, f"in the chunk at byte {location.start:,}, {archive.faults[0].text}")
        item = self._items[name]
        if item.shape is None:
            self._describe(name, archive.pickle)
            return None
        found = tensor(archive.pickle.value)
        if found and (found.shape, found.dtype) != (item.chunks.get(offsets), item.dtype):
            return Fault(DAMAGED, "a chunk is not the one that the index describes: they may be from different saves")
        return None

    def _describe(self, name: str, pickle: Pickle) -> None:
        # `dcp.load` unpickles with no restriction, so there is nothing for it to reject.
        self._values[name], _ = self._describer.describe(pickle, restricted=False)

    def _entry(self, name: str, item: Item) -> Entry:
        if item.shape is None:
            return self._values.get(name) or Entry(Kind.VALUE, "bytes", value="(not read)")
        return replace(dense("Tensor", item.dtype, item.shape), chunks=len(item.chunks))

    def _report(self, name: str, text: str, item: Item | None = None, file: str | None = None) -> None:
        self._checkpoint.problems.append(Problem(name, text, item.keys if item else None, file))
