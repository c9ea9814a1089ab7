from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, Layout, Load, Model, Optimizer, Restore, Scheduler, Sink, State, Tie, Use
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import stored
from fsdplint_rules.repairs.to_state import save_state_instead
from fsdplint_rules.timeline import before, same


def check(facts: Facts) -> Iterator[Hit]:
    yield from _tied_sharded_load(facts)
    yield from _gather_on_one_rank(facts)
    yield from _cyclic_scheduler(facts)


def _tied_sharded_load(facts: Facts) -> Iterator[Hit]:
    loads = [(event.target, event.at) for event in facts.of(Restore) if event.expects is Layout.SHARDED]
    for load in facts.of(Load):
        if load.sink is Sink.DCP:
            states = [item.value for item in load.items if isinstance(item.value, State)]
            loads += [(state.owner, load.at) for state in states if state.layout is Layout.SHARDED]
    for tie in facts.of(Tie):
        found = [
            at for model, at in loads if isinstance(model, Model) and same(model, tie.model) and before(tie.at, at)
        ]
        if found and tie.model.wrapper and tie.model.wrapper.flat:
            last = max(found, key=lambda at: at.order)
            yield Hit("tied", last, {"name": tie.names[1]}, notes=((tie.tie_site, "they are tied here"),))


def _gather_on_one_rank(facts: Facts) -> Iterator[Hit]:
    for use in facts.of(Use) if facts.job.world_size == 1 else ():
        if use.how is How.GATHER_OPTIMIZER and not (isinstance(use.value, Optimizer) and use.value.stepped is False):
            yield Hit("gather", use.at)


def _cyclic_scheduler(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, Scheduler):
        if entry.value.class_name == "CyclicLR" and entry.pickled:
            yield entry.hit("cyclic", fix=save_state_instead(facts, entry, fails=True))
    for snapshot in stored(facts, State):
        if isinstance(snapshot.value.owner, Scheduler) and snapshot.value.owner.class_name == "CyclicLR":
            yield snapshot.hit("cyclic-state")
