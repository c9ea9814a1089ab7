"""The facts of an optimizer, a scheduler or a scaler that a resumed run starts afresh."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fsdplint_rules.facts import Build, Event, How, Item, KeyRead, Optimizer, Scheduler, State, Stateful, Step, Use
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_runtime import private
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch import source
from fsdplint_runtime.watch.memory import Memory, Scheduled
from fsdplint_runtime.watch.probes import at
from fsdplint_runtime.watch.resumes.contents import Entry, Kind, settings_of
from fsdplint_runtime.watch.resumes.run import LOAD, Run


def optimizer(memory: Memory, run: Run, stepped: Any, had_moments: bool) -> list[Event]:
    """Only a step shows whether its class keeps moments."""
    built = memory.optimizers.get(stepped)
    saved = run.entries(Kind.OPTIMIZER)
    spare = [entry for entry in saved if not entry.taken and entry.standing and entry.standing.has_moments]
    # With all saved optimizers put to use, this one is new on purpose.
    if had_moments or not built or built.restored or (not spare and (saved or run.start.restored(Kind.OPTIMIZER))):
        return []
    fact = Optimizer(id(stepped), has_state=any(stepped.state.values()), site=built.at.site)
    events = _left_out(run, Kind.OPTIMIZER, fact, spare)
    rebuilt = [Build(run.at(built.chain), fact)] if source.loop_ids(built.chain) else []
    return [*events, *rebuilt, Step(run.at(run.chain), fact)]


def scaler(memory: Memory, run: Run) -> list[Event]:
    spare = [entry for entry in run.entries(Kind.SCALER) if not entry.taken]
    site = next((site for each, site in memory.scalers.items() if each.is_enabled()), None)
    if not spare or site is None or run.start.restored(Kind.SCALER):
        return []
    fact = Stateful(0, "gradient scaler", site=site)
    return [*_left_out(run, Kind.SCALER, fact, spare), Use(run.at(run.chain), fact, How.SCALE)]


def schedulers(memory: Memory, run: Run) -> Iterator[tuple[Any, Scheduled]]:
    """Those that stand at their start."""
    for scheduler, note in memory.schedulers.items():
        driven = private.wrappers.unwrap(scheduler.optimizer)[0]
        if driven is run.optimizer() and not note.restored and scheduler.last_epoch == 0:
            yield scheduler, note


def is_new_on_purpose(run: Run, scheduler: Any, note: Scheduled) -> bool:
    """It has other settings than the saved one, a flag decides on its restore, or it is computed from the position."""
    saved = run.entries(Kind.SCHEDULER)
    alike = _alike(run, scheduler)
    if saved and (not alike or any(_may_be_read(run, entry) for entry in alike)):
        return True
    names = run.position.counter.names if run.position else ()
    return bool(names) and any(source.depends_on(site, names) for site in note.chain if site not in run.chain)


def schedule(run: Run, scheduler: Any, note: Scheduled) -> list[Event]:
    driven = Optimizer(id(run.optimizer()))
    fact = Scheduler(id(scheduler), driven, type(scheduler).__name__, site=note.at.site)
    events = _left_out(run, Kind.SCHEDULER, fact, _alike(run, scheduler))
    return [*events, Step(run.at(run.chain), driven), Step(run.at(run.chain), fact)]


def _alike(run: Run, scheduler: Any) -> list[Entry]:
    settings = settings_of(vars(scheduler))
    return [entry for entry in run.entries(Kind.SCHEDULER) if not entry.taken and entry.settings == settings]


def _may_be_read(run: Run, entry: Entry) -> bool:
    """A program that names an entry of a framework's checkpoint may also drop it, in a hook."""
    return bool(entry.keys) and (run.mentions.reads if run.main.by_user else run.mentions.names)(entry.keys)


def _left_out(run: Run, kind: Kind, fact: Optimizer | Scheduler | Stateful, saved: list[Entry]) -> list[Event]:
    events = run.events(*(Item(State(0, fact), spell(entry.keys), entry.keys) for entry in saved))
    events += [KeyRead(at(None), LOAD, entry.keys) for entry in saved if _may_be_read(run, entry)]
    return [*events, Transfer(at(None), None, target=fact)] if run.mentions.restores(kind) else events
