"""The name of a checkpoint, on a disk or in an object store: what the two have in common."""

from __future__ import annotations

import abc
import functools
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError, Damaged, listing
from fsdplint_runtime.storage import locations, manifest

SHARD = re.compile(r"__\d+_([0-9a-f]{12}_)?\d+\.distcp")
# What stands beside a checkpoint while it is written or deleted, and after a kill in either.
MARKER = re.compile(r"\.(?P<name>.+)\.fsdplint-tmp-[0-9a-f]{12}")
# How `torch.save` starts a file: with the zip header of its pickle, or with the magic number of its older format.
_TORCH_FILE = re.compile(rb"PK\x03\x04.{26}[^/]*/data\.pkl|\x80.{1,10}\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19", re.DOTALL)

Index = Mapping[str, bytes]  # `.metadata` and the manifest of a directory; empty for a file


def new_token() -> str:
    return secrets.token_hex(6)


@dataclass(frozen=True)
class Attempt:
    """One try at a save. The token is part of each shard's name."""

    path: Path  # the file or the directory that the ranks write
    token: str


class Place(abc.ABC):
    """Only rank 0 uses it: another NFS client would remember a name that it found missing."""

    def __init__(self, path: Path, reserved: bool = False) -> None:
        """A `reserved` name is a checkpoint's, whatever else has been put there: its commit may be seconds away."""
        self._given, self._reserved = path, reserved

    @functools.cached_property
    def path(self) -> Path:
        return self._given

    def find(self) -> Path:
        return self.path

    @abc.abstractmethod
    def require_replaceable(self, by_directory: bool) -> None: ...

    @abc.abstractmethod
    def prepare(self, by_directory: bool) -> Attempt:
        """Removes what killed saves left, and puts down a marker."""

    @abc.abstractmethod
    def discard(self, attempt: Attempt) -> None:
        """For an attempt whose commit was not begun. What it cannot remove, the next save does."""

    @abc.abstractmethod
    def commit(self, attempt: Attempt, index: Index) -> list[str]:
        """Returns what deserves a warning."""

    @abc.abstractmethod
    def tidy(self, delete: bool = False) -> None:
        """Removes what killed saves and deletions left. With `delete`, the sharded checkpoint goes too: first its
        `.metadata`, so that no reader takes the rest for whole. Files that are not the checkpoint's stay."""

    def marker(self, token: str) -> Path:
        return self.path.parent / f".{self.path.name}.fsdplint-tmp-{token}"

    def markers(self) -> list[Path]:
        found = filter(None, map(MARKER.fullmatch, locations.entries(self.path.parent)))
        return [self.path.parent / each[0] for each in found if each["name"] == self.path.name]

    def own_files(self) -> set[str]:
        return {name for name, size in locations.entries(self.path).items() if is_own(name) and size is not None}

    def current(self) -> manifest.Manifest | None:
        """The manifest of the checkpoint that is there, if one is and its index is sound."""
        try:
            found = manifest.read(self.path)
        except Damaged:
            return None
        return found if manifest.describes(found, self.path) else None

    def _require_only_a_checkpoint(self, by_directory: bool) -> None:
        ours = self.own_files()
        strangers = sorted(locations.entries(self.path).keys() - ours)
        is_one = self._reserved or (len(ours) > 1 and not ours.isdisjoint((manifest.NAME, manifest.METADATA)))
        if strangers and not is_one:
            raise CheckpointError(f"{self.path} is a directory that is not a checkpoint: it holds {listing(strangers)}")
        if strangers and not by_directory:
            raise CheckpointError(
                f"{self.path} is a directory that also holds {listing(strangers)}; a file would lose them"
            )

    def _require_torch_file(self, size: int | None) -> None:
        """By its start, so that one that was cut short can be replaced too."""
        if size is None or (size and not _TORCH_FILE.match(locations.read(self.path, 0, min(size, 1024)))):
            raise CheckpointError(f"{self.path} exists and is not a checkpoint")


def is_own(name: str) -> bool:
    return name in (manifest.NAME, manifest.METADATA) or bool(SHARD.fullmatch(name) or manifest.PENDING.match(name))
