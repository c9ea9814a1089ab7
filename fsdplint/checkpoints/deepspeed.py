"""Reads what DeepSpeed's `save_checkpoint` writes: a folder for each tag, and the name of the newest in `latest`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fsdplint.checkpoints.contents import DAMAGED, MISSING, Checkpoint, Entry, Key, Problem, container
from fsdplint.checkpoints.divergence import find_divergence
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import inside, read_small
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.pickles import named
from fsdplint.checkpoints.single import read_member
from fsdplint.checkpoints.tensors import counts

FORMAT = "DeepSpeed directory"
LATEST = "latest"
_FILE = re.compile(r".*mp_rank_\d+_(model|optim)_states\.pt|layer_\d+.*model_states\.pt")
_OF_A_RANK = re.compile(r"(\w*zero_pp_rank_)(\d{1,9})(_?mp_rank_\d+_(model|optim)_states\.pt)")


def belongs_to_deepspeed(name: str) -> bool:
    return bool(_FILE.fullmatch(name))


def is_tag(directory: Path) -> bool:
    return directory.is_dir() and any(belongs_to_deepspeed(path.name) for path in directory.iterdir())


def is_root(directory: Path) -> bool:
    """Several tags with no `latest` are several checkpoints."""
    tags = sum(map(is_tag, directory.iterdir()))
    if (directory / LATEST).is_file():
        return bool(tags) or (directory / "zero_to_fp32.py").is_file()
    return tags == 1


def check_latest(directory: Path, limits: Limits, checkpoint: Checkpoint) -> set[str]:
    """Returns the tags that are other checkpoints."""
    if not (directory / LATEST).is_file():
        checkpoint.note("There is no file `latest`, so `load_checkpoint` must be given the tag.")
        return set()
    tag = read_small(directory / LATEST, limits).decode(errors="replace").strip()
    if (path := inside(directory, tag)) is None:
        checkpoint.problems.append(Problem(DAMAGED, "it does not name a tag", file=LATEST))
    elif not is_tag(path):
        checkpoint.problems.append(Problem(MISSING, f"there is no such checkpoint; `{LATEST}` names it", file=tag))
    # Accelerate gives each model of one checkpoint a tag.
    names = {path.name for path in directory.iterdir() if is_tag(path)}
    return {name for name in names if name != tag and not name.startswith("pytorch_model")}


def read_tag(directory: Path, limits: Limits, describer: Describer) -> Checkpoint:
    """Every rank's files are judged, but only rank 0's are kept for the tree."""
    checkpoint = Checkpoint(FORMAT)
    names = sorted(path.name for path in directory.iterdir() if belongs_to_deepspeed(path.name))
    children: list[tuple[Key, Entry]] = []
    ranks, uses_zero = 0, False
    for name in names:
        shown = not (match := _OF_A_RANK.fullmatch(name)) or int(match[2]) == 0
        # DeepSpeed loads with no restriction, and its files are meant to hold slices and empty weights.
        member = read_member(directory / name, limits, describer if shown else Describer(limits), restricted=False)
        if member.root:
            state = named(member.root.source)
            member.root = member.root.with_module(("module",), state.get("buffer_names"))
            member.problems += find_divergence(member)
            ranks = max(ranks, _partitions(state))
            uses_zero = uses_zero or bool(state.get("param_shapes"))
            children += [(name, replace(member.root, judged=True))] if shown else []
            checkpoint.other_ranks += [] if shown else [name]
        checkpoint.absorb(member, name, under=(name,))
    if len(children) < len(names) and not checkpoint.problems:
        checkpoint.note("The tree shows only rank 0's part of what DeepSpeed partitions; every rank's was checked.")
    checkpoint.problems += _absent_files(names, ranks, uses_zero and not (directory / "zero").is_dir())
    checkpoint.world_size = ranks or None
    checkpoint.root = container("directory", children)
    return checkpoint


def _partitions(state: Mapping[str, object]) -> int:
    """How many ranks wrote optimizer states: a number, or one for each parameter group."""
    count = named(state.get("optimizer_state_dict")).get("partition_count")
    return max(counts(count if isinstance(count, list) else [count]) or [0])


def _absent_files(names: list[str], ranks: int, needs_partitions: bool) -> list[Problem]:
    problems = []
    sets: dict[tuple[str, str], set[int]] = defaultdict(set)
    for match in filter(None, map(_OF_A_RANK.fullmatch, names)):
        sets[match[1], match[3]].add(int(match[2]))
    for (before, after), present in sets.items():
        expected = max(max(present) + 1, ranks)
        if len(present) < expected:
            first = next(rank for rank in range(expected) if rank not in present)
            text = f"the file is not there; only {len(present):,} of {expected:,} ranks wrote theirs"
            problems.append(Problem(MISSING, text, file=f"{before}{first}{after}"))
    if not any(name.endswith("model_states.pt") and "mp_rank" in name for name in names):
        problems.append(Problem(MISSING, "the model's states are not there", file="mp_rank_00_model_states.pt"))
    elif needs_partitions and not any("optim" in after for _, after in sets):
        text = "no rank wrote its ZeRO partition, which holds the optimizer and the weights in full precision"
        problems.append(Problem(MISSING, text, file="zero_pp_rank_0_mp_rank_00_optim_states.pt"))
    return problems
