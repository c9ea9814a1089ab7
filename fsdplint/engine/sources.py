"""The project's Python files as the analysis reads them, with a record of what it read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from fsdplint.engine.contents import Contents, digest_of
from fsdplint.engine.outlines import Outlines, read_source
from fsdplint.engine.schedule import Schedule
from fsdplint.engine.store import Store
from fsdplint.syntax import ir
from fsdplint.syntax.lower import Lowered, Shelf
from fsdplint.syntax.pieces import SKELETON
from fsdplint.syntax.source import SourceError
from fsdplint.syntax.stack import on_big_stack


class Sources:
    """`reads` gathers the keys of the pieces that are read, by file."""

    def __init__(
        self, root: str, files: Sequence[str] = (), outlines: Outlines | None = None, store: Store | None = None
    ) -> None:
        self.root = root
        self.files = files
        self.contents = Contents()
        self.outlines = outlines or Outlines()
        self.reads: dict[str, set[int]] = {}
        self._store = store or Store()
        self._lowered: dict[str, tuple[str, Lowered]] = {}
        self._shelves: dict[str, Shelf] = {}
        self._unsaved: set[str] = set()
        if files:
            self.update(files, self.contents, Schedule())

    def update(self, files: Sequence[str], contents: Contents, schedule: Schedule) -> None:
        """Move on to what the files hold now."""
        for file in self.outlines.rows.keys() - set(files):
            self._lowered.pop(file, None)
            self._shelves.pop(file, None)
            self._unsaved.discard(file)
            self._store.drop(file)
        self.files, self.contents = files, contents
        self.outlines.update(files, contents, schedule)

    def outline(self, file: str) -> ir.Outline | None:
        return self.outlines.get(file)

    def module(self, file: str) -> ir.Module | None:
        self._on_read(file, SKELETON)
        lowered = self._current(file)
        return on_big_stack(lambda: lowered.module) if lowered else None

    def digest(self, file: str, keys: Iterable[int]) -> str:
        """Stays the same through edits to other pieces of the file, and to comments, docstrings and blank lines."""
        lowered = self._current(file)
        return digest_of(" ".join(map(lowered.digest, keys))) if lowered else ""

    def take_pieces(self) -> dict[str, Shelf]:
        """What was parsed since the last call."""
        found = {file: self._lowered[file][1].take_new() for file in self.reads if file in self._lowered}
        return {file: pieces for file, pieces in found.items() if pieces}

    def keep_pieces(self, pieces: dict[str, Shelf]) -> None:
        for file, shelf in pieces.items():
            self._shelf(file).update(shelf)
            self._unsaved.add(file)

    def save(self) -> None:
        if self.outlines.changed:
            self._store.save("outlines", self.outlines.rows)
            self.outlines.changed = False
        while self._unsaved:
            file = self._unsaved.pop()
            self._store.save(file, list(self._shelves[file].items()))

    def _on_read(self, file: str, key: int) -> None:
        if file in self.reads:
            self.reads[file].add(key)
        else:
            self.reads[file] = {key}

    def _current(self, file: str) -> Lowered | None:
        if not self.outlines.is_valid(file):
            return None
        digest, lowered = self._lowered.get(file, ("", None))
        if digest != self.contents.digest(file):
            try:
                source = read_source(file, self.contents)
            except SourceError:
                return None
            if self.contents.digest(file) != self.outlines.rows[file][0]:
                return None  # it was written a moment ago, and the check will start again
            lowered = Lowered(source, self.outlines.layout(file), self._shelf(file), partial(self._on_read, file))
            self._lowered[file] = self.contents.digest(file), lowered
        return lowered

    def _shelf(self, file: str) -> Shelf:
        if file not in self._shelves:
            self._shelves[file] = dict(self._store.load(file) or ())
        return self._shelves[file]
