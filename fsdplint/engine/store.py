"""The cache on disk: JSON entries, each replaced whole. One that is damaged, or from other code, is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

from fsdplint.engine.contents import digest_of
from fsdplint.project.staging import staged

_MARKERS = {
    ".gitignore": "*\n",
    "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n# fsdplint's cache. It is safe to delete.\n",
}


class Store:
    """Without a folder it holds nothing. Several projects can share one folder."""

    def __init__(self, folder: str | None = None, root: str = "") -> None:
        self._folder = folder
        self._root = root
        self._prepared = False

    def __bool__(self) -> bool:
        return self._folder is not None

    def load(self, name: str) -> Any:
        """None for a miss."""
        if self._folder is None or not os.path.isfile(path := self._path(name)):
            return None
        try:
            with open(path, "rb") as stream:
                header, body = stream.readline(), stream.read()
            return json.loads(body) if header == self._header(name, body) else None
        except (OSError, ValueError):
            return None

    def save(self, name: str, data: object) -> None:
        if self._folder is None:
            return
        body = json.dumps(data, separators=(",", ":"), check_circular=False).encode()
        with contextlib.suppress(OSError):
            self._prepare(self._folder)
            with staged(self._path(name), self._header(name, body) + body, disposable=True) as draft:
                os.replace(draft, self._path(name))

    def drop(self, name: str) -> None:
        if self._folder is not None:
            with contextlib.suppress(OSError):
                os.remove(self._path(name))

    def _path(self, name: str) -> str:
        return os.path.join(self._folder or "", digest_of(f"{self._root}\0{name}"))

    def _header(self, name: str, body: bytes) -> bytes:
        return f"{tool_digest()} {digest_of(self._root + name)} {zlib.crc32(body):08x}\n".encode()

    def _prepare(self, folder: str) -> None:
        if not self._prepared and not os.path.isdir(folder):
            os.stat(self._root)  # an editor may still hold the files of a project that was deleted
            os.makedirs(folder, exist_ok=True)
            for name, text in _MARKERS.items():
                with open(os.path.join(folder, name), "w") as stream:
                    stream.write(text)
        self._prepared = True


@cache
def tool_digest() -> str:
    """Changes with fsdplint's own code, rules and models, and with the parsers. It also versions the format."""
    digest = hashlib.sha256(sys.version.encode())
    parser = os.path.join(_package_folder("libcst"), "_version.py")
    for file in (*_code(_package_folder("fsdplint")), *_code(_package_folder("fsdplint_rules")), parser):
        with contextlib.suppress(OSError), open(file, "rb", buffering=0) as stream:
            digest.update(stream.read())
    return digest.hexdigest()[:24]


def _package_folder(name: str) -> str:
    spec = find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else name


def _code(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith((".py", ".yaml")))
