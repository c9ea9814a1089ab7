from collections.abc import Iterator

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import At, Build, Facts, Load, Model, Prepare, Scheduler, Sink
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, MoveAfter, MoveBefore, Precondition
from fsdplint_rules.preconditions import is_in_plain_view
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.schedules import is_positioned, may_be_restored, restores
from fsdplint_rules.timeline import before, escapes, same, where_they_part

# Schedulers whose constructor writes a rate, by whether the error lasts. The others start from the rate they find.
_CERTAIN = ("LinearLR", "ConstantLR")
_LASTING = (*_CERTAIN, "SequentialLR")  # a chain's effect depends on its members
_FOR_ONE_STEP = ("LambdaLR", "OneCycleLR", "CyclicLR", "CosineAnnealingWarmRestarts")


def check(facts: Facts) -> Iterator[Hit]:
    yield from _scheduler_built_late(facts)
    yield from _loaded_before_prepare(facts)


def _scheduler_built_late(facts: Facts) -> Iterator[Hit]:
    builds = [(build.value, build.at) for build in facts.of(Build) if isinstance(build.value, Scheduler)]
    for scheduler, at in builds:
        name = scheduler.class_name or ""
        writes_rate = name in _LASTING + _FOR_ONE_STEP or name.endswith("_with_warmup")
        if not writes_rate or scheduler.keeps_rate or scheduler.optimizer is None or is_positioned(facts, scheduler):
            continue
        if at.whole and not may_be_restored(facts, scheduler, at) and not escapes(facts, scheduler):
            continue  # it begins a schedule of its own; whether that is meant is FSDP303's subject
        resumes = list(restores(facts, scheduler.optimizer))
        earlier = [resumed for resumed in resumes if before(resumed, at)]
        # The members of a chain are built first, and the chain speaks for them.
        is_member = any(
            other.class_name == "SequentialLR" and same(other.optimizer, scheduler.optimizer) and before(at, later)
            for other, later in builds
        )
        if earlier and not is_member and not any(before(at, resumed) for resumed in resumes):
            yield Hit(
                "lasting" if name in _LASTING else "one-step",
                at,
                {"name": name},
                notes=((earlier[0].site, "the optimizer is restored here"),),
                warning=name not in _CERTAIN,
                fix=_build_first(facts, scheduler, earlier[0], at),
                cause=("scheduler", scheduler.site or scheduler.id),
            )


def _build_first(facts: Facts, scheduler: Scheduler, restored: At, built: At) -> Fix | None:
    """The scheduler cannot go above a call that also makes its optimizer."""
    restoring, _ = where_they_part(restored, built)
    made = (build.at for build in facts.of(Build) if same(build.value, scheduler.optimizer))
    if any(restoring in at.chain for at in made):
        return None
    with_schedule = any_of(at.when for at in restores(facts, scheduler))
    doubt = "an optimizer that was saved without this schedule then overwrites what the scheduler set up"
    needed = Precondition((restored.when & built.when).implies(with_schedule), doubt)
    return _swap(restored, built, "Build the scheduler before the restore", needed)


def _loaded_before_prepare(facts: Facts) -> Iterator[Hit]:
    loads = [load for load in facts.of(Load) if load.sink is Sink.ACCELERATE and load.handle is not None]
    for load in loads:
        prepares = [prepare for prepare in facts.of(Prepare) if prepare.handle == load.handle]
        if any(isinstance(item.value, Model) for item in load.items) or not load.at.whole:
            continue
        later = [prepare for prepare in prepares if prepare.models and before(load.at, prepare.at)]
        if not later or any(before(prepare.at, load.at) and not prepare.complete for prepare in prepares):
            continue
        if not any(other.handle == load.handle and before(later[0].at, other.at) for other in loads):
            notes = ((later[0].at.site, "the model is prepared only here"),)
            wanted = ("more than the registered objects should be restored",) if load.items else ()
            fix = _swap(load.at, later[0].at, "Prepare first, then load")
            yield Hit("unprepared", load.at, notes=notes, fix=fix, assumptions=wanted)


def _swap(first: At, second: At, message: str, *needed: Precondition) -> Fix | None:
    early, late = where_they_part(first, second)
    if early is None or late is None:
        return None
    swap = first_of(MoveBefore(late, early), MoveAfter(early, late, restores=True))
    return Fix(message, (swap,), (is_in_plain_view((early, first), (late, second)), *needed))
