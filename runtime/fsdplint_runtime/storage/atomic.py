"""How a checkpoint on a disk replaces the one before it with a single rename.

A save is written beside its place. A file, or a first directory, is then renamed into it. POSIX cannot rename one
directory over another, so a later save moves its shards and its manifest into the directory, under names of their own,
where no reader looks at them. Renaming `.metadata` commits: stock DCP finds the shards through it, and `load` the
manifest.
"""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import Path

from fsdplint_rules import facts
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.storage import disk, locations, manifest
from fsdplint_runtime.storage.checksums import created
from fsdplint_runtime.storage.places import SHARD, Attempt, Index, Place, new_token


def local_path(path: object, call: str) -> Path:
    if locations.is_remote(found := locations.locate(path)):
        event = facts.Save(facts.At(), facts.Sink.GUARD, path=facts.Path(str(found)), call=call)
        raise CheckpointError(
            f"{found} is a URL, and `{call}` needs a mounted file system. Use a local path and copy from there.",
            verdict([event]),
        )
    return found


class DiskPlace(Place):
    """Its marker is the directory in which a save is staged."""

    @functools.cached_property
    def path(self) -> Path:
        disk.refresh(self._given)
        return Path(os.path.realpath(self._given))  # a link such as `latest` stays a link

    @property
    def _set_aside(self) -> Path:
        """Where a save of format 1 has left the previous checkpoint, if it was killed between its two renames."""
        return self.path.parent / f".{self.path.name}.fsdplint-old"

    def find(self) -> Path:
        return self._set_aside if not self.path.exists() and self._set_aside.exists() else self.path

    def require_replaceable(self, by_directory: bool) -> None:
        path = self.path
        if path.is_dir():
            if os.path.ismount(path) or path in (Path.cwd(), *Path.cwd().parents):
                raise CheckpointError(f"{path} is a mount point or holds the working directory; save under it instead")
            self._require_only_a_checkpoint(by_directory)
        elif path.exists():
            self._require_torch_file(locations.size(path))

    def prepare(self, by_directory: bool) -> Attempt:
        disk.make_directory(self.path.parent)
        self._sweep()
        token = new_token()
        staging = self.marker(token)
        staging.mkdir(0o700)  # the files in it do not have the mode of those that they replace yet
        try:
            if self._changes_kind(by_directory) and not _is_empty(self.path):
                self._require_exchange(staging)
            if by_directory:
                (staging / token).mkdir()
        except BaseException:
            disk.remove(staging)
            raise
        return Attempt(staging / token, token)

    def discard(self, attempt: Attempt) -> None:
        disk.remove(attempt.path.parent)

    def commit(self, attempt: Attempt, index: Index) -> list[str]:
        try:
            for name, data in index.items():
                with created(attempt.path / name) as file:
                    file.write(data)
            self._move_in(attempt.path)
        finally:
            self.discard(attempt)
        if self._set_aside.exists():
            return [f"An interrupted save left an earlier checkpoint at {self._set_aside}. Load it or delete it."]
        return []

    def tidy(self, delete: bool = False) -> None:
        if delete:
            self.marker(new_token()).mkdir()
            disk.sync_directory(self.path.parent)
            (self.path / manifest.METADATA).unlink(missing_ok=True)
        self._sweep(drop_if_empty=True)

    def _move_in(self, staged: Path) -> None:
        by_directory = staged.is_dir()
        self.require_replaceable(by_directory)
        if by_directory and self.path.is_dir():
            self._merge(staged)
            return
        if by_directory:
            disk.sync_directory(staged)
        if self._changes_kind(by_directory) and _is_empty(self.path):
            disk.remove(self.path)
        if not self._changes_kind(by_directory):
            disk.copy_access(self.path, staged)
            os.replace(staged, self.path)
        elif not disk.exchange(staged, self.path):
            raise CheckpointError(f"cannot put the new checkpoint in the place of {self.path}")
        disk.sync_directory(self.path.parent)

    def _changes_kind(self, by_directory: bool) -> bool:
        return self.path.exists() and self.path.is_dir() != by_directory

    def _require_exchange(self, staging: Path) -> None:
        trial = staging / "a", staging / "b"
        for file in trial:
            file.touch()
        if not disk.exchange(*trial):
            raise CheckpointError(
                f"{self.path} is a checkpoint of the other format, and this file system cannot swap a file and a "
                "directory in one step. Save under another name."
            )

    def _merge(self, staged: Path) -> None:
        own = self.own_files()
        shard = min(filter(SHARD.fullmatch, own), default=manifest.METADATA)
        names = {name: name for name in os.listdir(staged)} | {manifest.NAME: manifest.pending_name(staged.name)}
        for name in names:
            disk.copy_access(self.path / (name if name in own else shard), staged / name)
        for name in sorted(names.keys() - {manifest.METADATA}):
            os.rename(staged / name, self.path / names[name])
        disk.sync_directory(self.path)
        os.replace(staged / manifest.METADATA, self.path / manifest.METADATA)
        disk.sync_directory(self.path)
        self._sweep()

    def _sweep(self, drop_if_empty: bool = False) -> None:
        """The order keeps this safe beside a straggler's commit: once its staging directory is gone, it cannot
        commit the files that are deleted here, and if it committed before, they are the current ones."""
        own = self.own_files()
        doomed = {marker: self.marker(new_token()) for marker in self.markers()}
        for marker, renamed in doomed.items():
            with contextlib.suppress(OSError):
                os.rename(marker, renamed)
        with contextlib.suppress(CheckpointError, OSError):  # nothing says which files count, or they can wait
            if current := self.current():
                for name in own - {*current.files, current.name, manifest.NAME}:
                    disk.remove(self.path / name)
                if current.name != manifest.NAME:
                    os.replace(self.path / current.name, self.path / manifest.NAME)
            elif doomed and manifest.METADATA not in self.own_files():
                for name in own:
                    disk.remove(self.path / name)
                if drop_if_empty:
                    self.path.rmdir()
        for marker in doomed.values():  # last, since a marker says that there may be something to sweep
            disk.remove(marker)


def _is_empty(path: Path) -> bool:
    return not (os.listdir(path) if path.is_dir() else path.stat().st_size)
