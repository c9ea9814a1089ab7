"""Decides what the job's copy of the disk holds: small files are copied, and all else is a link to the original."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import stat
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from fsdplint.checkpoints.folders import SUFFIXES
from fsdplint.checkpoints.names import STEP_FOLDER, has_count
from fsdplint.project.roots import is_within
from fsdplint.rehearsal.outcome import NoVerdictError
from fsdplint.rehearsal.tensor_files import DCP_INDEX, Holds, holds

_LARGEST_FILE = 4 << 20
_MOST_BYTES, _MOST_FILES, _LARGEST_FOLDER = 200 << 20, 10_000, 1000
_SAMPLE = 8  # of a folder's tensor files; if none of these is a checkpoint, the folder holds data
_LINKED = (".git", ".hg", ".mypy_cache", ".ruff_cache", "__pycache__", "node_modules")
_ENVIRONMENTS = ("conda-meta", "pyvenv.cfg")
_PART = re.compile(r"model|weights|adapter|optim|sched|scaler|ema|rng|random|state|meta", re.IGNORECASE)
_POINTER = re.compile(r"(latest|last)[\w-]*(\.txt|\.json)?", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    kind: Literal["folder", "file", "link"]
    source: str = ""  # where a file's content lies, or what a link points to
    size: int = 0
    changed: int = 0  # a file's time, which copying and renaming keep

    @property
    def identity(self) -> tuple[str, object, int]:
        return self.kind, self.source if self.kind == "link" else self.size, self.changed


FOLDER = Entry("folder")
Snapshot = dict[str, Entry]  # by the path on the user's disk


class Copy:
    def __init__(
        self, mirror: str, originals: str, scratch: str, named: Collection[str], links: Collection[str]
    ) -> None:
        """`named` are the paths that the command mentions, and `links` those that must be passed through."""
        self._mirror, self._originals, self._scratch = mirror, originals, scratch
        self._links = set(links)
        # A file or a step's folder that the command names is one that it starts from. In any other folder it saves.
        starts = (path for path in named if os.path.isfile(path) or STEP_FOLDER.fullmatch(os.path.basename(path)))
        self._needed = {*starts, *links}
        self._bytes = self._files = 0
        self._filled: set[str] = set()
        self.entries: Snapshot = {}
        self.left_out: list[str] = []  # an old checkpoint would make the first run a resumed one

    def add(self, folder: str, deep: bool) -> None:
        """Makes a folder writable. The folders above it hold links, so that `../data` is found."""
        if len(_listing(folder, _MOST_FILES + 1)) > _MOST_FILES:
            reason = f"the job works in {folder}, which has over {_MOST_FILES:,} entries and cannot be copied"
            raise NoVerdictError(
                reason, "Move the data into a folder below it, or give the job another one to save in."
            )
        self._add_folder(folder)
        if is_within(self._scratch, folder):
            self._add_folder(self._scratch, listed=False)
        waiting = deque([folder])
        while waiting:
            waiting += self._fill(waiting.popleft(), deep)

    def add_cache(self, folder: str) -> None:
        """Its files can be read, and new ones made beside them, locks among those."""
        self._add_folder(folder)
        for inner, _, names in itertools.islice(os.walk(folder), _LARGEST_FOLDER):
            self._add_folder(inner)
            for lock in (name for name in names if name.endswith(".lock")):
                self.entries.pop(os.path.join(inner, lock), None)

    def holds_checkpoints(self, folder: str) -> bool:
        return bool(self._old_checkpoints(_listing(folder)))

    def link(self, path: str) -> None:
        self._add_folder(os.path.dirname(path))
        self.entries[path] = Entry("link", self._originals + path)
        self.left_out = [each for each in self.left_out if each != path]

    def unlink(self, path: str) -> bool:
        """Leaves out a file that is too large to copy, and that the job wants to write anew."""
        if path in self._needed or self.entries.get(path, FOLDER).kind != "link" or not os.path.isfile(path):
            return False
        del self.entries[path]
        self.left_out.append(path)
        return True

    def _add_folder(self, folder: str, listed: bool = True) -> None:
        if self.entries.get(folder) is FOLDER or folder in self.left_out:
            return
        if (parent := os.path.dirname(folder)) != folder:
            self._add_folder(parent)
        self.entries[folder] = FOLDER
        for item in _listing(folder) if listed else ():
            self.entries.setdefault(item.path, Entry("link", self._originals + item.path))

    def _fill(self, folder: str, deep: bool) -> list[str]:
        """Returns the folders within that are to be copied too."""
        if folder in self._filled or folder == self._scratch:
            return []
        self._filled.add(folder)
        items, inner = _listing(folder), []
        old = self._old_checkpoints(items)
        for item in items:
            if self.entries.get(item.path) is FOLDER and not deep:
                continue
            self.entries[item.path] = Entry("link", self._originals + item.path)
            with contextlib.suppress(OSError):  # it has gone, or may not be read
                if item.path in old:
                    del self.entries[item.path]
                    self.left_out.append(item.path)
                elif item.is_symlink():
                    target = os.readlink(item.path)
                    self.entries[item.path] = Entry("link", self._mirror + target if os.path.isabs(target) else target)
                elif item.is_dir() and (is_within(self._scratch, item.path) or (deep and self._is_small(item))):
                    self.entries[item.path] = FOLDER
                    inner.append(item.path)
                elif item.path not in self._links:
                    self._add_file(item.path, item.stat())
        return inner

    def _add_file(self, path: str, status: os.stat_result) -> None:
        fits = status.st_size <= min(_LARGEST_FILE, _MOST_BYTES - self._bytes) and self._files < _MOST_FILES
        if stat.S_ISREG(status.st_mode) and fits and os.access(path, os.R_OK):
            self._bytes, self._files = self._bytes + status.st_size, self._files + 1
            self.entries[path] = Entry("file", path, status.st_size, status.st_mtime_ns)

    def _is_small(self, folder: os.DirEntry[str]) -> bool:
        if folder.name in _LINKED or folder.path in self._links or len(self.entries) > 2 * _MOST_FILES:
            return False
        names = [item.name for item in _listing(folder.path, _LARGEST_FOLDER + 1)]
        return len(names) <= _LARGEST_FOLDER and not any(name in names for name in _ENVIRONMENTS)

    def _old_checkpoints(self, items: list[os.DirEntry[str]]) -> set[str]:
        old = {item.path for item in _checkpoint_files(items)}
        folders = [item for item in items if item.is_dir(follow_symlinks=False)]
        old |= {item.path for item in folders[:_LARGEST_FOLDER] if _is_checkpoint_folder(item)}
        old = {path for path in old if not any(is_within(each, path) for each in self._needed)}
        old = {path for path in old if self.entries.get(path) is not FOLDER}
        pointers = (item for item in items if item.is_symlink() or _POINTER.fullmatch(item.name))
        return old | {i.path for i in pointers if old and (not i.is_symlink() or os.path.realpath(i.path) in old)}


def _checkpoint_files(items: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    files = [item for item in items if _has_tensors(item)]
    sample = sorted(files, key=lambda item: not _PART.search(item.name))[:_SAMPLE]
    return [item for item in files if holds(item.path)] if any(holds(item.path) for item in sample) else []


def _is_checkpoint_folder(folder: os.DirEntry[str]) -> bool:
    """As against a folder with checkpoints in it, which the job may expect to find."""
    items = _listing(folder.path, _LARGEST_FOLDER)
    if any(item.name.endswith((".py", ".sh")) for item in items):
        return False
    if any(item.name == DCP_INDEX for item in items):
        return holds(os.path.join(folder.path, DCP_INDEX)) is Holds.OPTIMIZER
    with_state = _checkpoint_files(items)
    others = [item for item in items if _has_tensors(item) and item not in with_state]
    return bool(with_state) and (has_count(folder.name) or any(_PART.search(item.name) for item in others))


def _has_tensors(item: os.DirEntry[str]) -> bool:
    return item.name.lower().endswith((*SUFFIXES, ".pth.tar", ".pt.tar")) and item.is_file(follow_symlinks=False)


def _listing(folder: str, most: int = _MOST_FILES) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return sorted((item for item, _ in zip(items, range(most), strict=False)), key=lambda item: item.name)
    except OSError:
        return []
