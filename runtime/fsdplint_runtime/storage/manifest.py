"""The list of a sharded checkpoint's files."""

from __future__ import annotations

import contextlib
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fsdplint_runtime.errors import Damaged
from fsdplint_runtime.storage import locations
from fsdplint_runtime.storage.checksums import Checksum, crc_of, damaged
from fsdplint_runtime.storage.header import VERSION, require_version

NAME = "fsdplint.json"
METADATA = ".metadata"
PENDING = re.compile(r"fsdplint\.[0-9a-f]{12}\.json\Z")


@dataclass(frozen=True)
class Manifest:
    name: str
    files: Mapping[str, Checksum]
    checksum: str


def encoded(files: Mapping[str, Checksum], world_size: int) -> bytes:
    listed = {name: asdict(checksum) for name, checksum in files.items()}
    content = {"format": "fsdplint", "version": VERSION, "world_size": world_size, "files": listed}
    return json.dumps({**content, "checksum": _checksum(content)}, indent=1, sort_keys=True).encode()


def pending_name(token: str) -> str:
    """The manifest's name while the checkpoint before it still has `NAME`."""
    return f"fsdplint.{token}.json"


def read(directory: Path) -> Manifest:
    """The manifest of the `.metadata` that is there."""
    names = locations.entries(directory)
    for name in filter(PENDING.match, names):
        with contextlib.suppress(Damaged, FileNotFoundError):
            if describes(pending := _parsed(directory / name), directory):
                return pending
    file = directory / NAME
    if locations.size(file) is None:
        raise Damaged(f"{file} is missing, so this is not a complete checkpoint written by `save`.")
    return _parsed(file)


def describes(manifest: Manifest, directory: Path) -> bool:
    try:
        verify(directory / METADATA, manifest.files[METADATA])
    except Damaged:
        return False
    return True


def _parsed(file: Path) -> Manifest:
    data = locations.read_all(file)
    try:
        content = json.loads(data)
        require_version(content["version"], file)
        checksum = content.pop("checksum")
        files = {name: Checksum(**entry) for name, entry in content["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise damaged(file, f"it is not a manifest ({type(error).__name__}: {error})") from error
    if checksum != _checksum(content):
        raise damaged(file, "its checksum does not match")
    if METADATA not in files or any(Path(name).name != name for name in files):
        raise damaged(file, "it does not list the files of a checkpoint")
    return Manifest(file.name, files, checksum)


def require_size(file: Path, expected: Checksum) -> None:
    if (size := locations.size(file)) is None:
        raise Damaged(f"{file} is missing. Nothing was loaded.")
    if size != expected.size:
        raise damaged(file, f"it has {size} bytes, and was saved with {expected.size}")


def verify(file: Path, expected: Checksum) -> None:
    require_size(file, expected)
    with locations.opened(file) as stream:
        crc = crc_of(stream, expected.size)
    if f"{crc:08x}" != expected.crc32:
        raise damaged(file, "its checksum does not match")


def _checksum(content: Mapping[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"
