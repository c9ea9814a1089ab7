"""Says what a resume from a checkpoint would lack. Tests hold each library's sentences against a real resume."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fsdplint.checkpoints import huggingface
from fsdplint.checkpoints.contents import Checkpoint, Entry, Key, container
from fsdplint.checkpoints.hazards import BYPASSED, MODEL_SHARD, OPTIMIZER_SHARD
from fsdplint.checkpoints.huggingface import TRAINER_STATE
from fsdplint.checkpoints.lightning import LIGHTNING_META
from fsdplint.checkpoints.parts import OPTIMIZER, RNG, SCHEDULER, STEP, WEIGHTS, Parts
from fsdplint.checkpoints.progress import has_schedule

TRAINER, ACCELERATE, LIGHTNING = "Transformers Trainer", "Accelerate", "Lightning"
_RUINOUS = ("non-finite-weights", "empty-state-used", MODEL_SHARD, OPTIMIZER_SHARD, BYPASSED)
_OPTIMIZER_FILE = re.compile(r"optimizer(\.pt|\.bin|_0)")
_DEEPSPEED_TAG = re.compile(r"global_step\d+|pytorch_model")


class Outcome(enum.IntEnum):
    POSSIBLE = 0  # nothing is absent that the job is known to need
    INEXACT = 1  # training goes on, but not from the state at which it stopped
    IMPOSSIBLE = 2


@dataclass(frozen=True)
class Lack:
    part: str
    outcome: Outcome
    reason: str


@dataclass(frozen=True)
class Resume:
    framework: str | None
    lacks: tuple[Lack, ...]

    @property
    def outcome(self) -> Outcome:
        return max((lack.outcome for lack in self.lacks), default=Outcome.POSSIBLE)


def judge_resume(path: Path, checkpoint: Checkpoint, parts: Parts, ranks: int | None) -> Resume:
    root = checkpoint.root or container("dict", [])
    held = dict(root.children)
    names = {child.name for child in path.iterdir()} if path.is_dir() else set()
    framework = _framework(checkpoint, names, held)
    faults = [each for each in checkpoint.problems if each.severity == "error" and not each.unfinished]
    if ruin := next((each for each in faults if each.is_damage or each.name in _RUINOUS), None):
        # What damage has made unreadable would look absent.
        lacks = [Lack("sound data", Outcome.IMPOSSIBLE, f"See the finding {ruin.name}.")]
    elif framework == LIGHTNING:
        lacks = list(_lightning(checkpoint, held, parts))
    elif framework is None or any(_DEEPSPEED_TAG.fullmatch(name) and (path / name).is_dir() for name in names):
        lacks = list(_any_loop(parts))
    elif framework == TRAINER:
        lacks = list(_trainer(root, names, parts, ranks))
    else:
        lacks = list(_accelerate(root, names, parts, ranks))
    return Resume(framework, tuple(sorted(lacks, key=lambda lack: -lack.outcome)))


def _framework(checkpoint: Checkpoint, names: set[str], held: dict[Key, Entry]) -> str | None:
    absent = {problem.file for problem in checkpoint.problems if problem.unfinished}
    if "pytorch-lightning_version" in held or LIGHTNING_META in absent:
        return LIGHTNING
    if TRAINER_STATE in names | absent or "training_args.bin" in names:
        return TRAINER
    if any(name and name.startswith("random_states_") for name in names | absent):
        return ACCELERATE
    return None


def _any_loop(parts: Parts) -> Iterator[Lack]:
    if WEIGHTS not in parts:
        yield Lack(WEIGHTS, Outcome.IMPOSSIBLE, "It holds no weights.")
    if parts.keys() == {WEIGHTS}:
        yield Lack(OPTIMIZER, Outcome.IMPOSSIBLE, "It holds only weights, which can start a run but not continue one.")
    elif OPTIMIZER not in parts:
        yield Lack(OPTIMIZER, Outcome.INEXACT, "The optimizer would start afresh.")
    if SCHEDULER not in parts and has_schedule(parts):
        text = "The optimizer had one, so the schedule would start again, unless the job derives it from the step."
        yield Lack(SCHEDULER, Outcome.INEXACT, text)
    elif SCHEDULER not in parts:
        yield Lack(SCHEDULER, Outcome.POSSIBLE, "A schedule, if the job has one, would start again.")
    if STEP not in parts:
        yield Lack(STEP, Outcome.POSSIBLE, "The job must learn from elsewhere where it stopped.")
    if RNG not in parts:
        yield Lack(RNG, Outcome.POSSIBLE, "Dropout and shuffling would draw other numbers.")


def _trainer(root: Entry, names: set[str], parts: Parts, ranks: int | None) -> Iterator[Lack]:
    has_optimizer, has_scheduler = any(map(_OPTIMIZER_FILE.fullmatch, names)), "scheduler.pt" in names
    bare = not (has_optimizer or has_scheduler or huggingface.rng_ranks(root))
    if TRAINER_STATE not in names:
        cause = "It is an export of the weights, or a save that did not finish" if bare else "The save did not finish"
        text = f"{cause}: without {TRAINER_STATE}, `resume_from_checkpoint` raises FileNotFoundError."
        yield Lack(STEP, Outcome.IMPOSSIBLE, text)
    if WEIGHTS not in parts:
        yield Lack(WEIGHTS, Outcome.IMPOSSIBLE, "`resume_from_checkpoint` raises, as it finds no weights.")
    afresh = "The Trainer raises no error, and starts both the optimizer and the schedule afresh."
    if bare and TRAINER_STATE in names:
        known = huggingface.training_arguments(root).get("save_only_model") is True
        cause = "It was saved with `save_only_model`" if known else "It holds only what `save_only_model` saves"
        yield Lack(OPTIMIZER, Outcome.INEXACT, f"{cause}. {afresh}")
    elif not has_optimizer:
        yield Lack(OPTIMIZER, Outcome.INEXACT, "There is no optimizer.pt." + f" {afresh}" * (TRAINER_STATE in names))
    if not has_scheduler:
        alone = has_optimizer and TRAINER_STATE in names
        yield Lack(SCHEDULER, Outcome.INEXACT, "There is no scheduler.pt." + f" {afresh}" * alone)
    yield from _random_states(root, ranks, "rng_state_{}.pth" if (ranks or 1) > 1 else "rng_state.pth")


def _accelerate(root: Entry, names: set[str], parts: Parts, ranks: int | None) -> Iterator[Lack]:
    if WEIGHTS not in parts:
        yield Lack(WEIGHTS, Outcome.IMPOSSIBLE, "`load_state` raises, as it finds no weights.")
    if not any(map(_OPTIMIZER_FILE.fullmatch, names)):
        text = "There is no optimizer.bin, so `load_state` raises in a job that has prepared an optimizer."
        yield Lack(OPTIMIZER, Outcome.IMPOSSIBLE, text)
    if SCHEDULER not in parts and has_schedule(parts):
        text = (
            "The optimizer had one, and there is no scheduler.bin. `load_state` raises if the job has prepared its "
            "scheduler; otherwise the schedule starts again."
        )
        yield Lack(SCHEDULER, Outcome.INEXACT, text)
    yield from _random_states(root, ranks, "random_states_{}.pkl")


def _random_states(root: Entry, ranks: int | None, file: str) -> Iterator[Lack]:
    present, expected = huggingface.rng_ranks(root), ranks or 1
    if (absent := expected - len(present)) > 0:
        first = next(rank for rank in range(expected) if rank not in present)
        more = f", nor that of {absent - 1:,} more of the {expected:,} ranks" if absent > 1 else ""
        text = f"There is no {file.format(first)}{more}. A rank without one draws other random numbers."
        yield Lack(RNG, Outcome.INEXACT, text)


def _lightning(checkpoint: Checkpoint, held: dict[Key, Entry], parts: Parts) -> Iterator[Lack]:
    raises = "`fit(ckpt_path=...)` raises"
    if any(problem.unfinished and problem.file == LIGHTNING_META for problem in checkpoint.problems):
        yield Lack(STEP, Outcome.IMPOSSIBLE, f"The save did not finish: without {LIGHTNING_META}, {raises}.")
        return
    if not held.keys() & {"state_dict", "model"}:
        yield Lack(WEIGHTS, Outcome.IMPOSSIBLE, f"There is no `state_dict`, so {raises}.")
    if not held.keys() & {"optimizer_states", "optimizer_0", "lr_schedulers"}:
        yield Lack(OPTIMIZER, Outcome.IMPOSSIBLE, f"It was saved with `save_weights_only`, so {raises}.")
    elif not held.keys() & {"optimizer_states", "optimizer_0"}:
        text = f"There are no `optimizer_states`, so {raises}; under FSDP it starts the optimizer afresh instead."
        yield Lack(OPTIMIZER, Outcome.IMPOSSIBLE, text)
    if "lr_schedulers" not in held:
        yield Lack(SCHEDULER, Outcome.IMPOSSIBLE, f"There are no `lr_schedulers`, so {raises}.")
    if "loops" not in held:
        yield Lack(STEP, Outcome.INEXACT, "There are no `loops`, so Lightning counts from step 0 again, with no error.")
    if RNG not in parts:
        yield Lack(RNG, Outcome.POSSIBLE, "Lightning saves none, so dropout and shuffling draw other numbers.")
