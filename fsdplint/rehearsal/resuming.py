"""Resumes the job from one state of the disk, and judges that run."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from fsdplint.rehearsal import comparing, failures
from fsdplint.rehearsal.comparing.batches import POSITION
from fsdplint.rehearsal.comparing.pairing import Comparison
from fsdplint.rehearsal.options import CHECKPOINT
from fsdplint.rehearsal.outcome import Fault
from fsdplint.rehearsal.running import Runner
from fsdplint.rehearsal.runs import Ending, Run
from fsdplint.rehearsal.sandbox.copying import Snapshot
from fsdplint.rehearsal.sandbox.keeper import Job
from fsdplint_rules.rehearsal import Operation

# A job that sets no seed gets another one when it is restarted, which shows an unseeded split of its data.
FIRST_SEED, LATER_SEED = 1000, 2000
_MOST_STEPS = 100
# The findings of `watch()` that say why a fault of each kind came about, the most specific first.
_CAUSES = {
    "weights": ("FSDP305", "FSDP301", "FSDP307", "FSDP311", "FSDP105", "FSDP107", "FSDP109", "FSDP309", "FSDP308"),
    "optimizer": ("FSDP302", "FSDP106", "FSDP401", "FSDP301", "FSDP304", "FSDP309"),
    "schedule": ("FSDP304", "FSDP103", "FSDP402", "FSDP303"),
    "data": ("FSDP310",),
    "rng": ("FSDP110",),
}
_ABOUT_ANY_PART = ("FSDP301", "FSDP304", "FSDP308")
_NOUNS = {"weights": "model|weights", "optimizer": "optimizer", "schedule": "scheduler"}


@dataclass(frozen=True)
class Resume:
    run: Run
    result: Comparison

    @property
    def goes_on(self) -> bool:
        """Whether it took the checkpoint, however well."""
        return not self.is_afresh and bool(self.run.count or not self.run.has_failed)

    @property
    def is_afresh(self) -> bool:
        return any(fault.message.endswith("it loaded nothing") for fault in self.result.faults)


@dataclass(frozen=True)
class Until:
    """Ends a run after some steps, or after more while they are cheap."""

    fewest: int
    most: int
    seconds: float = 0

    def stepped(self, run: Run, job: Job) -> bool:
        return run.count >= self.most or (run.count >= self.fewest and run.training_time > self.seconds)

    def operating(self, run: Run, operation: Operation) -> None:
        pass


def resume(
    runner: Runner,
    unbroken: Run,
    snapshot: Snapshot,
    checkpoint: str,
    steps: list[int],
    title: str,
    most: int = _MOST_STEPS,
    seed: int = LATER_SEED,
) -> Resume:
    """`steps` are those from which it may rightly go on, the likeliest first."""
    options, disk = runner.options, runner.disk
    disk.put_back(snapshot)
    path = disk.name(checkpoint)
    # One step past the end of a job that has finished shows a resume that trains too long.
    left = unbroken.count - min(steps) + (unbroken.ending is Ending.FINISHED)
    until = Until(options.steps, min(max(left, 1), max(most, options.steps)), options.patience / 10)
    run = runner.run(title, [word.replace(CHECKPOINT, path) for word in options.resume], seed, until)
    if obstacle := failures.obstacle(run, options, "the resumed run"):
        raise obstacle
    result = Comparison(steps[0], unbroken.number(steps[0]) + 1)
    if run.count:
        results = [
            comparing.compare(unbroken, run, at, options.may_train_longer) for at in _starts(unbroken, run, steps)
        ]
        result = min(results, key=lambda each: (each.has("weights"), len({fault.kind for fault in each.faults})))
        result.faults = [_with_cause(fault, run, unbroken) for fault in result.faults]
    if run.has_failed:
        result.faults.append(failures.fault(run, unbroken.number(result.at + run.count), resumed=True))
    elif not run.count and steps[0] < unbroken.count:
        message = f"the resumed run ends without a step, where the unbroken run goes on after step {result.step - 1}"
        result.faults.append(Fault("data", POSITION, tuple(sorted(unbroken.steps)), result.step, message, certain=True))
    return Resume(run, result)


def _starts(unbroken: Run, run: Run, steps: list[int]) -> list[int]:
    """A checkpoint may hold an earlier step than the one at which it was complete. Its weights say which."""

    def weights(each: Run, index: int) -> list[object]:
        parts = (part for rank in sorted(each.steps) for part in each.parts(rank, index) if part.role == "weights")
        return [list(part.values.values()) for part in parts]

    first = weights(run, 0)
    return list(dict.fromkeys([*steps, *(at for at in range(max(steps), 0, -1) if weights(unbroken, at) == first)]))[:4]


def _with_cause(fault: Fault, *runs: Run) -> Fault:
    findings = [
        finding
        for code in _CAUSES.get(fault.kind, ())
        for run in runs
        for finding in run.watched
        if finding.code == code
    ]
    findings = [f for f in findings if f.code not in _ABOUT_ANY_PART or re.search(_NOUNS[fault.kind], f.message)]
    if not findings:
        return fault
    cause = findings[0]
    if cause.code == fault.code:
        return replace(fault, site=cause.site)
    return replace(fault, code=cause.code, site=cause.site, cause=cause.message)
