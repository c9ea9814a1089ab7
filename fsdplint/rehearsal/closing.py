"""What is left to do before the scratch folder goes."""

from __future__ import annotations

import os
from dataclasses import replace

from fsdplint.project.roots import is_within
from fsdplint.rehearsal.comparing.pairing import some
from fsdplint.rehearsal.outcome import KINDS, NoVerdictError, Outcome
from fsdplint.rehearsal.running import Runner
from fsdplint.rehearsal.saves import Save


def close(outcome: Outcome, runner: Runner) -> None:
    """Adds what all runs have to say, and gives every path as the user knows it."""
    disk, codes = runner.disk, {fault.code for fault in outcome.faults}

    def own(text: str) -> str:
        return (
            disk.users(text).replace(os.path.join(disk.folder, ""), "") if disk.folder != os.sep else disk.users(text)
        )

    if not outcome.faults or outcome.compared:
        errors = (f for run in runner.runs[:2] for f in run.watched if f.severity == "error" and f.code not in codes)
        outcome.note(*{f.code: f"watch() reports {f.code} at {f.site}: {f.message}" for f in errors}.values())
    outcome.note(*(note for run in runner.runs for note in run.changes))
    if disk.left_out:
        outcome.note(f"Old outputs were left out of the copy: {some(disk.left_out)}. --link brings one in.")
    if hosts := sorted({host for run in runner.runs for host in run.blocked}):
        outcome.note(f"The job was kept from {some(hosts, 4)}.")
    if not runner.confinement.namespaces:
        native = "on ports above 1023" if runner.confinement.landlock >= 4 else "at all"
        outcome.note(f"This system grants no network namespace, so native code was not kept from other hosts {native}.")
    outcome.notes = list(map(own, outcome.notes))
    outcome.faults = [
        replace(fault, message=own(fault.message), cause=own(fault.cause), site=disk.users(fault.site))
        for fault in sorted(outcome.faults, key=lambda fault: KINDS.index(fault.kind))
    ]
    if found := outcome.obstacle:
        outcome.obstacle = NoVerdictError(own(found.reason), own(found.advice), disk.users(found.site), found.output)


def keep(folder: str, runner: Runner, tested: dict[Save, int]) -> None:
    """`tested` gives each checkpoint's step."""
    os.makedirs(folder, exist_ok=True)
    for number, run in enumerate(runner.runs, 1):
        with open(os.path.join(folder, f"run-{number}.log"), "w", encoding="utf-8") as file:
            file.write(f"{run.title}\n\n{run.output}")
    for save, step in tested.items():
        parent = os.path.join(folder, f"step-{step}")
        os.makedirs(parent, exist_ok=True)
        for path, entry in sorted(save.after.items()):
            if is_within(path, save.path) and entry.kind != "link":
                runner.disk.make(entry, os.path.join(parent, os.path.relpath(path, os.path.dirname(save.path))))
