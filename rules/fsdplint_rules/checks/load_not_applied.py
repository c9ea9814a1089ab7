from collections.abc import Iterator

from fsdplint_rules.facts import (
    Facts,
    Item,
    Layout,
    Load,
    Model,
    Optimizer,
    Plain,
    Restore,
    Scheduler,
    Sink,
    State,
    Stateful,
    TrainerRun,
)
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.payloads import overlap, reads_of, rebuilds_module, restores_of, stored
from fsdplint_rules.repairs.applying import apply_template, pass_object, restore_separately
from fsdplint_rules.timeline import before, escapes, same
from fsdplint_rules.wording import noun


def check(facts: Facts) -> Iterator[Hit]:
    for load in facts.of(Load):
        # On the class, and with no training after it, the call only tests that the file loads.
        trains = any(before(load.at, each.at) for each in facts.of(TrainerRun)) if load.result_dropped else False
        if load.result_dropped and rebuilds_module(load) and (load.on_instance or trains):
            yield Hit("dropped", load.at, fix=_assign_back(load))
        for item in load.items:
            if item.inside or not item.when.meets(load.at.when):
                continue
            if load.sink is Sink.DCP:
                yield from _left_in_template(facts, load, item)
            elif load.sink is Sink.FABRIC and len(item.keys) == 1:
                yield from _throwaway(facts, load, item)
                yield from _skipped(facts, load, item)


def _assign_back(load: Load) -> Fix | None:
    if load.at.site is None or not load.on_instance:
        return None
    call, model = Part(load.at.site, ("alone",)), Part(load.at.site, ("receiver", "name"))
    rebuild = Replace(call, "{0} = type({0}).load_from_checkpoint({1})", (model, Part(load.at.site, ("arguments",))))
    return Fix("Keep the module that it builds; other references still lead to the old one", (rebuild,))


def _hit(message: str, load: Load, item: Item, kind: str, fix: Fix | None, warning: bool = False) -> Hit:
    notes = ((load.at.site, "it is loaded here"),)
    cause = ("template", item.site or load.at.site, item.keys)
    return Hit(message, load.at, {"kind": kind}, item.site, notes, warning, item.path, fix, cause)


def _is_read(facts: Facts, load: Load, item: Item) -> bool:
    uses = [*(read.keys for read in reads_of(facts, load)), *(restore.keys for restore in _by_hand(facts, load))]
    return any(overlap(keys, item.keys) for keys in uses)


def _by_hand(facts: Facts, load: Load) -> list[Restore]:
    return [restore for restore in restores_of(facts, load) if restore.via != "framework"]


def _restored_later(facts: Facts, load: Load, value: object) -> bool:
    return any(
        restore.via != "framework"
        and before(load.at, restore.at)
        and (same(restore.target, value) or same(restore.state, value))
        for restore in facts.of(Restore)
    )


def _left_in_template(facts: Facts, load: Load, item: Item) -> Iterator[Hit]:
    state = item.value
    if not isinstance(state, State) or state.owner is None:
        return
    if isinstance(state.owner, Model) and state.live is not False:
        return  # its tensors are the model's own, so they load in place
    saved_on = any(same(entry.value, state) and before(load.at, entry.at) for entry in stored(facts, State))
    restored = _restored_later(facts, load, state) or _restored_later(facts, load, state.owner)
    if saved_on or restored or _is_read(facts, load, item) or escapes(facts, state):
        return
    partly = isinstance(state.owner, Optimizer) and state.live is not False
    fix = apply_template(facts, load, item, state)
    yield _hit("settings" if partly else "template", load, item, noun(state.owner), fix, warning=partly)


def _throwaway(facts: Facts, load: Load, item: Item) -> Iterator[Hit]:
    value = item.value
    if not isinstance(value, State | Plain) or value == Plain("value") or _is_read(facts, load, item):
        return
    if isinstance(value, State):
        yield _hit("snapshot", load, item, noun(value.owner), pass_object(facts, load, item))
    else:
        # A number that nothing reads may be there only to be saved again.
        yield _hit(
            "plain", load, item, value.type_name, pass_object(facts, load, item), warning=value.type_name != "dict"
        )


def _skipped(facts: Facts, load: Load, item: Item) -> Iterator[Hit]:
    value = item.value
    if load.layout is not Layout.SHARDED or _restored_later(facts, load, value):
        return
    if isinstance(value, Scheduler | Stateful):
        yield _hit("skipped", load, item, noun(value), restore_separately(facts, load, item))
