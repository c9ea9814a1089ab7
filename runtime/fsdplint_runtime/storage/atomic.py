"""Where a checkpoint goes, and how it replaces the one before it with a single rename.

A save is written beside its place. A file, or a first directory, is then renamed into it. POSIX cannot rename one
directory over another, so a later save moves its shards and its manifest into the directory, under names of their own,
where no reader looks at them. Renaming `.metadata` commits: stock DCP finds the shards through it, and `load` the
manifest.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import secrets
from pathlib import Path

from fsdplint_rules import facts
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.storage import disk, manifest

_URL = re.compile(r"[A-Za-z][\w+.-]+:[/:]")  # `Path` turns "s3://b" into "s3:/b"
_SHARD = re.compile(r"__\d+_([0-9a-f]{12}_)?\d+\.distcp")
# How `torch.save` starts a file: with the zip header of its pickle, or with the magic number of its older format.
_TORCH_FILE = re.compile(rb"PK\x03\x04.{26}[^/]*/data\.pkl|\x80.{1,10}\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", re.DOTALL)


def is_url(text: str) -> bool:
    return "://" in text or bool(_URL.match(text))


def local_path(path: object, call: str) -> Path:
    if not isinstance(path, str | bytes | os.PathLike) or not (text := os.fsdecode(path)):
        raise CheckpointError(f"the path must be the name of a file or a directory, not {path!r}")
    if is_url(text):
        event = facts.Save(facts.At(), facts.Sink.GUARD, path=facts.Path(text), call=call)
        raise CheckpointError(
            f"{text} is a URL, and `{call}` works only on a mounted file system. Use a local path and copy from there.",
            verdict([event]),
        )
    return Path(text).expanduser().absolute()


def new_token() -> str:
    return secrets.token_hex(6)


class CheckpointPath:
    """The name of a checkpoint. Only rank 0 uses it: another NFS client would remember a name that it found missing."""

    def __init__(self, path: Path) -> None:
        self._given = path

    @functools.cached_property
    def path(self) -> Path:
        disk.refresh(self._given)
        return Path(os.path.realpath(self._given))  # a link such as `latest` stays a link

    def _beside(self, suffix: str) -> Path:
        return self.path.parent / f".{self.path.name}.fsdplint-{suffix}"

    @property
    def set_aside(self) -> Path:
        """Where a save of format 1 has left the previous checkpoint, if it was killed between its two renames."""
        return self._beside("old")

    def find(self) -> Path:
        return self.set_aside if not self.path.exists() and self.set_aside.exists() else self.path

    def require_replaceable(self, by_directory: bool) -> None:
        path = self.path
        if path.is_dir():
            if os.path.ismount(path) or path in (Path.cwd(), *Path.cwd().parents):
                raise CheckpointError(f"{path} is a mount point or holds the working directory; save under it instead")
            ours = self._own_files()
            strangers = sorted(set(os.listdir(path)) - ours)
            if strangers and (len(ours) < 2 or ours.isdisjoint((manifest.NAME, manifest.METADATA))):
                raise CheckpointError(f"{path} is a directory that is not a checkpoint: it holds {listing(strangers)}")
            if strangers and not by_directory:
                raise CheckpointError(
                    f"{path} is a directory that also holds {listing(strangers)}; a file would lose them"
                )
        elif path.exists() and not (path.is_file() and (_is_empty(path) or _is_torch_file(path))):
            raise CheckpointError(f"{path} exists and is not a checkpoint")

    def prepare(self, by_directory: bool) -> Path:
        """Remove what killed saves left. Returns where to write, which is named by the attempt's token."""
        disk.make_directory(self.path.parent)
        self._sweep()
        token = new_token()
        staging = self._beside(f"tmp-{token}")
        staging.mkdir(0o700)  # the files in it do not have the mode of those that they replace yet
        try:
            if self._changes_kind(by_directory) and not _is_empty(self.path):
                self._require_exchange(staging)
            if by_directory:
                (staging / token).mkdir()
        except BaseException:
            disk.remove(staging)
            raise
        return staging / token

    def commit(self, staged: Path) -> None:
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
        own = self._own_files()
        shard = min(filter(_SHARD.fullmatch, own), default=manifest.METADATA)
        names = {name: name for name in os.listdir(staged)} | {manifest.NAME: manifest.pending_name(staged.name)}
        for name in names:
            disk.copy_access(self.path / (name if name in own else shard), staged / name)
        for name in sorted(names.keys() - {manifest.METADATA}):
            os.rename(staged / name, self.path / names[name])
        disk.sync_directory(self.path)
        os.replace(staged / manifest.METADATA, self.path / manifest.METADATA)
        disk.sync_directory(self.path)
        self._sweep()

    def _sweep(self) -> None:
        """The order keeps this safe beside a straggler's commit: once its staging directory is gone, it cannot
        commit the files that are deleted here, and if it committed before, they are the current ones."""
        own = self._own_files()
        prefix = self._beside("tmp-").name
        for name in os.listdir(self.path.parent):
            if name.startswith(prefix):
                doomed = self._beside(f"tmp-{new_token()}")
                with contextlib.suppress(OSError):
                    os.rename(self.path.parent / name, doomed)
                disk.remove(doomed)
        with contextlib.suppress(CheckpointError, OSError):  # nothing says which files count, or they can wait
            current = manifest.read(self.path)
            if manifest.describes(current, self.path):
                for name in own - {*current.files, current.name, manifest.NAME}:
                    disk.remove(self.path / name)
                if current.name != manifest.NAME:
                    os.replace(self.path / current.name, self.path / manifest.NAME)

    def _own_files(self) -> set[str]:
        if not self.path.is_dir():
            return set()
        with os.scandir(self.path) as entries:
            return {entry.name for entry in entries if _is_own(entry.name) and entry.is_file()}


def _is_own(name: str) -> bool:
    return name in (manifest.NAME, manifest.METADATA) or bool(_SHARD.fullmatch(name) or manifest.PENDING.match(name))


def _is_empty(path: Path) -> bool:
    return not (os.listdir(path) if path.is_dir() else path.stat().st_size)


def _is_torch_file(file: Path) -> bool:
    """By its start, so that one that was cut short can be replaced too."""
    with file.open("rb") as stream:
        return bool(_TORCH_FILE.match(stream.read(1024)))
