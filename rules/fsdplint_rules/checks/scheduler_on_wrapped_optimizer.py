from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Load, Optimizer, Scheduler, Sink, Step
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import stored
from fsdplint_rules.repairs.to_state import save_state_instead
from fsdplint_rules.timeline import same, together


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, Scheduler):
        framework = _framework(entry.value)
        note = (entry.value.site, "the scheduler is built on the wrapper here")
        if framework is Framework.FABRIC and entry.pickled:
            advice = "Give it a top-level key" if entry.nested else "Save its `state_dict()` instead"
            yield entry.hit("fabric", note, fix=save_state_instead(facts, entry, fails=True), advice=advice)
        elif framework is Framework.FABRIC and entry.left_to_fabric:
            yield entry.hit("old-fabric", note, fix=save_state_instead(facts, entry, fails=True))
        elif framework is Framework.ACCELERATE and entry.pickled:
            yield entry.hit("accelerate", note, fix=save_state_instead(facts, entry))
    yield from _resumed_wrongly(facts)


def _framework(scheduler: Scheduler) -> Framework | None:
    return scheduler.optimizer.framework if scheduler.optimizer else None


def _resumed_wrongly(facts: Facts) -> Iterator[Hit]:
    for load in facts.of(Load):
        optimizers = [item.value for item in load.items if isinstance(item.value, Optimizer)]
        for step in facts.of(Step) if load.sink is Sink.FABRIC else ():
            scheduler = step.value
            if not isinstance(scheduler, Scheduler) or _framework(scheduler) is not Framework.FABRIC:
                continue
            if any(same(scheduler.optimizer, other) for other in optimizers) and together(load.at.when, step.at.when):
                yield Hit("resume", load.at, notes=((scheduler.site, "the scheduler is built on the wrapper here"),))
