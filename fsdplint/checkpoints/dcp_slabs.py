"""Finds the bytes of a DCP tensor's chunks, in a directory that has been checked."""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from fsdplint.checkpoints.archives import read_archive
from fsdplint.checkpoints.contents import Entry, Key, Place, Slab
from fsdplint.checkpoints.dcp_index import Index, Item, Piece
from fsdplint.checkpoints.entries import key_of
from fsdplint.checkpoints.files import inside, open_file, window
from fsdplint.checkpoints.limits import Limits, Unlocated
from fsdplint.checkpoints.slabs import pickled_slab


class Locator:
    def __init__(self, directory: Path, index: Index, limits: Limits) -> None:
        self._directory, self._index, self._limits = directory, index, limits
        self.safetensors: dict[str, dict[Key, Entry]] = {}  # the tensors of each file in that serialization

    def slabs(self, item: Item) -> list[Slab]:
        return [self._slab(file, piece) for file, piece in self._pieces[item] if all(piece.sizes or ())]

    @functools.cached_property
    def _pieces(self) -> dict[Item, list[tuple[str, Piece]]]:
        found = defaultdict(list)
        for file in self._index.files:
            for piece in self._index.pieces(file):
                found[piece.item].append((file, piece))
        return found

    def _slab(self, file: str, piece: Piece) -> Slab:
        if file in self._index.encoded:
            raise Unlocated("an extension compressed or encoded its data")
        slab = self._stored(file, piece)
        if slab is None or slab.sizes != piece.sizes or len(slab.sizes) != len(piece.offsets):
            raise Unlocated(f"{file} does not hold the chunk that the index describes")
        return replace(slab, offsets=piece.offsets)

    def _stored(self, file: str, piece: Piece) -> Slab | None:
        if file in self.safetensors:
            entry = self.safetensors[file].get(key_of(piece.item.name))
            return entry.slabs()[0] if entry and entry.slabs and entry.dtype == piece.item.dtype else None
        if (path := inside(self._directory, file)) is None or not path.is_file():
            return None
        with open_file(path) as stream:
            archive = read_archive(window(stream, piece.start, piece.length), self._limits, verify=False)
            places = archive.places(Place(path, piece.start))
        return pickled_slab(archive.pickle.value, places) if archive.pickle else None
