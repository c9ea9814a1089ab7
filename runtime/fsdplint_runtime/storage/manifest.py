"""The list of a sharded checkpoint's files."""

from __future__ import annotations

import contextlib
import json
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage.checksums import Checksum, crc_of, created, damaged
from fsdplint_runtime.storage.header import VERSION, require_version

NAME = "fsdplint.json"
METADATA = ".metadata"
PENDING = re.compile(r"fsdplint\.[0-9a-f]{12}\.json\Z")


@dataclass(frozen=True)
class Manifest:
    name: str
    files: Mapping[str, Checksum]
    checksum: str


def write(directory: Path, files: Mapping[str, Checksum], world_size: int) -> None:
    listed = {name: asdict(checksum) for name, checksum in files.items()}
    content = {"format": "fsdplint", "version": VERSION, "world_size": world_size, "files": listed}
    with created(directory / NAME) as file:
        file.write(json.dumps({**content, "checksum": _checksum(content)}, indent=1, sort_keys=True).encode())


def pending_name(token: str) -> str:
    """The manifest's name while the checkpoint before it still has `NAME`."""
    return f"fsdplint.{token}.json"


def read(directory: Path) -> Manifest:
    """The manifest of the `.metadata` that is there."""
    for name in filter(PENDING.match, os.listdir(directory)):
        with contextlib.suppress(CheckpointError, FileNotFoundError):
            if describes(pending := _parsed(directory / name), directory):
                return pending
    file = directory / NAME
    if not file.is_file():
        stock = " It may be one of stock DCP, for `dcp.load`." if (directory / METADATA).is_file() else ""
        raise CheckpointError(f"{file} is missing, so this is not a complete checkpoint written by `save`.{stock}")
    return _parsed(file)


def describes(manifest: Manifest, directory: Path) -> bool:
    try:
        verify(directory / METADATA, manifest.files[METADATA])
    except CheckpointError:
        return False
    return True


def _parsed(file: Path) -> Manifest:
    try:
        content = json.loads(file.read_bytes())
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
    if not file.is_file():
        raise CheckpointError(f"{file} is missing. Nothing was loaded.")
    if (size := file.stat().st_size) != expected.size:
        raise damaged(file, f"it has {size} bytes, and was saved with {expected.size}")


def verify(file: Path, expected: Checksum) -> None:
    require_size(file, expected)
    with file.open("rb") as stream:
        if f"{crc_of(stream, expected.size):08x}" != expected.crc32:
            raise damaged(file, "its checksum does not match")


def _checksum(content: Mapping[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"
