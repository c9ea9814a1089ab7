"""Walks a checkpoint that is a folder. Every file in it is read, or is named as not read."""

from __future__ import annotations

import re
from pathlib import Path

from fsdplint.checkpoints import deepspeed, guarded, huggingface
from fsdplint.checkpoints.archives import NotAnArchive
from fsdplint.checkpoints.contents import Checkpoint, Entry, Key, container, some
from fsdplint.checkpoints.dcp import belongs_to_dcp, is_dcp, read_dcp
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import open_file
from fsdplint.checkpoints.hf_shards import is_hf_shard, read_hf_shards
from fsdplint.checkpoints.lightning import LIGHTNING_META, read_sharded
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.names import OPTIMIZER, RANK, STEP_FOLDER, has_count
from fsdplint.checkpoints.single import read_file, read_member

SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")
_NO_STATE = re.compile(r"tfevents|tokenizer|\.(model|spm|wandb|pyc|png|jpe?g|gif|webp|pdf|mp4|wav)$")
_DEEPEST = 12


def is_checkpoint(directory: Path) -> bool:
    names = _names(directory)
    if guarded.MANIFEST in names or is_dcp(directory) or any(map(is_hf_shard, names)):
        return True
    if huggingface.is_huggingface(names) or deepspeed.is_tag(directory) or deepspeed.is_root(directory):
        return True
    return _is_in_parts(directory, names)


def _is_in_parts(directory: Path, names: list[str]) -> bool:
    """A training loop of one's own may write a file for each part or each rank, where others write one a step."""
    held = [name for name in names if name.endswith(SUFFIXES) or _holds_state(directory / name)]
    stems = [Path(name).stem for name in held]
    if not held or any(has_count(RANK.sub("", stem)) for stem in stems):
        return False
    if STEP_FOLDER.fullmatch(directory.resolve().name) or all(map(RANK.search, stems)):
        return True
    return any(map(OPTIMIZER.fullmatch, stems))


def _holds_state(path: Path) -> bool:
    return is_dcp(path) or any(inner.suffix in SUFFIXES for inner in path.glob("*"))


def checkpoints_in(directory: Path) -> list[Path]:
    """With the folders that are named like one, which a save may have made and never filled, and unfinished saves."""
    found = {
        path
        for path in (directory / name for name in _names(directory))
        if (STEP_FOLDER.fullmatch(path.name) or _may_be_checkpoint(path) if path.is_dir() else path.suffix in SUFFIXES)
    }
    return sorted(found.union(filter(guarded.is_unfinished, (directory / n for n in guarded.marked_in(directory)))))


def _may_be_checkpoint(directory: Path) -> bool:
    try:
        return is_checkpoint(directory)
    except PermissionError:
        return True  # so that it is named, with the cause


def read_folder(directory: Path, limits: Limits, describer: Describer, depth: int = 0) -> Checkpoint:
    if guarded.is_guarded(directory, limits):
        return guarded.read_guarded(directory, limits, describer)
    names = _names(directory)
    checkpoint, taken = _read_core(directory, names, limits, describer)
    others = {name for name in names if huggingface.NUMBERED.fullmatch(name) and (directory / name).is_dir()}
    others |= {name for name in names if STEP_FOLDER.fullmatch(name) and guarded.is_unfinished(directory / name)}
    if deepspeed.is_root(directory):
        others |= deepspeed.check_latest(directory, limits, checkpoint)
        taken.add(deepspeed.LATEST)
        if not huggingface.is_huggingface(names):
            checkpoint.format = deepspeed.FORMAT
    if others:
        checkpoint.others += sorted(others)
        checkpoint.note(f"The verdict leaves out other checkpoints; inspect each by itself: {some(sorted(others))}.")
    children: list[tuple[Key, Entry]] = []
    for name in names:
        if name not in taken and name not in others and not huggingface.is_checked_json(name):
            member = _read_child(directory / name, limits, describer, depth)
            checkpoint.absorb(member, name, under=(name,))
            children += [(name, member.root)] if member.root else []
    if children:
        core = checkpoint.root or container("directory", [])
        checkpoint.root = container(core.type, [*core.children, *children])
    if huggingface.is_huggingface(names):
        checkpoint.problems += list(huggingface.check_folder(directory, names, limits, checkpoint))
        checkpoint.side_files += filter(huggingface.is_checked_json, names)
    else:
        checkpoint.passed_over += filter(huggingface.is_checked_json, names)
    return checkpoint


def _names(directory: Path) -> list[str]:
    """Hidden files are those of Git, of caches, and of writes in progress."""
    return sorted(path.name for path in directory.iterdir() if not path.name.startswith("."))


def _read_core(directory: Path, names: list[str], limits: Limits, describer: Describer) -> tuple[Checkpoint, set[str]]:
    """The files that only make sense together, and their names."""
    if is_dcp(directory):
        checkpoint = guarded.require_manifest(read_sharded(directory, limits, describer))
        return checkpoint, {LIGHTNING_META, *filter(belongs_to_dcp, names)}
    if not names and huggingface.DCP_FOLDER.fullmatch(directory.name):  # made, and never filled
        return read_dcp(directory, limits, describer), set()
    if taken := set(filter(is_hf_shard, names)):
        return read_hf_shards(directory, limits, describer), taken
    if taken := set(filter(deepspeed.belongs_to_deepspeed, names)):
        return deepspeed.read_tag(directory, limits, describer), taken
    return Checkpoint("Hugging Face directory" if huggingface.is_huggingface(names) else "directory of files"), set()


def _read_child(path: Path, limits: Limits, describer: Describer, depth: int) -> Checkpoint:
    unread, passed_over = Checkpoint("", unread=[""]), Checkpoint("", passed_over=[""])
    if path.is_dir():
        if path.is_symlink() and (depth or path.resolve().is_relative_to(path.parent.resolve())):
            return passed_over  # such as `last`, or `wandb/latest-run`
        return read_folder(path, limits, describer, depth + 1) if depth < _DEEPEST else unread
    # The libraries load their side files, such as RNG states and arguments, with allowances of their own.
    weights = bool(huggingface.WEIGHTS.fullmatch(path.name))
    if weights or huggingface.STATE.fullmatch(path.name) or path.suffix == ".safetensors":
        return read_member(path, limits, describer, restricted=weights)
    if not path.is_file() or (path.suffix not in SUFFIXES and _NO_STATE.search(path.name)):
        return passed_over
    with open_file(path) as stream:
        head = stream.read(4096)
    if path.suffix in SUFFIXES and not head:
        return read_member(path, limits, describer)
    if path.suffix not in (*SUFFIXES, ".pkl", ".pickle") and b"\0" not in head:
        return passed_over  # text
    try:
        return read_file(path, limits, describer, restricted=False)
    except NotAnArchive:
        return unread
