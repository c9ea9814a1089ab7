"""The part of a project that a check was asked about."""

from __future__ import annotations

import os
from collections.abc import Iterable


class Scope:
    def __init__(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        self.paths = frozenset(map(os.path.abspath, paths))
        self._folders = tuple(os.path.join(path, "") for path in self.paths)

    def __contains__(self, file: str) -> bool:
        return file in self.paths or file.startswith(self._folders)
