"""The first run, which is the reference for all others and writes their checkpoints."""

from __future__ import annotations

import os

from fsdplint.rehearsal import failures
from fsdplint.rehearsal.comparing.pairing import some
from fsdplint.rehearsal.outcome import NoVerdictError, Outcome
from fsdplint.rehearsal.resuming import FIRST_SEED
from fsdplint.rehearsal.running import Runner
from fsdplint.rehearsal.runs import Ending, Run
from fsdplint.rehearsal.saves import Saves
from fsdplint.reports.summary import counted

_MOST_STARTS = 4


def run(runner: Runner, outcome: Outcome) -> tuple[Run, Saves]:
    """Either it has saved, or `outcome` has the fault that kept it from doing so."""
    options, disk = runner.options, runner.disk
    for start in range(1, _MOST_STARTS + 1):
        disk.put_back(disk.initial)
        saves = Saves(options, disk)
        made = runner.run(
            "Unbroken run" if start == 1 else "Unbroken run, with the files that it lacked",
            options.command,
            FIRST_SEED,
            saves,
        )
        if made.ending is Ending.FINISHED and made.count:
            saves.look(made.count)
        made.saved_after = saves.steps
        if start == _MOST_STARTS or (saves.checkpoints and not made.has_failed) or not _make_room(runner, made):
            break
    outcome.ranks = len(made.steps)
    obstacle = failures.obstacle(made, options)
    if made.has_failed and not obstacle and failures.is_at_checkpoint(made):
        outcome.faults.append(failures.fault(made, made.number(made.count), resumed=False))
    elif made.has_failed:
        obstacle = obstacle or failures.unexplained(made, options)
        if made.unfit or not saves.checkpoints or made.count < saves.checkpoints[0].step + options.steps:
            raise obstacle
        outcome.note(f"Only the first {counted(made.number(made.count), 'step')} could be used, as {obstacle.reason}.")
    elif not saves.checkpoints:
        raise _no_checkpoint(runner, made, saves)
    return made, saves


def _make_room(runner: Runner, made: Run) -> bool:
    """Lets the next start write where this one could not, and read an old checkpoint that this one missed."""
    disk, crash = runner.disk, failures.cause(made)
    is_missing = crash is not None and not made.count
    missed = [path for path in disk.left_out if is_missing and crash and os.path.basename(path) in crash.message]
    for path in missed:
        disk.bring_back(path)
    opened = [path for path in dict.fromkeys(made.refused) if disk.open_up(path)]
    return bool(opened or missed)


def _no_checkpoint(runner: Runner, made: Run, saves: Saves) -> NoVerdictError:
    steps, output = counted(made.number(made.count), "step"), failures.tail(made)
    if not made.ranks:
        advice = "The job must run in Python 3.10 or later, with the PYTHONPATH that it is given, and without -I or -E."
        return NoVerdictError("no process of the command was seen to import torch", advice, output=output)
    if not made.count:
        advice = "Check that it has data, and steps left to do. Only updates by a `torch.optim.Optimizer` are seen."
        return NoVerdictError("the job ends without a training step", advice, output=output)
    if saves.passed_over:
        reason = f"no checkpoint matches --checkpoint-glob; the job wrote {some(saves.passed_over)}"
        return NoVerdictError(reason, "The pattern starts from the current folder.")
    if made.refused:
        advice = "Give it a path within the current folder instead."
        return NoVerdictError(f"the job saves nothing in {steps}, and may not write to {made.refused[-1]}", advice)
    advice = "Make it save every 2 to 4 steps, through its own options."
    if made.ending is Ending.STOPPED:
        advice += " A larger --timeout waits longer."
    advice += " If its files are not those of torch.save, DCP or safetensors, pass --checkpoint-glob."
    return NoVerdictError(f"the job saves nothing in {steps}", advice)
