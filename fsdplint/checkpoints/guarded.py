"""Checks what the runtime guard adds to torch's formats, as docs/checkpoint-format.md lays it out."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

from fsdplint.checkpoints.contents import CUT, DAMAGED, MISSING, Checkpoint, Entry, Kind, Problem
from fsdplint.checkpoints.dcp import INDEX, belongs_to_dcp, read_dcp
from fsdplint.checkpoints.entries import Describer, key_of
from fsdplint.checkpoints.files import blocks, inside, open_file, read_small, size_of
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.pickles import Built, named
from fsdplint.checkpoints.remote import known_crc32
from fsdplint.checkpoints.single import read_file

VERSION = 2
MANIFEST = "fsdplint.json"
RESERVED = "__fsdplint__"
_COMMENT, _COMMENT_BYTES = re.compile(rb"\x17\0fsdplint crc32 ([0-9a-f]{8})"), 25  # with its length
_MARKER = re.compile(r"\.(.+)\.fsdplint-tmp-[0-9a-f]{12}")
_MISMATCH = "the file does not match the checksum that it was saved with"


def read_any_file(path: Path, limits: Limits, describer: Describer) -> Checkpoint:
    """A file, with the checks of the guard's full format if it is one."""
    checkpoint = read_file(path, limits, describer)
    with open_file(path) as stream:
        intact = _matches_comment(stream)
    if intact is False and not checkpoint.problems:
        checkpoint.problems.append(Problem(DAMAGED, _MISMATCH))
    if _fold_header(checkpoint):
        checkpoint.format = "fsdplint full checkpoint"
    return checkpoint


def is_guarded(directory: Path, limits: Limits) -> bool:
    return _valid_manifest(directory, limits).is_file()


