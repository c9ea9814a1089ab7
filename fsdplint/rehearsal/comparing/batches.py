"""The batches of each resumed step, and where the resumed run ends."""

from __future__ import annotations

import itertools
from dataclasses import replace

from fsdplint.rehearsal.comparing import generators
from fsdplint.rehearsal.comparing.pairing import Pair
from fsdplint.rehearsal.runs import Ending
from fsdplint.reports.summary import counted
from fsdplint_rules.rehearsal import GPU, Step

POSITION, INEXACT = "FSDP310", "FSDP314"
BATCHES = "batches"


def compare(pair: Pair) -> None:
    if not pair.steps:
        _after_the_end(pair)
    for offset, (want, got) in enumerate(pair.steps):
        if want.inputs or want.batch:
            pair.compared("data", "the inputs of each forward" if want.inputs else "the loader's batches")
        if is_same(want, got):
            continue
        found = source(pair, offset)
        # Inputs also hold noise, which may repeat an earlier step's, and what other modules made of the batch.
        is_noisy = GPU in generators.lost(pair, "elsewhere", offset)
        is_all_noise = is_noisy and not want.batch and (not found or pair.other_inputs is not None)
        if is_all_noise or (_has_right_batch(pair, want, got) and (is_noisy or not found)):
            pair.other_inputs = offset if pair.other_inputs is None else pair.other_inputs
            continue
        pair.wrong_batches, pair.replayed = offset, found and found[1]
        if found:
            kind, code, what = "data", POSITION, describe(pair, found, offset)
        elif want.indices and want.indices == got.indices and generators.lost(pair, "loader", offset):
            kind, code, what = "rng", INEXACT, "the right samples, but the loader transforms them with other numbers"
        else:
            kind, code, what = "data", INEXACT, "batches that the unbroken run never saw"
        message = f"step {pair.number(offset)} gets {what}{generators.hint(pair)}"
        pair.result.faults.append(replace(pair.fault(kind, code, message, offset, unknown=not found), subject=BATCHES))
        return


def is_same(want: Step, got: Step) -> bool:
    return want.inputs == got.inputs and (bool(want.inputs) or want.batch == got.batch)


def source(pair: Pair, offset: int) -> tuple[int, int] | None:
    """The rank and the step of the unbroken run that had the batches of this resumed step, if it is another one."""
    (want, got), index = pair.steps[offset], pair.at + offset
    steps = [(rank, i, step) for rank, steps in pair.unbroken.steps.items() for i, step in enumerate(steps)]
    wrong = next((given for due, given in itertools.zip_longest(want.inputs, got.inputs) if given != due), None)
    # Noise that is added after the loader changes the inputs, and a transform within it changes the batch.
    for matches in (
        [(rank, i) for rank, i, step in steps if wrong in step.inputs],
        [(rank, i) for rank, i, step in steps if got.batch not in ("", want.batch) and got.batch == step.batch],
        [(rank, i) for rank, i, step in steps if got.indices not in ("", want.indices) and got.indices == step.indices],
    ):
        if matches:
            return min(matches, key=lambda each: (each[0] != pair.rank, each[1] > index, abs(each[1] - index)))
    return None


def describe(pair: Pair, found: tuple[int, int], offset: int) -> str:
    (rank, index), due = found, pair.at + offset
    whose = "the" if rank == pair.rank else f"rank {rank}'s"
    if index == due:
        return "its batches in other places of the accumulation" if rank == pair.rank else f"{whose} batches"
    how = " again" if index < due else ", so that some are skipped"
    return f"{whose} batches of step {pair.unbroken.number(index + 1)}{how}"


def compare_ends(pair: Pair, may_train_longer: bool) -> None:
    unbroken, resumed = pair.unbroken, pair.resumed
    end = pair.at + resumed.count
    if pair.result.has("data") or not pair.steps:
        return
    offset, (want, got) = min(resumed.count, len(pair.steps)), pair.steps[0]
    if resumed.ending is Ending.FINISHED and end < unbroken.count:
        message = f"the resumed run ends after step {unbroken.number(end)}, where the unbroken run goes on"
    elif unbroken.ending is Ending.FINISHED and end > unbroken.count and not may_train_longer:
        message = f"the resumed run goes on after the unbroken run's {counted(unbroken.number(unbroken.count), 'step')}"
    elif unbroken.ending is resumed.ending is Ending.FINISHED:
        pair.compared("data", "where the run ends")
        return
    elif want.counts_epochs and got.counts_epochs and want.epoch != got.epoch:
        offset, message = 0, f"step {pair.result.step} is in epoch {got.epoch}, not {want.epoch}"
        # A loop over the epochs that remain rightly starts at its first number again.
        if got.epoch == unbroken.steps[pair.rank][0].epoch:
            pair.result.notes.append(f"The job's end was not reached, so it may train too long: {message}.")
            return
    else:
        return
    pair.result.faults.append(
        replace(pair.fault("data", POSITION, message, offset), ranks=tuple(sorted(resumed.steps)))
    )


def _has_right_batch(pair: Pair, want: Step, got: Step) -> bool:
    if len(want.inputs) != len(got.inputs):
        return False
    if want.batch and got.batch:
        return want.batch == got.batch
    steps = pair.unbroken.steps[pair.rank]
    constant = set.intersection(*({digest for inputs in step.inputs for digest in inputs} for step in steps))
    common = {d for inputs in want.inputs for d in inputs} & {d for inputs in got.inputs for d in inputs}
    return bool(common - constant)


def _after_the_end(pair: Pair) -> None:
    """The job saved only as it ended. Its next batch is unknown, but cannot be its first, unless it has epochs."""
    steps, got = pair.unbroken.steps[pair.rank], pair.resumed.steps[pair.rank][0]
    is_first = bool(got.inputs) and [step.inputs for step in steps if step.inputs == got.inputs] == [steps[0].inputs]
    if is_first and steps[0].epoch is None and len(steps) > 1:
        message = f"step {pair.result.step} gets the batches of step 1 again"
        pair.result.faults.append(pair.fault("data", POSITION, message))
