"""Finds the job's checkpoints on the disk as it runs, and ends the unbroken run when there are enough."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
import re
import time
from dataclasses import dataclass

import psutil

from fsdplint.checkpoints.names import STEP_FOLDER, has_count
from fsdplint.project.roots import is_within
from fsdplint.rehearsal.options import Options
from fsdplint.rehearsal.runs import Run
from fsdplint.rehearsal.sandbox.copying import Snapshot
from fsdplint.rehearsal.sandbox.disk import Disk
from fsdplint.rehearsal.sandbox.keeper import Job
from fsdplint.rehearsal.tensor_files import DCP_INDEX, Holds, holds, holds_model, is_tensor_file
from fsdplint_rules.rehearsal import Operation

MOST_STEPS = 1000
_ENOUGH_STEPS = 100  # a short job is seen to its end, which shows a resume that trains too long
_FOR_A_WHOLE_ONE = 60  # steps, when the saves so far hold no optimizer
_FOR_AN_EPOCH = 200  # steps, when its length is not known
_MOST_STORED, _MOST_OPERATIONS = 1 << 30, 200
_LONGEST_WRITE = 20  # seconds


@dataclass(eq=False)
class Save:
    step: int  # the steps that were done when it was written
    files: list[str]  # of tensors
    before: Snapshot
    after: Snapshot  # as late as may be, since some jobs publish a checkpoint a step after they write it
    trace: list[tuple[Operation, Snapshot]]  # the disk just before each operation
    path: str = ""
    other_path: str = ""  # for a job that takes a file's folder, or a folder's main file
    holds: Holds = Holds.TENSORS

    @property
    def series(self) -> str:
        return re.sub(r"\d+", "", self.path)


class Saves:
    def __init__(self, options: Options, disk: Disk) -> None:
        self._options, self._disk = options, disk
        self._all: list[Save] = []
        self._last: Snapshot | None = None
        self._trace: list[tuple[Operation, Snapshot]] = []
        self.passed_over: list[str] = []  # tensor files that the glob does not match

    @property
    def checkpoints(self) -> list[Save]:
        """Exports and samples count only if nothing holds more."""
        most = max((save.holds for save in self._all), default=Holds.TENSORS)
        return [save for save in self._all if save.holds == most or self._options.checkpoint_glob]

    @property
    def steps(self) -> set[int]:
        return {save.step for save in self._all}

    def past_an_epoch(self, run: Run) -> list[Save]:
        epochs = [step.epoch for step in run.first_rank()]
        first = next((epoch for epoch in epochs if epoch is not None), None)
        return [s for s in self.checkpoints if s.step < run.count and epochs[s.step - 1] not in (None, first)]

    def later(self, run: Run) -> Save | None:
        """A second one to test: best one within a later epoch, whose name sorts before an older one's as text."""
        found, steps = [save for save in self.checkpoints if save.step < run.count], run.first_rank()
        pairs = itertools.combinations(found, 2)
        misplaced = [newer for older, newer in pairs if older.series == newer.series and older.path > newer.path]
        misplaced = [] if self._options.names_checkpoint else misplaced
        return max(
            self.past_an_epoch(run) or misplaced,
            key=lambda save: (
                save.step + min(self._options.steps, 2) <= run.count,
                steps[save.step - 1].epoch == steps[save.step].epoch,
                save in misplaced,
            ),
            default=None,
        )

    def operating(self, run: Run, operation: Operation) -> None:
        whole = sum(save.holds is Holds.OPTIMIZER for save in self._all)
        if run.count and whole < 2 and len(self._trace) < _MOST_OPERATIONS and self._disk.stored < _MOST_STORED:
            self._trace.append((operation, self._disk.snapshot()))

    def stepped(self, run: Run, job: Job) -> bool:
        self.look(run.count - 1, job)
        found, done = self.checkpoints, run.count
        is_late = run.training_time > self._options.patience or done >= MOST_STEPS or self._disk.stored > _MOST_STORED
        if not found:
            return is_late
        if done <= found[0].step + self._options.steps:
            return False
        if is_late:
            return True
        wanted = [found[1].step + 2 if len(found) > 1 else MOST_STEPS]
        if found[0].holds is not Holds.OPTIMIZER and not self._options.checkpoint_glob:
            wanted.append(_FOR_A_WHOLE_ONE)
        if run.training_time < self._options.patience / 10:
            wanted.append(_ENOUGH_STEPS)
        if later := self.past_an_epoch(run):
            wanted.append(later[0].step + self._options.steps + 1)
        elif self._epoch_may_end(run):
            return False
        return done >= max(wanted)

    def _epoch_may_end(self, run: Run) -> bool:
        steps = run.first_rank()
        if all(step.epoch is None for step in steps):
            return False
        if not (length := steps[-1].epoch_length):
            return run.count < _FOR_AN_EPOCH
        needed = length / max(len(steps[-1].inputs), 1)
        return needed < MOST_STEPS and needed * run.training_time / run.count < self._options.patience

    def look(self, step: int, job: Job | None = None) -> None:
        """At the disk, which holds what the job wrote after this many steps."""
        now, before, trace, self._trace = self._disk.snapshot(), self._last, self._trace, []
        if before is not None and self._written(before, now) and job and self._await_writers(job):
            now = self._disk.snapshot()
        self._last = now
        if before is None:  # what comes before the first step is a cache, or holds no training
            return
        files, last = self._written(before, now), self._all[-1] if self._all else None
        # A background thread may add files to a checkpoint for some steps.
        adds = last and all(is_within(file, last.path) and file not in before for file in files)
        if last and (not files or (adds and step <= last.step + 2)):
            if step <= last.step + self._options.steps:
                identities = {before[file].identity for file in last.files if file in before}
                moved = [path for path, entry in now.items() if entry.identity in identities]
                if moved:
                    last.files, last.after = moved + files, now
                    self._describe(last)
        elif files:
            self._all.append(self._describe(Save(step, files, before, now, trace)))

    def _written(self, before: Snapshot, now: Snapshot) -> list[str]:
        changed = [path for path, entry in now.items() if entry.kind == "file" and before.get(path) != entry]
        # A file that was there under another name has only been moved.
        gone = {entry.identity for path, entry in before.items() if now.get(path) != entry} if changed else set()
        files = [path for path in changed if now[path].identity not in gone]
        if not self._options.checkpoint_glob:
            return [path for path in files if is_tensor_file(path, now[path].source)]
        self.passed_over += [p for p in files if not self._matched(p) and is_tensor_file(p, now[p].source)]
        return list(filter(self._matched, files))

    def _matched(self, path: str) -> str | None:
        """The outermost of a file and its folders that the user's glob matches."""
        pattern = os.path.normpath(os.path.join(self._disk.folder, self._options.checkpoint_glob or ""))
        if is_within(pattern, self._disk.folder):  # whose own name is no pattern
            pattern, start = os.path.relpath(pattern, self._disk.folder), self._disk.folder
        else:
            start = None
        parents = _parents(path)
        names = (os.path.relpath(each, start) if start else each for each in parents)
        return next((each for each, name in zip(parents, names, strict=True) if fnmatch.fnmatch(name, pattern)), None)

    def _await_writers(self, job: Job) -> bool:
        """Whether some thread or process still had a tensor file open for writing."""
        deadline, waited = time.monotonic() + _LONGEST_WRITE, False
        while time.monotonic() < deadline and any(map(self._is_writing, job.processes())):
            time.sleep(0.2)
            waited = True
        return waited

    def _is_writing(self, process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            paths = [file.path for file in process.open_files() if getattr(file, "mode", "r") != "r"]
            return any(is_tensor_file(path, path) for path in paths if is_within(path, self._disk.mirror))
        return False

    def _describe(self, save: Save) -> Save:
        held = {file: holds(save.after[file].source) for file in save.files[:64]}
        save.holds = max(held.values())
        main = max(held, key=lambda file: (held[file], has_count(os.path.basename(file)), save.after[file].size))
        save.path = self._matched(main) or main if self._options.checkpoint_glob else self._path(save, main, held)
        save.other_path = os.path.dirname(main) if save.path == main else main
        return save

    def _path(self, save: Save, main: str, held: dict[str, Holds]) -> str:
        """What a user would pass to resume: a file that holds it all, or else the folder of the parts."""
        new = {each: os.path.basename(each) for each in _parents(main)[:-1] if each not in save.before}
        # Accelerate numbers the parts within a checkpoint too, as `optimizer_0`.
        numbered = [each for each, name in new.items() if STEP_FOLDER.search(name) or name.isdigit()] or [
            each for each, name in new.items() if has_count(name) and all(is_within(f, each) for f in save.files)
        ]
        files = [file for file in save.files if not numbered or is_within(file, numbered[-1])]
        folder = os.path.commonpath(files)
        if main.endswith(DCP_INDEX) or (numbered and len(files) > 1):
            return folder
        # Such as a last checkpoint and a best one.
        are_copies = all(held.get(file) == held[main] for file in files)
        is_whole = bool(held[main]) and holds_model(main, save.after[main].source)
        return main if are_copies or is_whole or folder == self._disk.folder else folder


def _parents(path: str) -> list[str]:
    """From the outermost folder to the path itself."""
    parts = path.split(os.sep)
    return [os.sep.join(parts[:end]) for end in range(2, len(parts) + 1)]
