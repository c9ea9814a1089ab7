"""What a person wants to know first about a checkpoint."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from fsdplint.checkpoints import progress
from fsdplint.checkpoints.contents import Checkpoint
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.parts import ORDER, STEP, find_parts
from fsdplint.checkpoints.resuming import Resume, judge_resume


@dataclass(frozen=True)
class Summary:
    step: int | None
    step_source: str | None
    epoch: int | None
    world_size: int | None
    learning_rates: list[float]
    parts: list[str]
    resume: Resume


def summarize(path: Path, checkpoint: Checkpoint, limits: Limits) -> Summary:
    parts = find_parts(checkpoint)
    saved, epoch = progress.saved_step(path, checkpoint, parts, limits), progress.epoch(checkpoint, parts)
    if saved or epoch is not None:
        parts[STEP] = []
    step, source = saved or progress.implied_step(path, parts) or (None, None)
    ranks = progress.world_size(checkpoint, parts)
    present = [part for part in ORDER if part in parts]
    resume = judge_resume(path, checkpoint, parts, ranks)
    return Summary(step, source, epoch, ranks, progress.learning_rates(parts), present, resume)
