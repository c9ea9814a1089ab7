"""`load`."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, MutableMapping
from os import PathLike
from typing import Any

import torch

from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.failures import require_same
from fsdplint_runtime.coordination.rendezvous import rendezvous
from fsdplint_runtime.errors import CheckpointError, listing, refusal, warn
from fsdplint_runtime.foreign.fitting import fit
from fsdplint_runtime.foreign.formats import reader_of
from fsdplint_runtime.live import generators, loaders
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.restoring import stages
from fsdplint_runtime.restoring.meta import Blanks
from fsdplint_runtime.restoring.report import LoadReport, agreed
from fsdplint_runtime.restoring.restoration import Restoration
from fsdplint_runtime.saving import place_at
from fsdplint_runtime.storage import locations
from fsdplint_runtime.storage.header import Saved
from fsdplint_runtime.storage.places import Place

# A load into any of these would seem to work, and restore nothing or the wrong part.
_REFUSED = ("FSDP105", "FSDP106", "FSDP107", "FSDP401")


def load(
    state: MutableMapping[Any, Any],
    path: str | PathLike[str],
    timeout: float = 300,
    *,
    rng: bool | None = None,
    strict: bool = True,
) -> LoadReport:
    """Restore `state` from what `save`, `dcp.save` or `torch.save` wrote, or from safetensors. Every rank must call it.

    Live objects are restored in place, and plain values are written back into `state`. Nothing changes until every rank
    has verified and read its part. A state that holds more than modules is a resume: each rank's global random
    generators are restored too, unless `rng` says otherwise. A module on the meta device gets its memory here. With
    `strict=False`, what the checkpoint lacks keeps its value, and what it has beyond the state is ignored; the report
    lists both. Raises `CheckpointError`, on all ranks.
    """
    with Coordinator("load", timeout) as coordinator:
        options = {"rng": rng if rng is None else bool(rng), "strict": bool(strict)}
        rendezvous(coordinator, state, lambda: _vet(state), path=path, **options)
        restoration, remarks = _restore(coordinator, state, place_at(locations.locate(path)), rng, bool(strict))
        report = agreed(coordinator, restoration.report())
    for message in remarks:
        warn(message)
    return report


def restore(coordinator: Coordinator, state: MutableMapping[Any, Any], place: Place, rng: bool | None) -> list[str]:
    """Returns what deserves a warning."""
    return _restore(coordinator, state, place, rng, strict=True)[1]


def _restore(
    coordinator: Coordinator, state: MutableMapping[Any, Any], place: Place, rng: bool | None, strict: bool
) -> tuple[Restoration, list[str]]:
    survey = coordinator.each("checking the state", lambda: _checked(state))
    resumes = bool(rng) or not survey.is_weights_only
    with_rng = resumes and bool(state) if rng is None else bool(rng)
    with contextlib.ExitStack() as undo:
        undo.callback((blanks := Blanks(survey)).undo)
        # An object's `state_dict` may call torch's getter, which steps an optimizer that has no state yet.
        for optimizer in (each for each in survey.optimizers_within_reach if not each.state):
            undo.callback(lambda fresh: fresh.state.clear(), optimizer)
        undo.callback(generators.restore, generators.states(()), ())
        saved, restoration = stage(coordinator, survey, place, resumes, strict, blanks)
        undo.callback(restoration.undo)
        coordinator.each("restoring the weights", lambda: (restoration.apply_tensors(), blanks.apply(undo)))
        coordinator.each("restoring the objects", restoration.apply_objects)
        undo.pop_all()

    def finish() -> None:
        blanks.settle()
        restoration.apply_values()
        states, before = saved.rng if with_rng else None, generators.states(())
        if states:
            generators.restore(states, survey.devices)
        loaders.resume(survey.loaders, (states or {}).get("loaders", {}), before)

    coordinator.each("restoring the values", finish)
    remarks = _remarks(saved, restoration, coordinator.size, with_rng, strict)
    return restoration, [*remarks, *saved.remarks, *blanks.remarks]


def stage(
    coordinator: Coordinator,
    survey: Survey,
    place: Place,
    adds_keys: bool = True,
    strict: bool = True,
    blanks: Blanks | None = None,
) -> tuple[Saved, Restoration]:
    """Verify the checkpoint, and read this rank's part of it into copies."""
    path, seed = coordinator.lead("finding the checkpoint", lambda: (place.find(), torch.initial_seed()))
    reader = coordinator.each("opening the checkpoint", lambda: reader_of(path))

    def share(seen: list[tuple[str, object]]) -> list[tuple[int, int]]:
        require_same(f"the checkpoint that they see at {path}", [identity for identity, _ in seen])
        return _places_among_equals([copy for _, copy in seen])

    place_among_readers = coordinator.deal("comparing the checkpoint", lambda: (reader.identity, reader.copy), share)
    coordinator.each("verifying", lambda: reader.verify(*place_among_readers))

    def require_unchanged() -> None:
        if reader_of(path).identity != reader.identity:
            raise CheckpointError(f"{path} was replaced while it was read. Nothing was loaded.")

    @contextlib.contextmanager
    def doubting() -> Iterator[None]:
        """Bytes are used before their file's checksum is complete, so damage may show as any error."""
        try:
            yield
        except Exception:
            require_unchanged()
            reader.confirm()
            raise

    @doubting()
    def outline() -> Saved:
        if blanks:
            blanks.allocate()
        return reader.read(coordinator.rank, coordinator.size)

    # A step of its own: an object's `state_dict` may hold a collective, for which all ranks must get that far.
    found = coordinator.each("reading the index", outline)
    spread = stages.spread(coordinator, survey)

    def read() -> tuple[Saved, Restoration]:
        with doubting():
            saved = stages.recut(fit(found, survey, spread), survey, spread)
            restoration = Restoration(survey, saved, coordinator.size, adds_keys, strict)
            reader.confirm()
        require_unchanged()
        if blanks:
            blanks.complete(restoration.modules, seed)
        return saved, restoration

    return coordinator.each("reading", read)


