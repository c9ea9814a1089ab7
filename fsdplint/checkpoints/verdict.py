"""Picks the reader for a path, and judges what it finds."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from fsdplint.checkpoints import folders, guarded
from fsdplint.checkpoints.archives import NotAnArchive
from fsdplint.checkpoints.contents import Checkpoint, Entry, Problem, some
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import inside
from fsdplint.checkpoints.hazards import BYPASSED, MODEL_SHARD, OPTIMIZER_SHARD, find_hazards, unloadable_shards
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.remote import Changed, RemotePath, has_changed
from fsdplint.checkpoints.siblings import other_ranks
from fsdplint_rules import catalogue

UNFINISHED = "unfinished: a save or a deletion is under way, or was killed"
_ONE_RANKS = (MODEL_SHARD, OPTIMIZER_SHARD, BYPASSED)


def read(path: Path, limits: Limits) -> Checkpoint:
    """With its damage, but not the faults that the rules describe."""
    if guarded.is_unfinished(path):
        raise Refusal(f"it is {UNFINISHED}{guarded.recovery_hint(path)}")
    try:
        checkpoint = _read(path, limits)
        checkpoint.bytes = _size_on_disk(path)
    except NotAnArchive as error:
        raise Refusal(f"not a checkpoint: {error}") from None
    except OSError as error:
        culprit = f" ({error.filename})" if error.filename not in (None, str(path)) else ""
        raise Refusal(f"{error.strerror or error}{culprit}{guarded.recovery_hint(path)}") from None
    if any(problem.is_damage for problem in checkpoint.problems) and has_changed(path):
        raise Changed(path)
    return checkpoint


def examine(path: Path, limits: Limits) -> Checkpoint:
    checkpoint = read(path, limits)
    hazards = _excuse_shards(path, checkpoint, find_hazards(checkpoint), limits)
    if checkpoint.passed_over:
        checkpoint.note(f"Not read, as no part of the checkpoint: {some(checkpoint.passed_over)}.")
    checkpoint.problems = [_with_code(problem) for problem in dict.fromkeys([*checkpoint.problems, *hazards])]
    return checkpoint


def _read(path: Path, limits: Limits) -> Checkpoint:
    describer = Describer(limits)
    if not path.is_dir():
        if path.is_file() and (path.suffix == ".distcp" or path.name == ".metadata"):
            raise Refusal("it is one file of a DCP checkpoint; inspect its directory")
        return guarded.read_any_file(path, limits, describer)
    if folders.is_checkpoint(path):
        return folders.read_folder(path, limits, describer)
    if inner := folders.checkpoints_in(path):
        raise Refusal(f"it is a folder of checkpoints; name one of those in it, such as {inner[0].name}")
    raise NotAnArchive("it holds no shards or weights")


def _size_on_disk(path: Path) -> int:
    if isinstance(path, RemotePath):
        return sum(file.stat().st_size for file in path.files())
    files = [Path(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _excuse_shards(path: Path, checkpoint: Checkpoint, hazards: list[Problem], limits: Limits) -> list[Problem]:
    """Drops the findings about shards for a file that is one of a whole set, with a file for each rank."""
    roots = dict(_holder(path, checkpoint, problem) for problem in hazards if problem.name in _ONE_RANKS)
    excused = set()
    for file, root in roots.items():
        if root and file.is_file() and (others := other_ranks(file, root, limits)):
            checkpoint.note(f"{file.name} is one of {len(others) + 1} shards, which load only on as many ranks.")
            excused.add(file)
            hazards = [*hazards, *unloadable_shards(root, file.name)]
    return [p for p in hazards if p.name not in _ONE_RANKS or _holder(path, checkpoint, p)[0] not in excused]


def _holder(path: Path, checkpoint: Checkpoint, problem: Problem) -> tuple[Path, Entry | None]:
    """The file that a finding lies in, and its tree."""
    root = checkpoint.root
    for key in problem.keys or ():
        if root is None or not path.is_dir() or not (inner := inside(path, key)) or not inner.exists():
            break
        path, root = inner, dict(root.children).get(key)
    return path, root


def _with_code(problem: Problem) -> Problem:
    """Damage has no rule, and so no code."""
    return replace(problem, code=next((code for code, name in catalogue.names().items() if name == problem.name), None))
