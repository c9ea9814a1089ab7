"""`preflight`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from torch.optim import Optimizer

from fsdplint_rules.findings import Finding
from fsdplint_runtime import loading, saving
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.rendezvous import rendezvous
from fsdplint_runtime.errors import explain, warn
from fsdplint_runtime.live import generators
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.restoring.objects import blamed
from fsdplint_runtime.restoring.restoration import Restoration
from fsdplint_runtime.restoring.trial import try_loader
from fsdplint_runtime.storage import locations, trial_folders


def preflight(
    state: Mapping[Any, Any], directory: str | PathLike[str], format: str = "sharded", timeout: float = 300
) -> list[Finding]:
    """Rehearse a checkpoint in `directory`: check, save, read back, clean up. Every rank must call it.

    The run goes on exactly as it would have without it. Raises `CheckpointError`, on all ranks, for what would fail
    later. Findings that are only warnings are warned of and returned.
    """
    with Coordinator("preflight", timeout) as coordinator:
        rendezvous(coordinator, state, functools.partial(saving.vet, state, format), path=directory, format=format)
        survey, findings = coordinator.each("checking the state", lambda: saving.checked(state, tolerated=()))
        parent = locations.locate(directory)
        folder = coordinator.lead("making a folder", lambda: trial_folders.new(parent))
        try:
            with _undisturbed(survey):
                place = saving.place_at(folder / "checkpoint")
                # Weights that `to_empty` made for a load that is yet to come hold anything, NaN too.
                saving.write(coordinator, survey, place, format, rng=True, finite=False)
                _, restoration = loading.stage(coordinator, survey, place)
                coordinator.each("trying the loaders", lambda: _try_loaders(restoration))
        except BaseException:
            if coordinator.leads or not locations.is_remote(folder):
                trial_folders.remove(folder)
            raise
        coordinator.lead("cleaning up", lambda: trial_folders.remove(folder))
    for finding in findings:
        warn(explain(finding))
    return findings


@contextlib.contextmanager
def _undisturbed(survey: Survey) -> Iterator[None]:
    """A user's `state_dict` may draw random numbers, or call torch's getter, which steps a fresh optimizer."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(generators.forked(devices=survey.devices))
        for optimizer in survey.optimizers_within_reach:
            stack.enter_context(_unstepped(optimizer))
        yield


@contextlib.contextmanager
def _unstepped(optimizer: Optimizer) -> Iterator[None]:
    own = vars(optimizer).get("step")  # a scheduler installs one
    vars(optimizer)["step"] = lambda *_, **__: None
    try:
        yield
    finally:
        del vars(optimizer)["step"]
        if own is not None:
            vars(optimizer)["step"] = own


def _try_loaders(restoration: Restoration) -> None:
    for load in restoration.objects:
        try_loader(load)
    for keys, module in restoration.modules.items():
        with blamed(keys):
            module.rehearse()
