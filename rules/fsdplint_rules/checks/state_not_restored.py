from collections.abc import Iterator

from fsdplint_rules.facts import At, Build, Facts, How, Model, Optimizer, Stateful, Use
from fsdplint_rules.facts.resumes import Best, Unsaved
from fsdplint_rules.findings import Hit
from fsdplint_rules.repairs.restoring import restore, save_and_restore
from fsdplint_rules.resuming import Resumed, owner, resumes
from fsdplint_rules.timeline import same


def check(facts: Facts) -> Iterator[Hit]:
    for run in resumes(facts):
        for kind, thing, used in _needed(run):
            if not run.may_restore(thing) and (hit := _left_out(run, kind, thing, used)):
                yield hit
        for best in facts.of(Best):
            if run.in_loop(best.at) and run.does(best.at) and not run.reads_everything():
                notes = ((best.written, "this write depends on it"), (run.load.at.site, "the resume loads here"))
                yield Hit("best", best.at, notes=(*notes, *run.notes()), warning=True, assumptions=run.assumptions)
    for unsaved in facts.of(Unsaved):
        yield Hit("trainable", unsaved.at, path=unsaved.path)


def _needed(run: Resumed) -> Iterator[tuple[str, Optimizer | Model | Stateful, At]]:
    """What changes as the run trains, apart from the model and the schedule."""
    rebuilt = [build.value for build in run.facts.of(Build) if run.in_loop(build.at)]
    for step in run.steps:
        optimizer = step.value
        has_moments = isinstance(optimizer, Optimizer) and optimizer.has_state is not False
        if isinstance(optimizer, Optimizer) and has_moments and not any(same(optimizer, each) for each in rebuilt):
            yield "optimizer", optimizer, step.at
    for use in run.facts.of(Use):
        if use.how is How.SCALE and isinstance(use.value, Stateful) and run.in_loop(use.at) and run.does(use.at):
            yield "scaler", use.value, use.at
    for save in run.saves:
        for item in save.items:
            if isinstance(model := owner(item.value), Model) and model.copy and item.when.meets(run.at.when):
                yield "average", model, save.at


def _left_out(run: Resumed, kind: str, thing: Optimizer | Model | Stateful, used: At) -> Hit | None:
    saved = run.saved(thing)
    if not saved and not run.surely_unsaved(thing):
        return None
    # Where another way to start does restore it, this way may leave it out on purpose.
    elsewhere = next(run.restorations(thing), None)
    notes = (
        (thing.site, "it is built here"),
        *((entry.item.site or entry.save.at.site, "it is saved here") for entry in saved),
        *((save.at.site, "this save lacks it") for save in run.saves if all(save != each.save for each in saved)),
        (elsewhere.site if elsewhere else None, "only this other way to start restores it"),
        *run.notes(),
    )
    return Hit(
        kind,
        run.at,
        {"state": "is saved, but this resume does not restore it" if saved else "is neither saved nor restored"},
        notes=notes,
        # A scaler finds its scale again after some skipped steps.
        warning=not saved or elsewhere is not None or kind == "scaler",
        fix=None if elsewhere else restore(run, thing, saved) if saved else save_and_restore(run, thing, kind),
        assumptions=(*run.assumptions, *used.assumptions),
    )
