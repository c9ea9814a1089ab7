"""Reads a DCP directory. Each chunk in a shard file is a small `torch.save` archive, with checksums of its own."""

from __future__ import annotations

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from fsdplint.checkpoints.archives import NotAnArchive, read_archive
from fsdplint.checkpoints.chunks import Pattern, pattern_of
from fsdplint.checkpoints.contents import CUT, DAMAGED, MISSING, Checkpoint, Entry, Kind, Place, Problem, Shape, nest
from fsdplint.checkpoints.dcp_index import BrokenIndex, Index, Item, Piece, read_index
from fsdplint.checkpoints.dcp_slabs import Locator
from fsdplint.checkpoints.entries import Describer, key_of
from fsdplint.checkpoints.files import inside, open_file, size_of, window
from fsdplint.checkpoints.floats import Tally
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.safetensors import is_safetensors, read_safetensors
from fsdplint.checkpoints.tensors import dense, tensor
from fsdplint.checkpoints.views import Scanner

INDEX = ".metadata"
_RANK = re.compile(r"__(\d{1,9})_")


def is_dcp(directory: Path) -> bool:
    return bool(_indexes(directory)) or any(directory.glob("*.distcp"))


def belongs_to_dcp(name: str) -> bool:
    return name.endswith((INDEX, ".distcp"))


def read_dcp(
    directory: Path, limits: Limits, describer: Describer, after_file: Callable[[str], object] = lambda _: None
) -> Checkpoint:
    """`after_file` gets the name of each shard file while the system still has its bytes cached."""
    return _Reader(directory, limits, describer).read(after_file)


def _indexes(directory: Path) -> list[Path]:
    return [directory / INDEX] if (directory / INDEX).is_file() else sorted(directory.glob(f"__*{INDEX}"))


