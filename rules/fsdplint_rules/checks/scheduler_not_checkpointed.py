from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import At, Build, Facts, Item, Load, Optimizer, Restore, Scheduler, Sink, State, Step
from fsdplint_rules.facts.resumes import Resume
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import AddEntry, Fix, Insert, Intent, Part
from fsdplint_rules.payloads import Stored, origins, stored
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import passes
from fsdplint_rules.repairs.parts import first_of, keys_to
from fsdplint_rules.repairs.restoring import restore
from fsdplint_rules.resuming import resumes
from fsdplint_rules.schedules import is_positioned, may_be_restored, restores
from fsdplint_rules.timeline import built, can_follow, escapes, steps_of

# The next rate follows from the optimizer's current one, whatever the step.
_NEEDS_NO_STATE = ("ExponentialLR", "get_constant_schedule")
_KEY = "scheduler"
_NO_OFFSET = "the schedule's function does not add the resumed step itself"


def check(facts: Facts) -> Iterator[Hit]:
    for step in facts.of(Step):
        scheduler = step.value
        if not isinstance(scheduler, Scheduler) or scheduler.optimizer is None:
            continue
        if scheduler.class_name in _NEEDS_NO_STATE or is_positioned(facts, scheduler) or escapes(facts, scheduler):
            continue
        if any(scheduler.id in each.schedules for each in facts.of(Resume)):
            continue
        for resumed in restores(facts, scheduler.optimizer):
            if can_follow(resumed, step.at) and not may_be_restored(facts, scheduler, resumed):
                yield _hit(facts, scheduler, scheduler.optimizer, resumed, step.at)
        for run in resumes(facts):
            known = run.saved(scheduler) or run.surely_unsaved(scheduler)
            if step in run.steps and known and not run.may_restore(scheduler):
                hit = _hit(facts, scheduler, scheduler.optimizer, run.at, step.at)
                optional = next(run.restorations(scheduler), None) is not None
                yield replace(
                    hit,
                    message="accelerate" if hit.message == "accelerate" else "step-only",
                    warning=hit.warning or optional,
                    fix=hit.fix or (None if optional else restore(run, scheduler, run.saved(scheduler))),
                    assumptions=(*hit.assumptions, *run.assumptions),
                )


def _hit(facts: Facts, scheduler: Scheduler, optimizer: Optimizer, resumed: At, stepped: At) -> Hit:
    accelerate = any(load.sink is Sink.ACCELERATE and load.at.site == resumed.site for load in facts.of(Load))
    saves = [entry for entry in stored(facts, object) if _owner(entry.item, Optimizer) == optimizer.site]
    own_function = scheduler.class_name == "LambdaLR" and not accelerate
    made = built(facts, scheduler, stepped)
    notes = (
        (scheduler.site, "this scheduler starts from step 0"),
        *((call, "it is built by this call") for call in (made.chain[-1:] if made else ())),
        (stepped.site, "it is stepped here"),
        *((entry.save.at.site, "the optimizer is saved here") for entry in saves if optimizer.site),
    )
    return Hit(
        "accelerate" if accelerate else "restarts",
        resumed,
        notes=notes,
        # It keeps the restored rate, and only forgets how long it has waited.
        warning=scheduler.class_name == "ReduceLROnPlateau",
        fix=_register(scheduler, resumed) if accelerate else _save_and_restore(facts, scheduler, resumed),
        cause=("scheduler", scheduler.site or scheduler.id),
        assumptions=(*stepped.assumptions, *([_NO_OFFSET] if own_function else [])),
    )


def _owner(item: Item, kind: type[Optimizer] | type[Scheduler]) -> Site | None:
    """Where the item's object was built, which is the same for the run that saves and the one that resumes."""
    owner = item.value.owner if isinstance(item.value, State) else item.value
    return owner.site if isinstance(owner, kind) else None


def _register(scheduler: Scheduler, resumed: At) -> Fix | None:
    if scheduler.site is None or resumed.site is None:
        return None
    parts = (Part(resumed.site, ("receiver", "name")), Part(scheduler.site, ("target", "name")))
    register = Insert(scheduler.site, "{0}.register_for_checkpointing({1})", parts)
    return Fix("Register the scheduler; older checkpoints lack its file", (register,))


def _save_and_restore(facts: Facts, scheduler: Scheduler, resumed: At) -> Fix | None:
    restore = next((event for event in facts.of(Restore) if event.at == resumed and len(event.keys) == 1), None)
    sources = [entry for entry, _ in origins(facts, restore)] if restore else []
    if not restore or not restore.state_site or not resumed.site or not scheduler.site or not sources:
        return None
    made = any_of(build.at.when for build in facts.of(Build) if build.value.site == scheduler.site)
    steps = ("name",) if all(at.when.implies(made) for at in passes(facts, resumed.site)) else ("name", "optional")
    names = [Part(scheduler.site, ("target", *steps))]
    names += [Part(step.at.site, ("receiver", *steps)) for step in steps_of(facts, scheduler) if step.at.site]
    saved = [item for entry in sources for item in entry.save.items if _owner(item, Scheduler) == scheduler.site]
    keys = [keys_to(item) for item in saved[:1]]
    if None in keys or any(not isinstance(item.value, State) for item in saved):
        return None
    entry = (Part(restore.state_site, ("receiver", "name")), *filter(None, keys))
    load = "{0}.load_state_dict({1}" + ("{2})" if saved else f'["{_KEY}"])')
    intents: list[Intent] = [first_of(*(Insert(resumed.site, load, (name, *entry)) for name in names))]
    if not saved:
        intents += [_add_entry(source, names) for source in sources]
    message = "Save and restore the scheduler; older checkpoints lack its key, and its settings must be plain data"
    return Fix(message, tuple(dict.fromkeys(intents)))


def _add_entry(entry: Stored[object], names: list[Part]) -> Intent:
    site = entry.item.site if entry.save.sink is Sink.TORCH else None
    return first_of(*(AddEntry(site, _KEY, "{0}.state_dict()", (name,)) for name in names if site))
