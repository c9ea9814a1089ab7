"""Judges each checkpoint in a run's folder, and puts them in the order in which they were saved."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fsdplint.checkpoints import folders, guarded
from fsdplint.checkpoints.contents import Checkpoint
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.names import STEP_FOLDER, counts_in, step_in
from fsdplint.checkpoints.parts import WEIGHTS
from fsdplint.checkpoints.remote import Changed, forget
from fsdplint.checkpoints.resuming import Outcome
from fsdplint.checkpoints.summary import Summary, summarize
from fsdplint.checkpoints.verdict import UNFINISHED, examine

# Transformers' `save_pretrained` numbers its parts as `-00001-of-00002`, and Accelerate its models as `_1`.
_WEIGHTS_OF_A_STEP = re.compile(r"model[-_.](\w*[a-z][-_]?\d+|\d{2,})\.(safetensors|bin)")


@dataclass(frozen=True)
class Member:
    path: Path
    checkpoint: Checkpoint | None = None  # without its tree
    summary: Summary | None = None
    refusal: str | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.refusal == UNFINISHED

    @property
    def status(self) -> int:
        return self.checkpoint.status if self.checkpoint else 2

    @property
    def step(self) -> int | None:
        return self.summary.step if self.summary else step_in(self.path.name)

    @property
    def is_resumable(self) -> bool:
        """Warnings, such as a wrapper's prefix, do not stand in the way of the job that saved it."""
        if self.checkpoint is None or self.summary is None or self.checkpoint.unread:
            return False
        errors = any(problem.severity == "error" for problem in self.checkpoint.problems)
        return not errors and self.summary.resume.outcome is Outcome.POSSIBLE


@dataclass(frozen=True)
class Listing:
    members: list[Member]  # the oldest first
    order: str

    @property
    def status(self) -> int:
        statuses = [member.status for member in self.members if not member.is_unfinished]
        return min(filter(None, statuses), default=0 if statuses else 2)

    @property
    def newest_sound(self) -> Member | None:
        return next((member for member in reversed(self.members) if not member.status), None)

    @property
    def newest_resumable(self) -> Member | None:
        return next((member for member in reversed(self.members) if member.is_resumable), None)


def is_run(path: Path) -> bool:
    """A folder that holds checkpoints, and is not one."""
    try:
        return path.is_dir() and not folders.is_checkpoint(path) and bool(folders.checkpoints_in(path))
    except OSError:
        return False  # reading it as a checkpoint names the cause


def list_run(path: Path, limits: Limits) -> Listing:
    return _listed(folders.checkpoints_in(path), limits)


def list_within(path: Path, checkpoint: Checkpoint, limits: Limits) -> Listing | None:
    """The checkpoints of a run whose folder also holds a model, as a Trainer's `output_dir` does at the end."""
    if not path.is_dir():
        return None
    names = [inner.name for inner in folders.checkpoints_in(path)]
    found = [name for name in names if _WEIGHTS_OF_A_STEP.fullmatch(name) and counts_in(name)]
    found = found if len(found) > 1 else []
    if checkpoint.others:
        found += [name for name in names if name in checkpoint.others or STEP_FOLDER.fullmatch(name)]
    return _listed([path / name for name in found], limits) if found else None


def _listed(paths: list[Path], limits: Limits) -> Listing:
    unfinished = set(filter(guarded.is_unfinished, paths))  # first, since reading the others may take minutes
    return _ordered(
        [Member(path, refusal=UNFINISHED) if path in unfinished else _judged(path, limits) for path in paths]
    )


def _judged(path: Path, limits: Limits) -> Member:
    """A job may be saving and deleting meanwhile, so one that looks damaged gets a second look."""
    member = _examined(path, limits)
    if member.checkpoint is None or any(problem.is_damage for problem in member.checkpoint.problems):
        forget(path)
        if guarded.is_unfinished(path) or _is_gone(path):
            return Member(path, refusal=UNFINISHED)
    return member


def _is_gone(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _examined(path: Path, limits: Limits) -> Member:
    try:
        checkpoint = examine(path, limits)
        summary = summarize(path, checkpoint, limits)
    except (Refusal, Changed, FileNotFoundError) as refusal:
        return Member(path, refusal=str(refusal))
    return Member(path, replace(checkpoint, root=None, guard=None), summary)


def _ordered(members: list[Member]) -> Listing:
    """By the first measure that every sound one has, since a step and an epoch's number cannot be compared."""
    measures: dict[str, Callable[[Member], tuple[int, ...]]] = {
        "step": lambda member: () if member.step is None else (member.step,),
        "epoch": lambda member: (member.summary.epoch,) if member.summary and member.summary.epoch is not None else (),
        "the number in the name": lambda member: counts_in(member.path.resolve().name),
    }
    sound = [member for member in members if not member.status] or members
    order = next((name for name, measure in measures.items() if all(map(measure, sound))), None)
    order = order or next((name for name, measure in measures.items() if any(map(measure, sound))), None)
    if order is None:
        return Listing(sorted(members, key=_written), "the time of writing")
    first, by_name = measures[order], measures["the number in the name"]
    # One that is too damaged to give its step still has its place by its name.
    return Listing(sorted(members, key=lambda m: (first(m) or (by_name(m) if m.status else ()), _preference(m))), order)


def _preference(member: Member) -> tuple[object, ...]:
    """Of two at one step, the one with weights wins, and then the one with a lasting name, as against `last`."""
    has_weights = member.summary is not None and WEIGHTS in member.summary.parts
    return has_weights, not member.path.is_symlink(), counts_in(member.path.name), _written(member)


def _written(member: Member) -> int:
    try:
        return member.path.lstat().st_mtime_ns
    except FileNotFoundError:  # a save that has not been given its name yet
        return sys.maxsize
