from collections.abc import Iterator

from fsdplint_rules import heuristics
from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import (
    At,
    Collective,
    Facts,
    How,
    Load,
    Model,
    Prepare,
    Pretrained,
    Restore,
    Sink,
    Use,
    Wrap,
    Wrapper,
)
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Hoist
from fsdplint_rules.timeline import before, can_follow, escapes, same, training_steps
from fsdplint_rules.wording import who, wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    loads = list(_weight_loads(facts))
    for model, at in loads:
        if not at.when.by_rank:
            continue
        loaded = any_of(other.when for one, other in loads if same(one, model) and other.order >= at.order)
        loaded |= any_of(other.when for one, other in loads if same(one, model) and other.when.by_rank)
        left_out = at.when.on_some_rank & ~loaded
        if left_out.possible and not _broadcast_later(facts, model, at):
            yield from _diverges(facts, model, at)
    yield from _never_prepared(facts)


def _weight_loads(facts: Facts) -> Iterator[tuple[Model, At]]:
    for restore in facts.of(Restore):
        if isinstance(restore.target, Model) and not restore.broadcast:
            yield restore.target, restore.at
    for load in facts.of(Load):
        if load.sink in (Sink.ACCELERATE, Sink.DEEPSPEED):
            yield from ((item.value, load.at) for item in load.items if isinstance(item.value, Model))


def _broadcast_later(facts: Facts, model: Model, at: At) -> bool:
    sent = [restore.at for restore in facts.of(Restore) if restore.broadcast and same(restore.target, model)]
    sent += [use.at for use in facts.of(Use) if use.how is How.ESCAPE and same(use.value, model)]
    steps = [step.at for step in training_steps(facts, model.id) if before(at, step.at)]
    broadcasts = (event.at for event in facts.of(Collective) if event.op.startswith(("broadcast", "distribute_tensor")))

    def in_time(other: At) -> bool:
        return before(at, other) and not any(before(step, other) for step in steps)

    return any(map(in_time, sent)) or heuristics.BROADCAST_SENDS_WEIGHTS(any(map(in_time, broadcasts)))


def _diverges(facts: Facts, model: Model, at: At) -> Iterator[Hit]:
    values = {"ranks": who(at.when)}
    message = "Load on every rank; each needs the file, and memory for it"
    fix = Fix(message, (Hoist(at.site, at.guards),)) if at.site else None
    if model.wrapper is Wrapper.NONE:
        wraps = [wrap for wrap in facts.of(Wrap) if same(wrap.model, model) and before(at, wrap.at)]
        for wrap in wraps:
            if wrap.syncs is False and wrap.model.wrapper and wrap.model.wrapper.sharded:
                notes = ((wrap.at.site, "this shards each rank's own weights"),)
                yield Hit("sharded", at, values, notes=notes, fix=fix, assumptions=wrap.at.assumptions)
    # Loading on one rank for a last evaluation is fine.
    trains_on = any(can_follow(at, step.at) for step in training_steps(facts, model.id))
    if model.wrapper in (Wrapper.DDP, Wrapper.FSDP2) and trains_on:
        yield Hit("wrapped", at, values, notes=wrap_notes(model), fix=fix)


def _never_prepared(facts: Facts) -> Iterator[Hit]:
    prepares = facts.of(Prepare)
    prepared = [*(wrap.model for wrap in facts.of(Wrap)), *(model for event in prepares for model in event.models)]
    for event in facts.of(Pretrained):
        model = event.model
        if not event.ram_efficient or not event.at.whole or not all(prepare.complete for prepare in prepares):
            continue
        if (
            not event.at.when.by_rank
            and not any(same(other, model) for other in prepared)
            and not escapes(facts, model)
        ):
            yield Hit("ram-efficient", event.at, notes=((event.setting_site, "only rank 0 reads the weights"),))
