"""`save` and `sanitize`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fsdplint_rules.findings import Finding
from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.gathering import gather
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot, take
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.rendezvous import rendezvous
from fsdplint_runtime.errors import CheckpointError, explain, refusal, warn
from fsdplint_runtime.live import generators, loaders
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.storage import full, locations, sharded_writer
from fsdplint_runtime.storage.atomic import DiskPlace
from fsdplint_runtime.storage.header import RESERVED
from fsdplint_runtime.storage.objects import ObjectPlace
from fsdplint_runtime.storage.places import Attempt, Index, Place

_WRITERS = {"sharded": sharded_writer.write, "full": full.write}
# These harm training, but a checkpoint records such a run truly, and refusing would lose it.
_SAVED_ANYWAY = ("FSDP402", "FSDP404")


def save(
    state: Mapping[Any, Any],
    path: str | PathLike[str],
    format: str = "sharded",
    timeout: float = 300,
    *,
    rng: bool = True,
    allow_non_finite: bool = False,
) -> None:
    """Write `state` to a path or an fsspec URL, replacing any checkpoint there all at once. Every rank must call it.

    `state` holds live objects and plain values, nested in any way. "sharded" writes a directory that each rank adds its
    part to; "full" writes one `torch.save` file. `timeout` is how many seconds a rank waits for another. `rng` saves
    each rank's global random generators too. Weights or moments that are NaN or infinite are refused, unless
    `allow_non_finite` asks for them. Raises `CheckpointError`, on all ranks.
    """
    with Coordinator("save", timeout) as coordinator:
        rendezvous(coordinator, state, functools.partial(vet, state, format), path=path, format=format, rng=bool(rng))
        survey, findings = coordinator.each("checking the state", lambda: checked(state))
        remarks = write(coordinator, survey, place_at(locations.locate(path)), format, rng, not allow_non_finite)
    for message in (*map(explain, findings), *remarks):
        warn(message)


def sanitize(state: Any, timeout: float = 300, *, allow_non_finite: bool = False) -> Any:
    """A copy of `state` as plain data, which `torch.load(weights_only=True)` accepts. Every rank must call it.

    Each rank gets whole tensors, on the CPU, and its own copy of any value that differs by rank.
    """
    with Coordinator("sanitize", timeout) as coordinator:
        rendezvous(coordinator, state)
        survey, findings = coordinator.each("checking the state", lambda: checked(state))
        snapshot = _take(coordinator, survey, not allow_non_finite)
        coordinator.each("comparing the state", snapshot.require_wholes)
        whole = gather(coordinator, snapshot, set(snapshot.sharded))
        plain = coordinator.each("copying", lambda: trees.mapped(snapshot.tree, LocalShards, whole))
    for finding in findings:
        warn(explain(finding))
    return plain


def place_at(path: Path, reserved: bool = False) -> Place:
    return (ObjectPlace if locations.is_remote(path) else DiskPlace)(path, reserved)


def vet(state: object, format: object) -> None:
    if not isinstance(format, str) or format not in _WRITERS:
        raise CheckpointError(f'unknown format {format!r}: expected "sharded" or "full"')
    if not isinstance(state, Mapping):
        raise CheckpointError(f'the state must be a dict, such as {{"model": model}}, not a {type(state).__name__}')
    if any(str(key).partition(".")[0] == RESERVED for key in state):
        raise CheckpointError(f"the key {RESERVED!r} is reserved")


def checked(state: object, tolerated: tuple[str, ...] = _SAVED_ANYWAY) -> tuple[Survey, list[Finding]]:
    """Refuses a state that breaks a rule. Returns the findings that only deserve a warning."""
    survey = Survey(state)
    findings = survey.findings()
    if errors := [each for each in findings if each.severity == "error" and each.code not in tolerated]:
        raise refusal(errors)
    return survey, findings


def write(coordinator: Coordinator, survey: Survey, place: Place, format: str, rng: bool, finite: bool) -> list[str]:
    """Returns what deserves a warning."""
    snapshot, states = capture(coordinator, survey, rng, finite)
    return store(coordinator, place, format, lambda attempt: _WRITERS[format](coordinator, snapshot, states, attempt))


def capture(
    coordinator: Coordinator, survey: Survey, rng: bool, finite: bool
) -> tuple[StateSnapshot, generators.States | None]:
    snapshot = _take(coordinator, survey, finite)
    return snapshot, coordinator.each("reading the generators", lambda: _generators(survey) if rng else None)


def store(coordinator: Coordinator, place: Place, format: str, writer: Callable[[Attempt], Index]) -> list[str]:
    def prepare() -> Attempt:
        place.require_replaceable(format == "sharded")
        return place.prepare(format == "sharded")

    attempt = coordinator.lead("clearing the way", prepare)
    try:
        index = writer(attempt)
    except BaseException:
        # A rank that only lost touch must not delete files that rank 0 may be about to commit. Where rank 0 sees all
        # the files, one rank's requests are enough.
        if coordinator.leads or (coordinator.failed_together and not locations.is_remote(attempt.path)):
            place.discard(attempt)
        raise
    return coordinator.lead("putting the checkpoint in place", lambda: place.commit(attempt, index))


def _take(coordinator: Coordinator, survey: Survey, finite: bool) -> StateSnapshot:
    snapshot = take(coordinator, survey)

    def require_finite() -> None:
        if findings := survey.non_finite(snapshot.left_to_others(coordinator.rank, coordinator.size)):
            raise refusal(findings)

    if finite:
        coordinator.each("checking the weights", require_finite)
    return snapshot


def _generators(survey: Survey) -> generators.States:
    return {**generators.states(survey.devices), "loaders": loaders.record(survey.loaders)}
