"""Reads a DCP directory together with the file in which Lightning keeps all but weights and optimizers."""

from __future__ import annotations

import re
from pathlib import Path

from fsdplint.checkpoints.contents import MISSING, Checkpoint, Entry, Kind, Problem, container
from fsdplint.checkpoints.dcp import read_dcp
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.single import read_member

LIGHTNING_META = "meta.pt"
_LIGHTNING_KEYS = re.compile(r"model|state_dict|optimizer_\d+")


def read_sharded(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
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
        checkpoint.problems.append(Problem(MISSING, text, file=LIGHTNING_META, unfinished=True))
    return checkpoint


def _is_a_trainers(directory: Path, root: Entry | None) -> bool:
    names = [str(key) for key, _ in root.children] if root else []
    return directory.suffix == ".ckpt" and "optimizer_0" in names and all(map(_LIGHTNING_KEYS.fullmatch, names))
