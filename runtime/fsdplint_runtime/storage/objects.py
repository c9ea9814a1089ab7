"""How a checkpoint in an object store replaces the one before it, with no rename.

The ranks write their shards straight into the directory, under names of their own, where no reader looks at them. Rank
0 adds the manifest under such a name too, and then puts `.metadata`, which commits. A file is one upload.
"""

from __future__ import annotations

import contextlib
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import locations, manifest, uploads
from fsdplint_runtime.storage.places import Attempt, Index, Place, is_own, new_token


class ObjectPlace(Place):
    """Its marker is an empty object."""

    def require_replaceable(self, by_directory: bool) -> None:
        if not self.path.name or self.path.parent == self.path:
            raise CheckpointError(f"{self.path} is a whole bucket; save under it instead")
        size, is_directory = locations.size(self.path), bool(locations.entries(self.path))
        if is_directory:
            self._require_only_a_checkpoint(by_directory)
        if size is not None:
            self._require_torch_file(size)
        if size is not None if by_directory else is_directory:
            raise CheckpointError(
                f"{self.path} is a checkpoint of the other format, and an object store cannot swap a file and a "
                "directory in one step. Save under another name."
            )

    def prepare(self, by_directory: bool) -> Attempt:
        with contextlib.suppress(CheckpointError):  # credentials may allow a write and no deletion
            self.tidy()
        token = new_token()
        uploads.put(self.marker(token), b"")
        return Attempt(self.path, token)

    def discard(self, attempt: Attempt) -> None:
        with contextlib.suppress(CheckpointError):
            uploads.delete(*(self.path / name for name in self.own_files() if attempt.token in name))
            uploads.delete(self.marker(attempt.token))

    def commit(self, attempt: Attempt, index: Index) -> list[str]:
        """Nothing is removed after a failure here: a request that was given up may yet be carried out."""
        if index:
            uploads.put(self.path / manifest.pending_name(attempt.token), index[manifest.NAME])
            if locations.size(self.marker(attempt.token)) is None:
                raise CheckpointError(f"another job has begun to write {self.path}")
            uploads.put(self.path / manifest.METADATA, index[manifest.METADATA])
        try:
            self._sweep(self.marker(attempt.token))
        except CheckpointError as error:
            return [f"The checkpoint is complete, but files that it does not need are left in it: {error}"]
        return []

    def tidy(self, delete: bool = False) -> None:
        markers = self.markers()
        if not (markers or delete):
            return
        # A straggler does not commit once its marker is gone. A new one stands in, in case this is killed too.
        uploads.put(own := self.marker(new_token()), b"")
        uploads.delete(*markers, *([self.path / manifest.METADATA] if delete else ()))
        if markers:
            uploads.abort_unfinished(self.path, lambda rest: not rest or (rest[0] == "/" and is_own(rest[1:])))
        self._sweep(own)

    def _sweep(self, marker: Path) -> None:
        own = self.own_files()
        if manifest.METADATA not in own:
            spare = own
        elif current := self.current():
            if current.name != manifest.NAME:
                uploads.put(self.path / manifest.NAME, locations.read_all(self.path / current.name))
            spare = own - {*current.files, manifest.NAME}
        else:
            spare = set()  # nothing says which files count
        uploads.delete(*(self.path / name for name in spare))
        uploads.delete(marker)