class _Reader:
    def __init__(self, directory: Path, limits: Limits, describer: Describer) -> None:
        self._directory, self._limits, self._describer = directory, limits, describer
        self._checkpoint = Checkpoint("DCP directory")
        self._values: dict[Item, Entry] = {}
        self._tallies: dict[Item, Tally] = defaultdict(Tally)
        self._patterns: dict[tuple[str | None, Shape | None, int], Pattern | None] = {}

    def read(self, after_file: Callable[[str], object]) -> Checkpoint:
        if (index := self._read_index()) is None:
            return self._checkpoint
        self._describer.count(len(index.items))
        self._locator = Locator(self._directory, index, self._limits)
        for item in index.items:
            self._check_coverage(item)
        for file in index.files:
            self._check_file(file, list(index.pieces(file)), file in index.encoded)
            after_file(file)
        sizes = {path.name: path.stat().st_size for path in self._directory.glob("*.distcp") if path.is_file()}
        # A rank that has nothing to write leaves an empty file, which the index does not name.
        writers = map(_RANK.match, [*index.files, *(name for name, size in sizes.items() if not size)])
        self._checkpoint.world_size = max((int(match[1]) + 1 for match in writers if match), default=None)
        if strays := sorted({name for name, size in sizes.items() if size}.difference(index.files)):
            self._checkpoint.note(f"The index does not use {len(strays)} of the shard files, such as {strays[0]}.")
        self._checkpoint.root = nest([(item.keys, self._entry(item)) for item in index.items])
        return self._checkpoint

    def _read_index(self) -> Index | None:
        if not (paths := _indexes(self._directory)):
            text = "the shards have no index: the save did not finish, or the ranks wrote to different paths"
            self._report(MISSING, text, file=INDEX)
            return None
        try:
            return read_index(paths, self._limits)
        except BrokenIndex as error:
            self._report(DAMAGED, error.args[1], file=error.args[0])
            return None

    def _check_coverage(self, item: Item) -> None:
        if item.shape is None:
            if not item.placed:
                self._report(MISSING, "the index does not say where its value is", item)
        elif item.outside:
            self._report(DAMAGED, "the index places a chunk outside the tensor", item)
        elif item.placed < (whole := math.prod(item.shape)):
            self._report(MISSING, f"the index places only {item.placed:,} of its {whole:,} elements", item)

    def _check_file(self, file: str, pieces: list[Piece], encoded: bool) -> None:
        path = inside(self._directory, file)
        if path is None:
            self._report(DAMAGED, "the index names a file outside the checkpoint", file=INDEX)
        elif not path.is_file():
            self._report(MISSING, f"the file is not there; the index places {len(pieces):,} chunks in it", file=file)
        else:
            with open_file(path) as stream:
                self._check_pieces(stream, file, pieces, encoded)

    def _check_pieces(self, stream: IO[bytes], file: str, pieces: list[Piece], encoded: bool) -> None:
        size, end = size_of(stream), 0
        needed = max(piece.start + piece.length for piece in pieces)
        if size < needed:
            self._report(CUT, f"the file ends after {size:,} of {needed:,} bytes", file=file)
        if encoded:
            self._checkpoint.note("An extension compressed or encoded the data: only file sizes were checked.")
            self._checkpoint.unread.append(file)
            return
        if size >= needed and self._check_safetensors(stream, file, pieces):
            pieces = [piece for piece in pieces if piece.item.shape is None]
        for piece in pieces:
            if piece.start < end:
                self._report(DAMAGED, "the index places two chunks on the same bytes", file=file)
                return
            end = piece.start + piece.length
            if end <= size and (fault := self._check_piece(stream, file, piece)):
                self._report(DAMAGED, fault, piece.item, file)

    def _check_safetensors(self, stream: IO[bytes], file: str, pieces: list[Piece]) -> bool:
        """In DCP's other serialization, the pickled values are followed by all tensors as one safetensors file."""
        start = next((piece.start for piece in pieces if piece.item.shape is not None), 0)
        tail = window(stream, start, size_of(stream) - start)
        if not is_safetensors(tail.read(9)):
            return False
        member = read_safetensors(tail, Place(self._directory / file, start), self._limits, Describer(self._limits))
        self._checkpoint.absorb(member, file)
        stored = dict(member.root.children) if member.root else {}
        self._locator.safetensors[file] = stored
        for item in {piece.item for piece in pieces}:
            if entry := stored.get(key_of(item.name)):
                self._tallies[item] += entry.non_finite
        return True

    def _check_piece(self, stream: IO[bytes], file: str, piece: Piece) -> str | None:
        """What is wrong with it."""
        item, form = piece.item, (piece.item.dtype, piece.sizes, piece.length)
        if (pattern := self._patterns.get(form)) and (found := pattern.match(stream, piece.start)) is not None:
            self._tallies[item] += found
            return None
        chunk = window(stream, piece.start, piece.length)
        try:
            archive = read_archive(chunk, self._limits)
        except NotAnArchive:
            return f"no chunk begins at byte {piece.start:,}, where the index places one"
        if not archive.checksummed:
            self._checkpoint.note("It was saved without checksums, so a flipped bit cannot be found.")
        if archive.faults or archive.pickle is None:
            return f"in the chunk at byte {piece.start:,}, {archive.faults[0].text}"
        if item.shape is None:
            # `dcp.load` unpickles with no restriction, so there is nothing for it to reject.
            scan, places = Scanner(archive), archive.places(Place(self._directory / file, piece.start))
            self._values[item], _ = self._describer.describe(archive.pickle, restricted=False, scan=scan, places=places)
        elif held := tensor(archive.pickle.value):
            if (held.shape, held.dtype) != (piece.sizes, item.dtype):
                return "a chunk is not the one that the index describes: they may be from different saves"
            self._tallies[item] += Scanner(archive)(held)
            self._patterns[form] = pattern_of(chunk, piece.length, archive, held)
        return None

    def _entry(self, item: Item) -> Entry:
        if item.shape is None:
            return self._values.get(item) or Entry(Kind.VALUE, "bytes", value="(not read)")
        whole, slabs = dense("Tensor", item.dtype, item.shape), functools.partial(self._locator.slabs, item)
        return replace(whole, chunks=item.chunks, non_finite=self._tallies[item], slabs=slabs)

    def _report(self, name: str, text: str, item: Item | None = None, file: str | None = None) -> None:
        self._checkpoint.problems.append(Problem(name, text, item.keys if item else None, file))
