"""The runs of a rehearsal: the unbroken one, resumes from its checkpoints, and resumes from an interrupted save."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
from dataclasses import replace

from fsdplint.rehearsal import closing, unbroken
from fsdplint.rehearsal.comparing import control, table
from fsdplint.rehearsal.comparing.batches import BATCHES
from fsdplint.rehearsal.interruptions import Interruption, interruptions, is_intact
from fsdplint.rehearsal.options import CHECKPOINT, Options
from fsdplint.rehearsal.outcome import Fault, NoVerdictError, Outcome, Trial
from fsdplint.rehearsal.resuming import FIRST_SEED, Resume, Until, resume
from fsdplint.rehearsal.running import Progress, Runner
from fsdplint.rehearsal.runs import Run
from fsdplint.rehearsal.sandbox.confinement import Confinement
from fsdplint.rehearsal.sandbox.disk import Disk
from fsdplint.rehearsal.saves import Save, Saves

NOT_ATOMIC, MISJUDGED = "FSDP207", "FSDP313"


def rehearse(options: Options, confinement: Confinement, progress: Progress) -> Outcome:
    outcome = Outcome(options.folder, options.allow)
    # The job's sockets lie in here, and their paths may be about 100 bytes long.
    parent = tempfile.gettempdir() if len(os.path.realpath(tempfile.gettempdir())) < 40 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="fsdplint-", dir=parent) as scratch:
        try:
            disk = Disk(os.path.realpath(scratch), options.folder, options.command, options.links)
        except NoVerdictError as obstacle:
            return replace(outcome, obstacle=obstacle)
        runner, tested = Runner(options, disk, confinement, progress), dict[Save, int]()
        try:
            run, saves = unbroken.run(runner, outcome)
            if not outcome.faults:
                _Rehearsal(runner, run, saves, outcome, tested).perform()
        except NoVerdictError as obstacle:
            outcome.obstacle = obstacle
        closing.close(outcome, runner)
        if options.keep:
            closing.keep(options.keep, runner, tested)
    return outcome


class _Rehearsal:
    def __init__(self, runner: Runner, run: Run, saves: Saves, outcome: Outcome, tested: dict[Save, int]) -> None:
        self._runner, self._unbroken, self._saves, self._outcome, self._tested = runner, run, saves, outcome, tested
        self._options = runner.options
        self._resumes: dict[Save, Resume] = {}
        self._is_controlled = self._lags = False
        self._noise: tuple[int, str] | None = None

    def perform(self) -> None:
        outcome, checkpoints = self._outcome, self._resumable()
        first = self._test(checkpoints[0])
        if first.is_afresh and self._options.resume == self._options.command:
            outcome.note(f"If the job must be told to resume, pass that: --resume-args '--resume {CHECKPOINT}'.")
        if not first.run.count and not first.result.faults:
            reason = "the job saves only as it ends, so the resumed run has no step left to compare"
            raise NoVerdictError(reason, "Make it save earlier, or let --resume-args give it a later end.")
        if first.run.count and not first.is_afresh and not self._noise:
            self._test_later(checkpoints[0])
            self._interrupt(checkpoints)
        if self._noise:
            reason = "the job differs from itself: two unbroken runs have other {1} at step {0}".format(*self._noise)
            raise NoVerdictError(
                reason, "Seed what it draws from the clock or the system, or take it out for the test."
            )
        if not outcome.failing and not outcome.compared.keys() & {"weights", "optimizer"}:
            raise NoVerdictError("nothing was compared that a resume could lose", "Give the job a rate above zero.")

    def _resumable(self) -> list[Save]:
        """A job that looks for its checkpoint may pass over a best one, or publish each only as it starts the next."""
        first, *later = found = self._saves.checkpoints
        if self._options.names_checkpoint and not self._options.checkpoint_glob and not self._resume(first).goes_on:
            self._try_other_paths(found)
        if not self._resume(first).is_afresh or not later or self._options.names_checkpoint:
            return found
        other = next((save for save in later if save.series != first.series), later[0])
        if self._resume(other).is_afresh:
            return found
        self._lags = other.series == first.series
        return [save for save in later if save.series == other.series]

    def _try_other_paths(self, checkpoints: list[Save]) -> None:
        """Which of a file and its folder the job wants is a guess, and a wrong one must not pass for its fault."""
        other = replace(checkpoints[0], path=checkpoints[0].other_path)
        with contextlib.suppress(NoVerdictError):
            if self._resume(other).goes_on:
                self._resumes[checkpoints[0]] = self._resumes[other]
                for save in checkpoints:
                    save.path = save.other_path
                return
        self._outcome.note(f"{CHECKPOINT} stood for {self._name(checkpoints[0])}. --checkpoint-glob can change that.")

    def _resume(self, save: Save) -> Resume:
        if save not in self._resumes:
            title = f"Resumed from {self._name(save)}"
            start = functools.partial(resume, self._runner, self._unbroken, save.after, save.path, [save.step])
            made = start(title)
            self._drop_noise(made)
            if any(fault.unknown and not fault.repeats(self._outcome.faults) for fault in made.result.faults):
                made = _sharpened(made, start(f"{title}, with the first seed", seed=FIRST_SEED))
            self._resumes[save] = made
        return self._resumes[save]

    def _drop_noise(self, made: Resume) -> None:
        """The unbroken run is repeated only if something differs that a second one could explain."""
        result, run = made.result, self._unbroken
        if not self._is_controlled and not all(fault.certain for fault in result.faults):
            self._runner.disk.put_back(self._runner.disk.initial)
            until = Until(min(result.at + made.run.count, run.count), run.count, self._options.patience / 10)
            again = self._runner.run("Unbroken again", self._options.command, FIRST_SEED, until)
            self._is_controlled, self._noise = True, control.first_difference(run, again)
        if self._noise:
            result.faults = [fault for fault in result.faults if fault.certain]

    def _test(self, save: Save) -> Resume:
        made, outcome, name = self._resume(save), self._outcome, self._name(save)
        result = made.result
        self._tested[save] = self._unbroken.number(save.step)
        steps = self._unbroken.number(min(result.at + made.run.count, self._unbroken.count)) - result.step + 1
        outcome.trials.append(Trial(name, self._tested[save], steps))
        faults = [*result.faults, *self._older(save, made)]
        new = [replace(fault, checkpoint=name) for fault in faults if not fault.repeats(outcome.faults)]
        outcome.faults += new
        outcome.note(*result.notes)
        for kind, names in result.compared.items():
            outcome.compared[kind] = list(dict.fromkeys([*outcome.compared.get(kind, ()), *names]))
        if new and result.faults and made.run.count and not outcome.table:
            outcome.table = table.tabulate(self._unbroken, made.run, result)
        if result.at >= self._unbroken.count:
            outcome.note("The job saves only as it ends, so only its weights and its optimizers could be compared.")
        return made

    def _older(self, save: Save, made: Resume) -> list[Fault]:
        if made.result.at == save.step:
            return []
        step, ranks = self._unbroken.number(made.result.at), tuple(sorted(made.run.steps))
        taken = next((each for each in self._saves.checkpoints if each.step == made.result.at), None)
        is_older = taken and taken.series == save.series and taken.path != save.path
        if taken and is_older and not self._lags and not self._options.names_checkpoint:
            how = "which sorts as text after" if taken.path > save.path else "although it has"
            message = f"the job resumes from {self._name(taken)}, {how} the newer {self._name(save)}"
            return [Fault("weights", MISJUDGED, ranks, step + 1, message, certain=True)]
        self._outcome.note(
            f"After its save at step {self._unbroken.number(save.step)}, the job resumes from step {step}."
        )
        return []

    def _test_later(self, first: Save) -> None:
        """Many a job puts its data back only in the first epoch."""
        later, steps = self._saves.later(self._unbroken), self._unbroken.first_rank()
        if later and later.step > first.step:
            self._test(later)
        if not self._saves.past_an_epoch(self._unbroken) and any(step.epoch is not None for step in steps):
            length = f" of {steps[0].epoch_length:,} batches" if steps[0].epoch_length else ""
            self._outcome.note(
                f"No checkpoint past the first epoch{length} was tested. Give the job less data, or more steps."
            )

    def _interrupt(self, checkpoints: list[Save]) -> None:
        outcome, kind = self._outcome, "interrupted-save"
        points = interruptions(checkpoints[1], self._runner.disk) if len(checkpoints) > 1 else []
        if not points:
            why = "has no point at which it is partly done" if len(checkpoints) > 1 else "was not seen"
            outcome.note(f"No save was interrupted: a second one {why}.")
        if not points or self._noise or self._resume(checkpoints[0]).run.has_failed:
            return
        old, new = checkpoints[:2]
        if self._options.names_checkpoint:  # it is given the old one, whichever part of the new one is there
            points = points[:1] + [point for point in points[1:] if not is_intact(old, point.snapshot)]
        for point in points:
            outcome.compared.setdefault(kind, []).append(f"killed {point.point}")
            if result := self._resume_killed(old, new, point):
                step, ranks = self._unbroken.number(new.step), tuple(sorted(self._unbroken.steps))
                message = f"if the save after step {step} is killed {point.point}, {result}"
                outcome.faults.append(Fault(kind, NOT_ATOMIC, ranks, step, message, point.site, self._name(new)))
                return

    def _resume_killed(self, old: Save, new: Save, point: Interruption) -> str | None:
        """What goes wrong, beyond what does in any resume of this job."""
        # A user who names the checkpoint takes the old one for as long as it is whole.
        named = old if is_intact(old, point.snapshot) or new.path not in point.snapshot else new
        # It goes on through the next save, which may trip over what the killed one left.
        title, most = f"Resumed after a kill {point.point}", new.step - old.step + 2
        made = resume(self._runner, self._unbroken, point.snapshot, named.path, [old.step, new.step], title, most)
        step = self._unbroken.number(made.result.at)
        self._outcome.trials.append(Trial(self._name(new), step, made.run.count, point.point))
        is_odd = not all(fault.repeats(self._outcome.faults) for fault in made.result.faults)
        if is_odd and made.result.at == new.step and made.run.count and new not in self._tested:
            self._test(new)
        if new.step >= self._unbroken.count and not made.run.count and not made.run.has_failed:
            return None  # it found the last checkpoint, and had nothing left to do
        worse = [fault for fault in made.result.faults if made.is_afresh or not fault.repeats(self._outcome.faults)]
        return worse[0].message if worse else None

    def _name(self, save: Save) -> str:
        return self._runner.disk.name(save.path)


def _sharpened(made: Resume, same_seed: Resume) -> Resume:
    """Under the first run's seed, what a job makes anew can be recognised."""
    if same_seed.is_afresh:
        return same_seed
    faults = []
    for fault in made.result.faults:
        alike = [
            each for each in same_seed.result.faults if (each.subject or each.kind) == (fault.subject or fault.kind)
        ]
        if not fault.unknown:
            faults.append(fault)
        elif alike:
            faults += [each for each in alike if each not in faults]
        elif fault.subject == BATCHES:
            message = f"step {fault.step} gets other data, since the job makes, splits or orders it without a seed"
            faults.append(replace(fault, kind="data", message=message))
        else:
            faults.append(replace(fault, message=f"{fault.message}: the job makes it anew, without a seed"))
    made.result.faults = list(dict.fromkeys(faults))
    return made
