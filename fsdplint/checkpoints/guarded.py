"""Checks what the runtime guard adds to torch's formats, as docs/checkpoint-format.md lays it out."""

from __future__ import annotations

import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

from fsdplint.checkpoints.contents import CUT, DAMAGED, MISSING, Checkpoint, Entry, Kind, Problem
from fsdplint.checkpoints.dcp import read_dcp
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import blocks, inside, open_file, read_small, size_of, window
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.single import read_file

VERSION = 1
MANIFEST = "fsdplint.json"
_RESERVED = "__fsdplint__"
_COMMENT, _COMMENT_BYTES = re.compile(rb"\x17\0fsdplint crc32 ([0-9a-f]{8})"), 25  # with its length
_MISMATCH = "the file does not match the checksum that it was saved with"


def read_any_file(path: Path, limits: Limits, describer: Describer) -> Checkpoint:
    """A file, with the checks of the guard's full format if it is one."""
    with open_file(path) as stream:
        intact = _matches_comment(stream)
    checkpoint = read_file(path, limits, describer, verify=not intact)
    if intact is False and not checkpoint.problems:
        checkpoint.problems.append(Problem(DAMAGED, _MISMATCH))
    if _fold_header(checkpoint):
        checkpoint.format = "fsdplint full checkpoint"
    return checkpoint


def read_guarded(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
    files = _read_manifest(directory / MANIFEST, limits)
    found = {name: _check_file(directory, name, *recorded) for name, recorded in (files or {}).items()}
    intact = {name for name, problem in found.items() if problem is None}
    checkpoint = read_dcp(directory, limits, describer, intact)
    checkpoint.format = "fsdplint sharded checkpoint"
    # DCP's own checks name the key as well, where they notice.
    blamed = {problem.file for problem in checkpoint.problems}
    checkpoint.problems += [problem for name, problem in found.items() if problem and name not in blamed]
    if files is None:
        checkpoint.problems.append(Problem(DAMAGED, "the manifest does not match its own checksum", file=MANIFEST))
    _fold_header(checkpoint)
    return checkpoint


def require_manifest(checkpoint: Checkpoint) -> Checkpoint:
    """For a DCP directory that has no manifest: that is a fault if the guard wrote it."""
    if _fold_header(checkpoint):
        text = "fsdplint's `save` wrote this checkpoint, and `load` refuses it without its manifest"
        checkpoint.problems.append(Problem(MISSING, text, file=MANIFEST))
    return checkpoint


def recovery_hint(path: Path) -> str:
    previous = path.parent / f".{path.name}.fsdplint-old"
    if not os.path.exists(previous):
        return ""
    return f"; an interrupted save left the previous checkpoint at {previous}, which `load` moves back"


def _matches_comment(stream: IO[bytes]) -> bool | None:
    """None for a file without the guard's zip comment."""
    length = max(size_of(stream) - _COMMENT_BYTES, 0)
    stream.seek(length)
    comment = _COMMENT.fullmatch(stream.read())
    return None if comment is None else zlib.crc32(b"\0\0", _crc32(stream, length)) == int(comment[1], 16)


def _crc32(stream: IO[bytes], length: int) -> int:
    checksum = 0
    for block in blocks(window(stream, 0, length)):
        checksum = zlib.crc32(block, checksum)
    return checksum


def _read_manifest(path: Path, limits: Limits) -> dict[str, tuple[int, int]] | None:
    """The size and checksum of each file; None if the manifest is damaged."""
    try:
        manifest = json.loads(read_small(path, limits))
        if manifest.pop("checksum") != f"{zlib.crc32(json.dumps(manifest, sort_keys=True).encode()):08x}":
            return None
        _require_version(manifest["version"])
        return {name: (int(file["size"]), int(file["crc32"], 16)) for name, file in manifest["files"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None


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
    """Shows the guard's own entry as one line. False if there is none."""
    root = checkpoint.root
    if root is None or (own := dict(root.children).get(_RESERVED)) is None:
        return False
    header = dict(dict(own.children).get("header", own).children)
    version, ranks = (header[name].value if name in header else None for name in ("version", "world_size"))
    if version and version.isdecimal():
        _require_version(int(version))
    rejected = tuple(dict.fromkeys(name for _, entry in own.walk() for name in entry.rejected))
    line = Entry(Kind.VALUE, "header", value=f"(format version {version}, world size {ranks})", rejected=rejected)
    checkpoint.root = replace(root, children=tuple((key, line if e is own else e) for key, e in root.children))
    return True