def _places_among_equals(copies: list[object]) -> list[tuple[int, int]]:
    """For each rank, its index among those that read the same copy, and their number."""
    totals, counters = collections.Counter(copies), collections.defaultdict[object, Iterator[int]](itertools.count)
    return [(next(counters[copy]), totals[copy]) for copy in copies]


def _vet(state: object) -> None:
    if not isinstance(state, MutableMapping):
        raise CheckpointError(f'the state must be a dict, such as {{"model": model}}, not a {type(state).__name__}')


def _checked(state: object) -> Survey:
    survey = Survey(state)
    if errors := [each for each in survey.findings() if each.severity == "error" and each.code in _REFUSED]:
        raise refusal(errors)
    return survey


def _remarks(saved: Saved, restoration: Restoration, world_size: int, rng: bool, strict: bool) -> Iterator[str]:
    own = [spell(keys) for keys in saved.per_rank if keys[:1] not in restoration.skipped]
    own += ["the RNG state"] if rng and saved.has_rng else []
    if own and saved.world_size != world_size:
        fate = (
            f"Ranks from {saved.world_size} on get rank 0's values and keep their own RNG state"
            if world_size > saved.world_size
            else f"Those of the ranks from {world_size} on are not loaded"
        )
        yield (
            f"The checkpoint has world size {saved.world_size} and this job has {world_size}. "
            f"These were saved per rank: {listing(own, 50)}. {fate}."
        )
    if restoration.skipped and strict:
        yield f"Saved but not loaded, as the state has no such key: {listing(map(spell, restoration.skipped))}."
    if restoration.kept and strict:
        yield f"Not in the checkpoint, and left as they were: {listing(map(spell, restoration.kept))}."
    if restoration.left_plain:
        paths = listing(map(spell, restoration.left_plain))
        yield f"Loaded as plain data, as their classes or objects are not at hand: {paths}."
