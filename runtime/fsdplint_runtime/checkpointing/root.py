"""The directory that holds a run's checkpoints, one for each saved step."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError, Damaged
from fsdplint_runtime.saving import place_at
from fsdplint_runtime.storage import locations, manifest, trial_folders
from fsdplint_runtime.storage.checksums import created
from fsdplint_runtime.storage.places import MARKER, Place, is_own

_NAME = re.compile(r"step-(\d{8}|[1-9]\d{8,})")
_OTHER_NAME = re.compile(r"(step|checkpoint|ckpt|iter|epoch)[-_=]?\d+(\.\w+)?")


class Root:
    def __init__(self, path: Path) -> None:
        self.path = path

    def path_of(self, step: int) -> Path:
        return self.path / f"step-{step:08d}"

    def place(self, step: int) -> Place:
        return place_at(self.path_of(step), reserved=True)

    def require_usable(self) -> None:
        found = locations.entries(self.path)
        if manifest.METADATA in found or manifest.NAME in found or (not found and locations.size(self.path)):
            raise CheckpointError(
                f"{self.path} is a checkpoint or a file, and a Checkpointer needs a directory to keep its steps in. "
                f"To resume from it, move it to a name such as {self.path_of(500).name} in such a directory."
            )

    def require_writable(self) -> None:
        folder = trial_folders.new(self.path)
        try:
            with created(folder / "trial"):
                pass
        finally:
            trial_folders.remove(folder)

    def others_checkpoints(self) -> list[str]:
        """By their names alone."""
        names = locations.entries(self.path)
        return sorted(name for name in names if _OTHER_NAME.fullmatch(name) and not _NAME.fullmatch(name))

    def candidates(self) -> Iterator[int]:
        """The steps that were committed, sound or not, the newest first. One that a purge has emptied counts."""
        found = locations.entries(self.path)
        marked = _marked(found)
        for step in sorted((int(name[1]) for name in map(_NAME.fullmatch, found) if name), reverse=True):
            held = locations.entries(self.path_of(step))
            is_file = found[self.path_of(step).name] is not None
            is_broken = step not in marked and (any(map(is_own, held)) or not held)
            if is_file or is_broken or manifest.METADATA in held:
                yield step

    def require_files(self, step: int) -> None:
        if not locations.entries(self.path_of(step)) and locations.size(self.path_of(step)) is None:
            raise Damaged(f"{self.path_of(step)} is empty")

    def complete(self) -> Iterator[int]:
        """Those whose index is sound and whose files have their sizes, the newest first."""
        for step in self.candidates():
            path = self.path_of(step)
            try:
                index, held = manifest.read(path), locations.entries(path)
            except (Damaged, FileNotFoundError):
                continue
            if all(held.get(name) == checksum.size for name, checksum in index.files.items()):
                yield step

    def tidy(self, newest: int, keep: int | None, damaged: Container[int], writes: bool) -> None:
        """`newest` is known to be complete. Only the job that `writes` here knows that no later save is under way."""
        for step in _marked(locations.entries(self.path)):
            if writes or step <= newest:
                self.place(step).tidy()
        if writes:
            trial_folders.sweep(self.path)
        if keep is not None:
            older = [step for step in self.complete() if step < newest and step not in damaged]
            for step in reversed(older[keep - 1 :]):
                if locations.is_remote(self.path) or not self.path_of(step).is_symlink():
                    self.place(step).tidy(delete=True)


def _marked(names: dict[str, int | None]) -> set[int]:
    markers = filter(None, map(MARKER.fullmatch, names))
    return {int(name[1]) for marker in markers if (name := _NAME.fullmatch(marker["name"]))}