def read_guarded(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
    manifest = _valid_manifest(directory, limits)
    version, files = _read_manifest(manifest, limits)
    _require_version(version)

    @functools.cache
    def check(name: str) -> Problem | None:
        return _check_file(directory, name, *files[name]) if files and name in files else None

    checkpoint = read_dcp(directory, limits, describer, after_file=check)
    checkpoint.format = "fsdplint sharded checkpoint"
    # DCP's own checks name the key as well, where they notice.
    blamed = {problem.file for problem in checkpoint.problems}
    checkpoint.problems += filter(None, (check(name) for name in files or () if name not in blamed))
    if files is None:
        checkpoint.problems.append(Problem(DAMAGED, "the manifest does not match its own checksum", file=manifest.name))
    others = [path.name for path in sorted(directory.iterdir()) if path != manifest and not belongs_to_dcp(path.name)]
    checkpoint.passed_over = others
    _fold_header(checkpoint)
    return checkpoint


def require_manifest(checkpoint: Checkpoint) -> Checkpoint:
    """For a DCP directory that has no manifest: that is a fault if the guard wrote it."""
    if _fold_header(checkpoint):
        text = "fsdplint's `save` wrote this checkpoint, and `load` refuses it without its manifest"
        checkpoint.problems.append(Problem(MISSING, text, file=MANIFEST))
    return checkpoint


def recovery_hint(path: Path) -> str:
    """A save in format version 1 swaps two directories, and may be killed in between."""
    previous = path.parent / f".{path.name}.fsdplint-old"
    with contextlib.suppress(OSError):
        if previous.exists():
            return f"; an interrupted save left the previous checkpoint at {previous}, which `load` reads"
    return ""


def marked_in(directory: Path) -> set[str]:
    """The names to which a save or a deletion is under way, or was killed."""
    return {match[1] for path in directory.iterdir() if (match := _MARKER.fullmatch(path.name))}


def is_unfinished(path: Path) -> bool:
    """A save writes the index last, and a deletion removes it first."""
    with contextlib.suppress(OSError):  # reading it names the cause
        if path.is_file() or (path / INDEX).exists():
            return False
        names = [inner.name for inner in path.iterdir()] if path.is_dir() else []
        if not names or any(belongs_to_dcp(name) or name.startswith("fsdplint.") for name in names):
            path = path.resolve()
            return path.name in marked_in(path.parent)
    return False


def _matches_comment(stream: IO[bytes]) -> bool | None:
    """None for a file without the guard's zip comment."""
    length = max(size_of(stream) - _COMMENT_BYTES, 0)
    stream.seek(length)
    comment = _COMMENT.fullmatch(stream.read())
    return None if comment is None else zlib.crc32(b"\0\0", _crc32(stream, length)) == int(comment[1], 16)


def _crc32(stream: IO[bytes], length: int) -> int:
    start, checksum = known_crc32(stream, length)
    stream.seek(start)
    for block in blocks(stream, length - start):
        checksum = zlib.crc32(block, checksum)
    return checksum


def _valid_manifest(directory: Path, limits: Limits) -> Path:
    """A save that was killed as it replaced another leaves two. The valid one describes the index that is there."""
    if pending := sorted(directory.glob("fsdplint.*.json")):
        for path in (path for path in (directory / MANIFEST, *pending) if path.is_file()):
            files = _read_manifest(path, limits)[1] or {}
            if INDEX in files and _check_file(directory, INDEX, *files[INDEX]) is None:
                return path
    return directory / MANIFEST


def _read_manifest(path: Path, limits: Limits) -> tuple[int, dict[str, tuple[int, int]] | None]:
    """Its version, and the size and checksum of each file; None for these if it is damaged."""
    version = 0
    try:
        manifest = json.loads(read_small(path, limits))
        if manifest.pop("checksum") != f"{zlib.crc32(json.dumps(manifest, sort_keys=True).encode()):08x}":
            return version, None
        version = int(manifest["version"])
        return version, {name: (int(file["size"]), int(file["crc32"], 16)) for name, file in manifest["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return version, None


def _require_version(version: int) -> None:
    if version > VERSION:
        raise Refusal(f"it has format version {version}, and this fsdplint reads up to {VERSION}; upgrade fsdplint")


def _check_file(directory: Path, name: str, size: int, checksum: int) -> Problem | None:
    path = inside(directory, name)
    if path is None:
        return Problem(DAMAGED, "the manifest names a file outside the checkpoint", file=MANIFEST)
    if not path.is_file():
        return Problem(MISSING, "the file is not there; the manifest lists it", file=name)
    with open_file(path) as stream:
        if (found := size_of(stream)) != size:
            return Problem(CUT if found < size else DAMAGED, f"the file has {found:,} bytes, not {size:,}", file=name)
        return None if _crc32(stream, size) == checksum else Problem(DAMAGED, _MISMATCH, file=name)


def _fold_header(checkpoint: Checkpoint) -> bool:
    """Shows the guard's own entry as one line, and marks the modules that it lists. False if there is none."""
    root = checkpoint.root
    if root is None or (own := dict(root.children).get(RESERVED)) is None:
        return False
    stored = dict(own.children).get("header", own)  # a DCP value of its own, or part of the file's one pickle
    header = dict(stored.children)
    version, ranks = (header[name].value if name in header else None for name in ("version", "world_size"))
    if version and version.isdecimal():
        _require_version(int(version))
    rejected = tuple(dict.fromkeys(name for _, entry in own.walk() for name in entry.rejected))
    line = Entry(Kind.VALUE, "header", value=f"(format version {version}, world size {ranks})", rejected=rejected)
    folded = replace(root, children=tuple((key, line if e is own else e) for key, e in root.children))
    fields = named(stored.source)
    checkpoint.guard, checkpoint.world_size = own, int(ranks) if ranks and ranks.isdecimal() else None
    types, per_rank = fields.get("types"), fields.get("per_rank")
    paths = (path for path in per_rank if isinstance(path, tuple)) if isinstance(per_rank, list) else ()
    checkpoint.per_rank = [tuple(map(key_of, path)) for path in paths]
    for path, description in types.pairs if isinstance(types, Built) else ():
        if isinstance(path, tuple):
            known = named(description)
            folded = folded.with_module(tuple(map(key_of, path)), known.get("buffers"), known.get("frozen"))
    checkpoint.root = folded
    return True
