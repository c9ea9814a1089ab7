"""The project's files, read and parsed at most once, and found from the paths that name them."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator

from fsdplint.configs import documents
from fsdplint.configs.words import UNKNOWN
from fsdplint.project.discovery import kind
from fsdplint.project.text import decode, why_undecodable
from fsdplint_rules.facts import Option

Read = Callable[[str], bytes | None]
MAX_CONFIG = 1_000_000  # bytes; a longer YAML or JSON file is data


class Files:
    def __init__(self, root: str, files: Iterable[str], read: Read) -> None:
        self.root = root
        self._files = tuple(files)
        self._read = read
        self._data: dict[str, bytes] = {}
        self._texts: dict[str, str] = {}
        self._documents: dict[str, Option | None] = {}
        self.unreadable: dict[str, documents.Unreadable] = {}

    @functools.cached_property
    def _by_kind(self) -> dict[str | None, list[str]]:
        found: dict[str | None, list[str]] = {}
        for file in sorted(self._files):
            found.setdefault(kind(file), []).append(file)
        return found

    @functools.cached_property
    def _all(self) -> frozenset[str]:
        return frozenset(self._files)

    def __contains__(self, file: str) -> bool:
        return file in self._all

    def of(self, wanted: str) -> list[str]:
        return self._by_kind.get(wanted, [])

    def name(self, file: str) -> str:
        return os.path.relpath(file, self.root).replace(os.sep, "/")

    def data(self, file: str) -> bytes:
        """Empty for a file that cannot be read."""
        if file not in self._data:
            try:
                data = self._read(file) or b""
            except OSError:
                data = b""
            self._data[file] = data if len(data) <= MAX_CONFIG or kind(file) == "versions" else b""
        return self._data[file]

    def text(self, file: str) -> str:
        if file not in self._texts:
            try:
                self._texts[file] = decode(self.data(file))
            except UnicodeDecodeError as error:
                self._texts[file] = decode(self.data(file), "replace")
                self.unreadable[file] = documents.Undecodable(why_undecodable(error))
        return self._texts[file]

    def document(self, file: str) -> Option | None:
        """The mapping that a YAML or JSON file holds."""
        if file not in self._documents:
            try:
                root = documents.parse(file, self.data(file))
                self._documents[file] = None if root.children is None else root
            except documents.Unreadable as error:
                self._documents[file] = None
                self.unreadable[file] = error
        return self._documents[file]

    def mentioning(self, *words: str) -> Iterator[tuple[str, Option]]:
        """The documents whose text has one of these words. Most YAML and JSON is never parsed."""
        for file in self.of("config"):
            text = self.text(file)
            if any(word in text for word in words) and (document := self.document(file)):
                yield file, document

    def folders_up(self, folder: str) -> Iterator[str]:
        yield folder
        while folder.startswith(self.root) and folder != self.root and os.path.dirname(folder) != folder:
            folder = os.path.dirname(folder)
            yield folder

    def is_for_tests(self, file: str) -> bool:
        return not {"test", "tests"}.isdisjoint(self.name(file).split("/")[:-1])

    @functools.cached_property
    def script_folders(self) -> frozenset[str]:
        """Those with code in them. A folder of configs may have an `__init__.py`, to be packaged."""
        code = (file for file in (*self.of("python"), *self.of("notebook")) if not file.endswith("__init__.py"))
        return frozenset(map(os.path.dirname, code))

    @functools.cached_property
    def code_folders(self) -> frozenset[str]:
        """Those with code in or under them."""
        return frozenset(above for folder in self.script_folders for above in self.folders_up(folder))

    def find(self, path: str, folder: str, wanted: str) -> list[str]:
        """The files that a path can mean when it is written in `folder`. The working folder is seldom known."""
        path = path.replace("\\", "/")
        if UNKNOWN not in path:
            for base in self.folders_up(folder):
                file = os.path.normpath(os.path.join(base, path))
                if file in self and kind(file) == wanted:
                    return [file]
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        while parts and parts[0].strip(UNKNOWN) in ("", "~"):
            del parts[0]
        if not parts or path.count(UNKNOWN) > 3 or not os.path.splitext("/".join(parts))[0].strip(UNKNOWN):
            return []
        # An absolute path is that of another machine, where the project lies under some prefix.
        for skipped in range(len(parts) if path.startswith(("/", "~", UNKNOWN)) else 1):
            tail = "[^/]*".join(map(re.escape, "/".join(parts[skipped:]).split(UNKNOWN)))
            if UNKNOWN in parts[-1] and skipped and skipped == len(parts) - 1:
                break
            ending = re.compile(f"/{tail}$")
            if found := [file for file in self.of(wanted) if ending.search(file.replace(os.sep, "/"))]:
                return _nearest(found, folder)
        return []


def _nearest(files: list[str], folder: str) -> list[str]:
    shared = {file: len(os.path.commonpath([file, folder])) for file in files}
    return [file for file in files if shared[file] == max(shared.values())]
