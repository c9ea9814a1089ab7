"""Reads a checkpoint that is one file."""

from __future__ import annotations

from pathlib import Path

from fsdplint.checkpoints.archives import Archive, NotAnArchive, read_archive
from fsdplint.checkpoints.contents import DAMAGED, MISSING, Checkpoint, Place, Problem
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import open_file
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.safetensors import is_safetensors, read_safetensors
from fsdplint.checkpoints.views import Scanner


def read_file(path: Path, limits: Limits, describer: Describer, *, restricted: bool = True) -> Checkpoint:
    """`restricted` says that the file's reader is the default `torch.load`."""
    with open_file(path) as stream:
        head = stream.read(9)
        if not head:
            raise NotAnArchive("it is empty")
        if is_safetensors(head):
            return read_safetensors(stream, Place(path), limits, describer)
        return _describe(read_archive(stream, limits), Place(path), describer, restricted)


def read_member(path: Path, limits: Limits, describer: Describer, *, restricted: bool = True) -> Checkpoint:
    """A file that must be a checkpoint, given where it is."""
    if not path.is_file():
        return Checkpoint("", problems=[Problem(MISSING, "the file is not there")])
    try:
        return read_file(path, limits, describer, restricted=restricted)
    except NotAnArchive as error:
        return Checkpoint("", problems=[Problem(DAMAGED, str(error))])


def _describe(archive: Archive, origin: Place, describer: Describer, restricted: bool) -> Checkpoint:
    checkpoint = Checkpoint("torch.save file, legacy format" if archive.legacy else "torch.save file")
    if not archive.checksummed:
        checkpoint.note("It was saved without checksums, so a flipped bit cannot be found.")
    if archive.pickle is not None:
        checkpoint.root, unloadable = describer.describe(
            archive.pickle, restricted=restricted, scan=Scanner(archive), places=archive.places(origin)
        )
        checkpoint.unloadable = [(None, what) for what in unloadable]
    checkpoint.problems = _problems(archive, checkpoint)
    return checkpoint


def _problems(archive: Archive, checkpoint: Checkpoint) -> list[Problem]:
    """The archive's faults, each under the first key that uses the storage."""
    entries = checkpoint.root.walk() if checkpoint.root and archive.faults else ()
    owners = {entry.storage: keys for keys, entry in reversed(list(entries)) if entry.storage is not None}
    return [Problem(fault.name, fault.text, owners.get(fault.storage or "")) for fault in archive.faults]
