"""The disk as the job sees it. It can be kept as it is at one moment, and put back for another run."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator

from fsdplint.project.roots import is_within
from fsdplint.rehearsal.sandbox.copying import FOLDER, Copy, Entry, Snapshot

_ABSOLUTE = re.compile(r"(?<![^\s=:,'\"])/[^\s:,'\"]*")


class Disk:
    """Each path of the user's has its twin under `mirror`. Snapshots and reports use the user's."""

    def __init__(self, scratch: str, folder: str, words: Collection[str], links: Collection[str]) -> None:
        self.scratch, self.folder = scratch, folder
        self.writable = os.path.join(scratch, "job")
        self.mirror, self.temporary = os.path.join(self.writable, "disk"), os.path.join(self.writable, "tmp")
        # The user's own files, also where the mirror is mounted over them.
        self.originals = os.path.join(scratch, "originals")
        self._store = os.path.join(scratch, "store")
        for each in (self.mirror, self._store):
            os.makedirs(each)
        named = {os.path.normpath(os.path.join(folder, word.rpartition("=")[2])) for word in words}
        self._copy = Copy(self.mirror, self.originals, scratch, named, links)
        self._copy.add(folder, deep=True)
        self.opened = [folder]  # the folders in which the job may write
        for path in sorted(
            os.path.realpath(path) for path in named if not is_within(path, folder) and path not in links
        ):
            if self._copy.holds_checkpoints(path):
                self.open_up(os.path.join(path, ""))
            elif not os.path.lexists(path):  # it can only be an output
                self.open_up(path)
        self._kept: dict[tuple[str, object], Entry] = {}
        self.stored = 0  # bytes

    @property
    def initial(self) -> Snapshot:
        return self._copy.entries

    @property
    def left_out(self) -> list[str]:
        return self._copy.left_out

    def cache(self, folder: str) -> str:
        """A writable stand-in for a library's cache, with what the user has in it."""
        self._copy.add_cache(folder := os.path.realpath(folder))
        return self.twin(folder)

    def bring_back(self, path: str) -> None:
        self._copy.link(path)

    def open_up(self, path: str) -> bool:
        """Lets the job write to this path of the user's, in the mirror. False if nothing more can be done."""
        folder = os.path.dirname(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        is_new = folder not in self.opened and not is_within(folder, self.scratch)
        if is_new:
            self._copy.add(folder, deep=False)
            self.opened.append(folder)
        return self._copy.unlink(path) or is_new

    def twin(self, path: str) -> str:
        return self.mirror + path

    def name(self, path: str) -> str:
        """As the user would type it."""
        return os.path.relpath(path, self.folder) if is_within(path, self.folder) else path

    def users(self, text: str) -> str:
        """With the user's paths for those in the scratch folder."""
        return text.replace(self.mirror, "").replace(self.originals, "")

    def refused(self, path: str, mounted: bool) -> str | None:
        """The user's file that a write to this path would reach, and is therefore refused."""
        if mounted and not is_within(path, self.scratch) and any(is_within(path, each) for each in self.mounts()):
            path = self.twin(path)
        real = os.path.realpath(path)
        if is_within(real, self.originals):
            real = os.path.realpath(self.users(real))
        return None if is_within(real, self.scratch) else real

    def mounts(self) -> list[str]:
        """The outermost of the opened folders. Nothing can be mounted over the root."""
        opened = [folder for folder in self.opened if folder != os.sep]
        return [each for each in opened if not any(each != other and is_within(each, other) for other in opened)]

    def redirect(self, word: str) -> str:
        """An argument or a variable, with the twin of each absolute path in it that lies in an opened folder."""

        def moved(path: str) -> str:
            real = os.path.realpath(path)
            opened = any(is_within(real, each) for each in self.opened if each != os.sep or not os.path.exists(real))
            top = os.path.join(os.sep, real.split(os.sep)[1])
            # What is only passed through stays, so that an interpreter still finds its environment.
            passed = next((e.kind == "link" for e in self._along(real) if e is not FOLDER), False)
            is_new_top = not os.path.exists(top) and os.sep not in self.opened
            return self.twin(real) if opened and not passed and not is_new_top and real != os.sep else path

        whole = word.partition("=")[2] if word.startswith("-") else word
        if os.pathsep not in whole and any(is_within(whole, each) for each in self.mounts()):  # it may hold spaces
            return word.removesuffix(whole) + moved(whole)
        return _ABSOLUTE.sub(lambda match: match[0] if match[0].startswith("//") else moved(match[0]), word)

    def _along(self, path: str) -> Iterator[Entry]:
        parts = path.split(os.sep)
        paths = (os.sep.join(parts[:end]) for end in range(2, len(parts) + 1))
        return (self.initial[each] for each in paths if each in self.initial)

    def snapshot(self) -> Snapshot:
        """A file is stored once for each content that it has had."""
        while True:
            found = self._scan()
            with contextlib.suppress(FileNotFoundError):  # another rank has just renamed it
                return {path: self._keep(path, entry) for path, entry in found.items()}

    def put_back(self, wanted: Snapshot) -> None:
        shutil.rmtree(self.temporary, ignore_errors=True)
        os.makedirs(self.temporary, exist_ok=True)
        found = self._scan()
        for path, entry in sorted(found.items(), reverse=True):
            if path not in wanted or wanted[path].identity != entry.identity:
                (shutil.rmtree if entry is FOLDER else os.unlink)(self.twin(path))
                del found[path]
        for path in sorted(wanted.keys() - found.keys()):
            # Nothing confines the driver, so it must never write through a link.
            if wanted.get(os.path.dirname(path)) is FOLDER and os.path.dirname(path) in found:
                self.make(found.setdefault(path, wanted[path]), self.twin(path))

    def make(self, entry: Entry, path: str) -> None:
        if entry.kind == "folder":
            os.mkdir(path)
        elif entry.kind == "link":
            os.symlink(entry.source, path)
        else:
            shutil.copy(entry.source, path)
            os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)
            os.truncate(path, entry.size)  # a snapshot may ask for the start of a file only
            os.utime(path, ns=(entry.changed, entry.changed))

    def _keep(self, path: str, entry: Entry) -> Entry:
        if entry.kind != "file":
            return entry
        if path in self.initial and self.initial[path].identity == entry.identity:
            return self.initial[path]
        if (key := (path, entry.identity)) not in self._kept:
            copy = shutil.copy(self.twin(path), os.path.join(self._store, str(len(self._kept))))
            self._kept[key] = Entry("file", copy, entry.size, entry.changed)
            self.stored += entry.size
        return self._kept[key]

    def _scan(self) -> Snapshot:
        found: Snapshot = {os.sep: FOLDER}
        waiting = [self.mirror]
        while waiting:
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(waiting.pop()) as items:
                for item in items:
                    path = item.path[len(self.mirror) :]
                    with contextlib.suppress(FileNotFoundError):
                        if item.is_symlink():
                            found[path] = Entry("link", os.readlink(item.path))
                        elif item.is_dir():
                            found[path] = FOLDER
                            waiting.append(item.path)
                        elif item.is_file():
                            found[path] = Entry("file", "", item.stat().st_size, item.stat().st_mtime_ns)
        return found
