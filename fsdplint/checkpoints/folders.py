"""Reads the folders that frameworks make of several files: Lightning's, Accelerate's and `save_pretrained`'s."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from pathlib import Path

from fsdplint.checkpoints.archives import NotAnArchive
from fsdplint.checkpoints.contents import DAMAGED, MISSING, Checkpoint, Entry, Key, Kind, Problem, container
from fsdplint.checkpoints.dcp import is_dcp, read_dcp
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import inside, read_small
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.single import read_file

LIGHTNING_META = "meta.pt"
SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".safetensors")
_WEIGHTS = re.compile(r"(diffusion_)?(pytorch_|adapter_)?model([-_.][\w.-]*)?\.(safetensors|bin)(\.index\.json)?")
_ACCELERATE = re.compile(r"(random_states|custom_checkpoint)_\d+\.pkl")
_OPTIMIZER = re.compile(r"optimizer(\.bin|_\d+(\.bin)?)")  # as Accelerate names it
_WRITTEN_LAST = re.compile(r"random_states_\d+\.pkl|rng_state(_\d+)?\.pth|trainer_state\.json")
_JSON_FILES = ("config.json", "adapter_config.json", "generation_config.json", "trainer_state.json")
_LIGHTNING_KEYS = re.compile(r"model|state_dict|optimizer_\d+")


def read_sharded(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
    """A DCP directory, with the file in which Lightning keeps all but weights and optimizers."""
    checkpoint = read_dcp(directory, limits, describer)
    if (directory / LIGHTNING_META).exists():
        checkpoint.format = "Lightning sharded directory"
        meta = read_member(directory / LIGHTNING_META, limits, describer)
        checkpoint.absorb(meta, LIGHTNING_META)
        if meta.root is not None:
            own = meta.root.children if meta.root.kind is Kind.CONTAINER else ((LIGHTNING_META, meta.root),)
            checkpoint.root = container("dict", [*(checkpoint.root.children if checkpoint.root else ()), *own])
    elif _is_a_trainers(directory, checkpoint.root):
        text = "Lightning's Trainer writes this file last and cannot resume without it, so the save did not finish"
        checkpoint.problems.append(Problem(MISSING, text, file=LIGHTNING_META))
    return checkpoint


def _is_a_trainers(directory: Path, root: Entry | None) -> bool:
    names = [str(key) for key, _ in root.children] if root else []
    return directory.suffix == ".ckpt" and "optimizer_0" in names and all(map(_LIGHTNING_KEYS.fullmatch, names))


def is_bundle(directory: Path) -> bool:
    return any(_WEIGHTS.fullmatch(path.name) or _ACCELERATE.fullmatch(path.name) for path in directory.iterdir())


def read_bundle(directory: Path, limits: Limits, describer: Describer, *, nested: bool = False) -> Checkpoint:
    checkpoint = Checkpoint("Hugging Face directory")
    children: list[tuple[Key, Entry]] = []
    paths = sorted(directory.iterdir())
    # A save hook may move each model to a folder. Beside weights, such folders are a run's other checkpoints.
    descends = not nested and not any(_WEIGHTS.fullmatch(path.name) for path in paths)
    for path in paths:
        if path.is_dir():
            if is_dcp(path):
                member = read_dcp(path, limits, describer)
            elif descends and is_bundle(path):
                member = read_bundle(path, limits, describer, nested=True)
            else:
                checkpoint.note(f"The folder {path.name} was not read.")
                continue
            member.problems = [replace(found, file=f"{path.name}/{found.file or ''}") for found in member.problems]
        elif path.suffix in SUFFIXES or _ACCELERATE.fullmatch(path.name):
            # The libraries load their side files, such as RNG states and arguments, with allowances of their own.
            member = read_member(path, limits, describer, restricted=bool(_WEIGHTS.fullmatch(path.name)))
        else:
            checkpoint.problems += _check_weight_map(path, limits) if path.name.endswith(".index.json") else []
            checkpoint.problems += _check_json(path, limits) if path.name in _JSON_FILES else []
            continue
        checkpoint.absorb(member, path.name, under=(path.name,))
        children += [(path.name, member.root)] if member.root else []
    names = [path.name for path in paths]
    if any(map(_OPTIMIZER.fullmatch, names)) and not any(map(_WRITTEN_LAST.fullmatch, names)):
        text = "`save_state` writes the RNG states last, so it did not finish, and a resume draws other random numbers"
        checkpoint.problems.append(Problem(MISSING, text, file="random_states_0.pkl"))
    checkpoint.root = container("directory", children)
    return checkpoint


def read_member(path: Path, limits: Limits, describer: Describer, *, restricted: bool = True) -> Checkpoint:
    """A file that must be a checkpoint, given where it is."""
    if not path.is_file():
        return Checkpoint("", problems=[Problem(MISSING, "the file is not there")])
    try:
        return read_file(path, limits, describer, restricted=restricted)
    except NotAnArchive as error:
        return Checkpoint("", problems=[Problem(DAMAGED, str(error))])


def _check_json(path: Path, limits: Limits) -> list[Problem]:
    try:
        json.loads(read_small(path, limits))
    except (ValueError, RecursionError):
        return [Problem(DAMAGED, "it is not valid JSON", file=path.name)]
    return []


def _check_weight_map(index: Path, limits: Limits) -> list[Problem]:
    try:
        names = sorted(set(json.loads(read_small(index, limits))["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return [Problem(DAMAGED, "it is not a map of weights to files", file=index.name)]
    absent = [name for name in names if not ((path := inside(index.parent, name)) and path.is_file())]
    return [Problem(MISSING, f"the file is not there; {index.name} lists it", file=str(name)[:255]) for name in absent]
