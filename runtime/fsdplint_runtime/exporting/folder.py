"""The folder of an export, and how its files replace those of the export before, among the user's own, in one step.

The new files are written to `new` in a hidden directory, and the old ones get a second name in `old`. Each name in the
folder then becomes a symbolic link through `current`, which points to `old`. Pointing it to `new` commits: a reader
finds the weights, the index and the config of one export at every instant. Last, the files take their links' places.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
from pathlib import Path

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.storage import disk

SINGLE, INDEX, ADAPTER = "model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"
_ENTRIES = (SINGLE, INDEX, ADAPTER)  # the files from which a loader starts
_PART = re.compile(r"model-\d{5}-of-\d{5}\.safetensors")
_WHOLE_MODEL = (SINGLE, INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json")
_HIDDEN = ".fsdplint-export-"


def part(index: int, count: int) -> str:
    return SINGLE if count == 1 else f"model-{index + 1:05}-of-{count:05}.safetensors"


def sync(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())


class Folder:
    """Only rank 0 uses it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._work = path / f"{_HIDDEN}{secrets.token_hex(6)}"
        self.staged = self._work / "new"
        self._entered = self._made = False

    def prepare(self, adapter: bool) -> None:
        disk.refresh(self._path)
        if self._path.exists():
            self._require_usable(adapter)
        else:
            disk.make_directory(self._path.resolve())
            self._made = True
        self._entered = True
        self._settle()
        self.staged.mkdir(parents=True)
        if self._holds_export():
            self._require_links()

    def commit(self) -> None:
        new = sorted(os.listdir(self.staged), key=lambda name: (name in _ENTRIES, name))
        for name in new:
            sync(self.staged / name)
        disk.sync_directory(self.staged)
        stale = [] if ADAPTER in new else sorted(self._weight_files() - set(new))
        if self._holds_export():
            self._switch([*new, *stale])
            return
        # Nothing loads from the folder until the last of these renames, so a file system without links will do.
        for name in stale:
            disk.remove(self._path / name)
        for name in new:
            os.replace(self.staged / name, self._path / name)
            disk.sync_directory(self._path)

    def leave(self) -> None:
        """After a commit or a failure. What cannot be put right now still loads, and the next export tries again."""
        with contextlib.suppress(OSError):
            if self._entered:
                self._settle()
            if self._made and not os.listdir(self._path):
                self._path.rmdir()

    def _switch(self, names: list[str]) -> None:
        old = self._work / "old"
        old.mkdir()
        for file in (self._path / name for name in names):
            if file.is_symlink():  # as in the Hub's cache, where the file itself belongs to others too
                os.symlink(file.resolve(), old / file.name)
            elif file.exists():
                os.link(file, old / file.name)
        disk.sync_directory(old)
        self._point(self._work / "current", "old")
        for name in names:
            self._point(self._path / name, f"{self._work.name}/current/{name}")
        self._point(self._work / "current", "new")

    def _point(self, link: Path, target: str) -> None:
        os.symlink(target, self._work / "link")
        os.replace(self._work / "link", link)
        disk.sync_directory(link.parent)

    def _settle(self) -> None:
        """Turns the links into ordinary files again, whichever export they point to. Readers see no change."""
        files = [self._path / name for name in os.listdir(self._path)]
        for file in files:
            if file.is_symlink() and (target := os.readlink(file)).startswith(_HIDDEN):
                if os.path.lexists(self._path / target):
                    os.replace(self._path / target, file)
                else:
                    file.unlink()
        disk.sync_directory(self._path)
        for file in files:
            if file.name.startswith(_HIDDEN):
                disk.remove(file)

    def _holds_export(self) -> bool:
        return any((self._path / name).exists() for name in _ENTRIES)

    def _weight_files(self) -> set[str]:
        """Other writers name their parts in other ways, which only their index tells."""
        listed: set[str] = set()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            listed = set(json.loads((self._path / INDEX).read_bytes())["weight_map"].values())
        return {
            name
            for name in os.listdir(self._path)
            if name in _ENTRIES or _PART.fullmatch(name) or (name in listed and name.endswith(".safetensors"))
        }

    def _require_usable(self, adapter: bool) -> None:
        path = self._path
        if not path.is_dir():
            raise CheckpointError(f"{path} is a file, and an export is a folder")
        names = {name for name in os.listdir(path) if (path / name).exists()}
        sharded = ".metadata" in names or any(name.endswith(".distcp") for name in names)
        resumable = {"optimizer.pt", "optimizer.bin"} & names and {"trainer_state.json", "random_states_0.pkl"} & names
        if sharded or resumable:
            raise CheckpointError(f"{path} is a checkpoint to resume from; export to a folder of its own")
        if other := names.intersection(_WHOLE_MODEL if adapter else (ADAPTER, "adapter_config.json")):
            raise CheckpointError(
                f"{path} holds {min(other)}, and `from_pretrained` would put the adapter and the model of one folder "
                "together; export to another folder"
            )

    def _require_links(self) -> None:
        trial = self._work / "trial"
        trial.touch()
        try:
            os.link(trial, self._work / "hard")
            os.symlink(trial.name, self._work / "symbolic")
        except OSError as error:
            raise CheckpointError(
                f"{self._path} holds an export, and replacing it in one step needs links, which this file system "
                f"refuses ({error}); export to a new folder"
            ) from error
