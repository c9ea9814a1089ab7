from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import At, Facts, How, Load, Model, Optimizer, Restore, Sink, Step, TrainerRun, Use
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.facts.resumes import Overwritten, SavedApart
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import load_behind
from fsdplint_rules.resuming import resumes
from fsdplint_rules.timeline import before, one_run, same, surely_together

_BOTH = "a resumed job is started with the same options as the first one"


def check(facts: Facts) -> Iterator[Hit]:
    training = (*facts.of(Step), *facts.of(Backward))
    for load, resumed, model in _restored_models(facts):
        for at, message in _writes(facts, load, model):
            stepped = any(before(resumed, step.at) and before(step.at, at) for step in training)
            if before(resumed, at) and surely_together(resumed.when, at.when) and not stepped:
                always = one_run(resumed.when).implies(one_run(at.when))
                notes = ((resumed.site, "the trained weights are restored here"),)
                # A series is read in every run, so any test here may be the one that tells a fresh start.
                if always or not load.series:
                    yield Hit(message, at, notes=notes, assumptions=() if always else (_BOTH,))
    for event in facts.of(Overwritten):
        yield Hit("changed", event.at, notes=((event.restored, "it is restored here"),), warning=True, path=event.path)
    for apart in facts.of(SavedApart):
        yield Hit("swapped", apart.at, warning=True, path=apart.path)


def _restored_models(facts: Facts) -> Iterator[tuple[Load, At, Model]]:
    for run in resumes(facts):
        trained = [step.value.model for step in run.steps if isinstance(step.value, Optimizer)]
        for restore in facts.of(Restore):
            model = restore.target
            is_trained = any(same(model, each) for each in trained)
            if restore.load == run.load.id and isinstance(model, Model) and is_trained and not model.child:
                yield run.load, replace(restore.at, when=restore.at.when & run.at.when), model
        for model in _given_models(run.load) if run.load.series else ():
            if any(same(model, each) for each in trained):
                yield run.load, run.at, model
    for load in (each for each in facts.of(Load) if each.sink is Sink.LIGHTNING):
        for fit in facts.of(TrainerRun):
            if fit.stage == "fit" and fit.model and fit.at.site == load.at.site and fit.at.order < load.at.order:
                yield load, load.at, fit.model


def _given_models(load: Load) -> list[Model]:
    """The whole models that the guard fills in place."""
    given = (item.value for item in load.items if load.sink is Sink.GUARD and item.when.meets(load.at.when))
    return [model for model in given if isinstance(model, Model) and not model.child]


def _writes(facts: Facts, load: Load, model: Model) -> Iterator[tuple[At, str]]:
    """Starting values for a model: weights from a file that is no checkpoint of this job, or an initialisation."""
    of_resumes = {run.load.id for run in resumes(facts)}
    of_resumes |= {each.load for each in facts.of(Restore) if isinstance(each.target, Optimizer) and each.load}
    of_resumes |= {each.id for each in facts.of(Load) if any(isinstance(item.value, Optimizer) for item in each.items)}
    for restore in facts.of(Restore):
        other = load_behind(facts, restore)
        foreign = other and other.id not in of_resumes and not _related(load, other)
        if foreign and same(restore.target, model) and not restore.frozen and _is_at_start(load, restore.at):
            yield restore.at, "pretrained"
    for other in facts.of(Load):
        foreign = other.id not in of_resumes and not (other.partial or other.series or _related(load, other))
        if foreign and any(same(each, model) for each in _given_models(other)) and _is_at_start(load, other.at):
            yield other.at, "pretrained"
    for use in facts.of(Use):
        if use.how is How.INITIALIZE and same(use.value, model) and _is_at_start(load, use.at):
            yield use.at, "initialised"


def _is_at_start(load: Load, at: At) -> bool:
    """Under a Trainer, only its hooks come between the restore and the training."""
    if load.sink is Sink.LIGHTNING:
        return load.at.site in at.chain and at.entry == load.at.entry
    return at.loops == load.at.loops[: len(at.loops)]


def _related(load: Load, other: Load) -> bool:
    return bool(load.path and other.path and not load.path.parts.isdisjoint(other.path.parts))
