"""Adds an object to what a program saves, and to what its resume restores."""

from __future__ import annotations

from collections.abc import Sequence

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import Build, How, Layout, Model, Optimizer, Restore, Sink, State, Use, Wrapper
from fsdplint_rules.intents import AddEntry, Fix, Insert, Intent, Part
from fsdplint_rules.payloads import Stored, origins, restores_of
from fsdplint_rules.repairs.parts import first_of, keys_to
from fsdplint_rules.resuming import Live, Resumed
from fsdplint_rules.timeline import same


def restore(run: Resumed, thing: Live, saved: Sequence[Stored[object]]) -> Fix | None:
    beside = _beside(run, thing)
    if beside is None or beside.at.site is None or beside.state_site is None or thing.site is None:
        return None
    files = {entry.save for entry, _ in origins(run.facts, beside)}
    entry = next((each for each in saved if each.save in files), None)
    keys = keys_to(entry.item) if entry else None
    if entry is None or keys is None or entry.item.site is None or not _is_own_state(entry.value):
        return None
    checkpoint = Part(beside.state_site, ("receiver", "name"))
    names = [
        Part(entry.item.site, ("call:state_dict", "receiver", "name", *_optional(run, thing))),
        Part(thing.site, ("target", "name", *_optional(run, thing))),
    ]
    # What holds an average need not be a module, so only the save's own call shows that it has these methods.
    names = names[:1] if isinstance(thing, Model) else names
    load = first_of(
        *(Insert(beside.at.site, "{0}.load_state_dict({1}{2})", (name, checkpoint, keys)) for name in names)
    )
    return Fix("Restore it; a resumed run then trains otherwise than it did", (load,))


def save_and_restore(run: Resumed, thing: Live, key: str) -> Fix | None:
    beside = _beside(run, thing)
    if beside is None or beside.at.site is None or beside.state_site is None or thing.site is None:
        return None
    sources = [entry for entry, _ in origins(run.facts, beside)]
    if not sources or any(entry.save.sink is not Sink.TORCH or entry.item.site is None for entry in sources):
        return None
    name = Part(thing.site, ("target", "name", *_optional(run, thing)))
    load = f'if "{key}" in {{1}}:\n    {{0}}.load_state_dict({{1}}["{key}"])'
    intents: list[Intent] = [Insert(beside.at.site, load, (name, Part(beside.state_site, ("receiver", "name"))))]
    intents += [AddEntry(entry.item.site, key, "{0}.state_dict()", (name,)) for entry in sources if entry.item.site]
    message = "Save and restore it; checkpoints grow, and a resumed run trains otherwise than it did"
    return None if _optional(run, thing) else Fix(message, tuple(dict.fromkeys(intents)))


def _beside(run: Resumed, thing: Live) -> Restore | None:
    """The last restore that each such resume makes, if the object exists by then and is whole on each rank."""
    model = thing.model if isinstance(thing, Optimizer) else thing
    if model is None or (isinstance(model, Model) and model.wrapper not in (Wrapper.NONE, Wrapper.DDP)):
        return None
    found = [each for each in restores_of(run.facts, run.load) if len(each.keys) == 1]
    found = [each for each in found if run.at.when.implies(each.at.when.on_some_rank)]
    builds = [build.at for build in run.facts.of(Build) if build.value.site == thing.site]
    if not found or run.load.sink is not Sink.TORCH or found[-1].at.when.by_rank:
        return None
    return found[-1] if not builds or builds[0].order < found[-1].at.order else None


def _optional(run: Resumed, thing: Live) -> tuple[str, ...]:
    """The step for a name that is None in some resumed runs."""
    builds = [build.at.when for build in run.facts.of(Build) if build.value.site == thing.site]
    uses = [use.at.when for use in run.facts.of(Use) if use.how is How.SCALE and same(use.value, thing)]
    saves = [entry.item.when for entry in run.saved(thing)]
    made = any_of(builds or uses or saves)
    return () if not (builds or uses or saves) or run.at.when.implies(made) else ("optional",)


def _is_own_state(value: object) -> bool:
    return isinstance(value, State) and value.source == "state_dict" and value.layout is Layout.FULL
