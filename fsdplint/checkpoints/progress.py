"""Reads how far a run had come from its checkpoint: the step, the learning rates, and on how many ranks."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from fsdplint.checkpoints.contents import Checkpoint, Entry, Keys, Kind, spell
from fsdplint.checkpoints.elements import decode, is_numeric
from fsdplint.checkpoints.files import read_small
from fsdplint.checkpoints.huggingface import TRAINER_STATE, rng_ranks, training_arguments
from fsdplint.checkpoints.limits import Limits, Refusal, Unlocated
from fsdplint.checkpoints.names import step_in
from fsdplint.checkpoints.parts import OPTIMIZER, Parts, loose_entries
from fsdplint.checkpoints.pickles import attributes
from fsdplint.checkpoints.slabs import opened, pickled_slab, read_box
from fsdplint.checkpoints.tensors import DTYPE_BYTES

_STEP = re.compile(r"(global_|train_|current_|completed_)steps?|step|steps_run|iter(ation|_num)?|num_updates")
_CHECKPOINTERS = re.compile(r"step-(\d{8,18})")
_RATE = re.compile(r"(.*\.)?param_groups\.(.*\.)?lr")  # torch flattens an optimizer's state on request


def saved_step(path: Path, checkpoint: Checkpoint, parts: Parts, limits: Limits) -> tuple[int, str] | None:
    """The step that the checkpoint records, and where."""
    if checkpoint.guard and (match := _CHECKPOINTERS.fullmatch(path.resolve().name)):
        return int(match[1]), "its name"  # which is where `Checkpointer.resume` takes it from
    if TRAINER_STATE in checkpoint.side_files:
        try:
            if (step := _count(json.loads(read_small(path / TRAINER_STATE, limits))["global_step"])) is not None:
                return step, TRAINER_STATE
        except (ValueError, LookupError, TypeError, RecursionError):
            pass  # the folder's own check reports it
    return _counter(checkpoint, parts, _STEP)


def implied_step(path: Path, parts: Parts) -> tuple[int, str] | None:
    if (step := step_in(path.resolve().name)) is not None:
        return step, "its name"
    steps = (_count(_number(entry)) for name, entry in _in_optimizers(parts) if name.rpartition(".")[2] == "step")
    step = next((step for step in steps if step is not None), None)
    return None if step is None else (step, "the optimizer's count")


def epoch(checkpoint: Checkpoint, parts: Parts) -> int | None:
    found = _counter(checkpoint, parts, re.compile("epoch"))
    return found[0] if found else None


def learning_rates(parts: Parts) -> list[float]:
    """One for each parameter group."""
    rates = (_number(entry) for name, entry in _in_optimizers(parts) if _RATE.fullmatch(name))
    return [float(rate) for rate in rates if rate is not None]


def has_schedule(parts: Parts) -> bool:
    """Every scheduler of torch leaves this mark in its optimizer."""
    return any(name.endswith(".initial_lr") for name, _ in _in_optimizers(parts))


def world_size(checkpoint: Checkpoint, parts: Parts) -> int | None:
    if checkpoint.root is None:
        return checkpoint.world_size
    launch = attributes(training_arguments(checkpoint.root).get("distributed_state"))
    own = _counter(checkpoint, parts, re.compile("world_size"))
    signs = [
        checkpoint.world_size,
        _count(launch.get("num_processes")),
        *(rank + 1 for rank in rng_ranks(checkpoint.root)),
        *(entry.part.ranks for _, entry in checkpoint.root.walk() if entry.part),
    ]
    return max(filter(None, signs), default=own[0] if own else None)


def _counter(checkpoint: Checkpoint, parts: Parts, name: re.Pattern[str]) -> tuple[int, str] | None:
    found: list[tuple[Keys, int]] = []
    for keys, entry in loose_entries(checkpoint.root, parts) if checkpoint.root else ():
        if found and len(keys) > len(found[0][0]):
            break
        if name.fullmatch(str(keys[-1])) and (count := _count(_number(entry))) is not None:
            found.append((keys, count))
    # Beside a `global_step`, a `step` counts within the epoch.
    best = min(found, key=lambda each: not str(each[0][-1]).startswith("global"), default=None)
    return best and (best[1], spell(best[0]))


def _in_optimizers(parts: Parts) -> Iterator[tuple[str, Entry]]:
    for _, optimizer in parts.get(OPTIMIZER, ()):
        yield from ((".".join(map(str, keys)), entry) for keys, entry in optimizer.walk() if not entry.children)


def _count(number: object) -> int | None:
    if isinstance(number, bool) or not isinstance(number, (int, float)) or not 0 <= number < 2**63:
        return None
    return int(number) if number == int(number) else None


def _number(entry: Entry) -> int | float | None:
    """A finite number, or a tensor of one."""
    value = entry.source if entry.kind is Kind.VALUE else _only_element(entry)
    return value if isinstance(value, (int, float)) and type(value) is not bool and abs(value) < 2**63 else None


def _only_element(entry: Entry) -> object:
    if entry.shape is None or math.prod(entry.shape) != 1 or entry.dtype is None or not is_numeric(entry.dtype):
        return None
    try:
        for slab in entry.slabs() if entry.slabs else [pickled_slab(entry.source, entry.places or {})]:
            with opened(slab) as stream:
                return decode(read_box(stream, slab, slab.offsets, entry.shape, DTYPE_BYTES[entry.dtype]), entry.dtype)[
                    0
                ]
    except (Unlocated, Refusal):
        pass  # damage, which its reader has reported
    return None
