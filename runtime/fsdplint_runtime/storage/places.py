"""Where a checkpoint goes, and how it replaces the one before it without a moment at which neither is whole."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import secrets
import shutil
import sys
import zipfile
from pathlib import Path

from fsdplint_rules import facts
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.storage import manifest

_URL = re.compile(r"[A-Za-z][\w+.-]+:[/:]")  # `Path` turns "s3://b" into "s3:/b"
_SHARD = re.compile(r"__\d+_\d+\.distcp")
_AT_CWD, _EXCHANGE = -100, 2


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


class Place:
    """The name of a checkpoint. Only one rank may call the methods that change the disk."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))  # a link such as `latest` stays a link
        self._old = self._beside("old")

    def staging(self, token: str) -> Path:
        """Each attempt has a name of its own, which a straggler from an earlier one cannot write to."""
        return self._beside(f"tmp-{token}")

    def _beside(self, suffix: str) -> Path:
        return self.path.parent / f".{self.path.name}.fsdplint-{suffix}"

    def recover(self) -> Path:
        """Undo a swap that was cut off between its two renames. Returns where the checkpoint can be read."""
        if self.path.exists() or not self._old.exists():
            return self.path
        try:
            os.rename(self._old, self.path)
        except OSError:  # a read-only mount, or another reader was first
            return self._old if self._old.exists() else self.path
        sync_directory(self.path.parent)
        return self.path

    def require_replaceable(self, by_directory: bool) -> None:
        path = self.path
        if path.is_dir():
            if os.path.ismount(path) or path in (Path.cwd(), *Path.cwd().parents):
                raise CheckpointError(f"{path} is a mount point or holds the working directory; save under it instead")
            strangers = self._strangers()
            if strangers and not _is_checkpoint(path):
                raise CheckpointError(f"{path} is a directory that is not a checkpoint: it holds {listing(strangers)}")
            if strangers and not by_directory:
                raise CheckpointError(
                    f"{path} is a directory that also holds {listing(strangers)}; a file would lose them"
                )
        elif path.exists() and (not path.is_file() or (by_directory and not _is_torch_file(path))):
            raise CheckpointError(f"{path} exists and is not a checkpoint")

    def prepare(self) -> None:
        """Make the parents, and remove what killed saves left."""
        make_directory(self.path.parent)
        if self.recover() != self.path:
            raise CheckpointError(f"cannot move {self._old} back to {self.path}")
        prefix = self._beside("tmp-").name
        for name in os.listdir(self.path.parent):
            if name.startswith(prefix) or name == self._old.name:
                self._discard(self.path.parent / name)

    def commit(self, staged: Path) -> None:
        """Put a finished checkpoint in place. What was there is left at `staged`, for the caller to remove."""
        by_directory = staged.is_dir()
        self.require_replaceable(by_directory)
        if self.path.exists() and self.path.is_dir() == by_directory:
            with contextlib.suppress(OSError):
                shutil.copymode(self.path, staged)
        if by_directory:
            self._carry_over(staged)
            sync_directory(staged)
        if not self.path.exists() or not (by_directory or self.path.is_dir()):
            os.replace(staged, self.path)
        elif not exchange(staged, self.path):
            self._swap(staged)
        sync_directory(self.path.parent)

    def _swap(self, staged: Path) -> None:
        os.rename(self.path, self._old)
        try:
            os.rename(staged, self.path)
        except OSError:
            os.rename(self._old, self.path)
            raise
        sync_directory(self.path.parent)
        os.rename(self._old, staged)

    def _discard(self, path: Path) -> None:
        """Deleting takes a while. Under a new name, nobody can recover or commit what is half gone."""
        doomed = self.staging(new_token())
        with contextlib.suppress(OSError):
            os.rename(path, doomed)
        remove(doomed)

    def _strangers(self) -> list[str]:
        names = os.listdir(self.path) if self.path.is_dir() else []
        return sorted(name for name in names if not _is_ours(self.path / name))

    def _carry_over(self, staged: Path) -> None:
        """Files that the user put into the checkpoint, such as a tokenizer, outlive it."""
        for name in self._strangers():
            source = self.path / name
            if source.is_dir() and not source.is_symlink():
                shutil.copytree(source, staged / name, symlinks=True, copy_function=_link_or_copy)
                for folder, _, _ in os.walk(staged / name):
                    sync_directory(Path(folder))
            else:
                _link_or_copy(source, staged / name)


def _is_ours(file: Path) -> bool:
    return file.is_file() and (file.name in (manifest.NAME, manifest.METADATA) or bool(_SHARD.fullmatch(file.name)))


def _is_checkpoint(directory: Path) -> bool:
    ours = {name for name in os.listdir(directory) if _is_ours(directory / name)}
    return len(ours) > 1 and not ours.isdisjoint((manifest.NAME, manifest.METADATA))


def _is_torch_file(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return any(name.endswith("/data.pkl") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)
        if not os.path.islink(target):
            with open(target, "rb") as file:
                os.fsync(file.fileno())


def exchange(one: Path, other: Path) -> bool:
    """Swap two names in one step, where the system and the file system can."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return renameat2 is not None and renameat2(_AT_CWD, bytes(one), _AT_CWD, bytes(other), _EXCHANGE) == 0


def make_directory(path: Path) -> None:
    missing = [folder for folder in (path, *path.parents) if not folder.exists()]
    path.mkdir(parents=True, exist_ok=True)
    for folder in missing:
        sync_directory(folder.parent)


def sync_directory(path: Path) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some network mounts have no such call
            raise
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Whatever cannot be removed now, the next save tries again."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(OSError):
            path.unlink()
