from collections.abc import Iterator

from fsdplint_rules.facts import At, Build, Facts, How, Load, Model, Optimizer, Save, Sink, Stateful, Use
from fsdplint_rules.facts.resumes import Best, Unloaded, Unsaved
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import origins, restores_of
from fsdplint_rules.repairs.restoring import restore, save_and_restore
from fsdplint_rules.resuming import Resumed, owner, resumes
from fsdplint_rules.timeline import same

_UNREAD = "is saved, but this resume does not restore it"


def check(facts: Facts) -> Iterator[Hit]:
    for run in resumes(facts):
        for kind, thing, used in _needed(run):
            if not run.may_restore(thing) and (hit := _left_out(run, kind, thing, used)):
                yield hit
        for best in facts.of(Best):
            if run.in_loop(best.at) and run.does(best.at) and not run.reads_everything():
                notes = (
                    (best.started, "it starts here in every run"),
                    (best.written, "this write depends on it"),
                    (run.load.at.site, "the resume loads here"),
                )
                yield Hit("best", best.at, notes=(*notes, *run.notes()), warning=True, assumptions=run.assumptions)
    for unloaded in facts.of(Unloaded):
        yield Hit("weights", unloaded.at, {"state": _UNREAD})
    for unsaved in facts.of(Unsaved):
        yield Hit("trainable", unsaved.at, path=unsaved.path)


def _needed(run: Resumed) -> Iterator[tuple[str, Optimizer | Model | Stateful, At]]:
    """What changes as the run trains, apart from the schedule."""
    rebuilt = [build.value for build in run.facts.of(Build) if run.in_loop(build.at)]
    for step in run.steps:
        optimizer = step.value
        has_moments = isinstance(optimizer, Optimizer) and optimizer.has_state is not False
        if isinstance(optimizer, Optimizer) and has_moments and not any(same(optimizer, each) for each in rebuilt):
            yield "optimizer", optimizer, step.at
    for use in run.facts.of(Use):
        if use.how is How.SCALE and isinstance(use.value, Stateful) and run.in_loop(use.at) and run.does(use.at):
            yield "scaler", use.value, use.at
    yield from (("weights", model, at) for model, at in _trained_weights(run))
    for save in run.saves:
        for item in save.items:
            if isinstance(model := owner(item.value), Model) and model.copy and item.when.meets(run.at.when):
                yield "average", model, save.at


def _trained_weights(run: Resumed) -> Iterator[tuple[Model, At]]:
    """Weights have many ways to come back, so they count only where they lie unread beside restored moments."""
    for moments in restores_of(run.facts, run.load):
        model = moments.target.model if isinstance(moments.target, Optimizer) and run.does(moments.at) else None
        files = [entry.save for entry, _ in origins(run.facts, moments)] if model else []
        beside = model and any(entry.save in files and entry.item.keys for entry in run.saved(model))
        if model and beside and not _may_come_from_elsewhere(run, model) and not run.reads_everything():
            yield model, moments.at


def _may_come_from_elsewhere(run: Resumed, model: Model) -> bool:
    """From another file, or through a library that builds the model."""
    loads = (each for each in run.facts.of(Load) if each.id != run.load.id and run.does(each.at))
    exports = (each for each in run.facts.of(Save) if each.sink is not Sink.TORCH)
    return model.class_name in ("", "Module") or any(loads) or any(exports)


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
        {"state": _UNREAD if saved else "is neither saved nor restored"},
        notes=notes,
        # A scaler finds its scale again after some skipped steps.
        warning=not saved or elsewhere is not None or kind == "scaler",
        fix=None if elsewhere else restore(run, thing, saved) if saved else save_and_restore(run, thing, kind),
        assumptions=(*run.assumptions, *used.assumptions),
    )
