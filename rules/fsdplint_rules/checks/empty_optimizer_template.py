from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Item, Load, Optimizer, Restore, Sink, Snapshot, State
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Intent, Part, Replace
from fsdplint_rules.payloads import pair, stored
from fsdplint_rules.repairs.parts import dcp, model_of
from fsdplint_rules.timeline import before, same


def check(facts: Facts) -> Iterator[Hit]:
    for load in facts.of(Load):
        for item in load.items if load.sink is Sink.DCP else ():
            optimizer = _raw_optimizer(item)
            if optimizer and item.when.meets(load.at.when) and _is_empty(facts, optimizer, load):
                yield Hit(
                    "empty",
                    load.at,
                    site=item.site,
                    notes=((load.at.site, "it is loaded here"), (optimizer.site, "the optimizer is new")),
                    path=item.path,
                    fix=_use_converters(facts, load, item, optimizer),
                    cause=("template", item.site or load.at.site, item.keys),
                    assumptions=() if optimizer.has_state else ("this optimizer keeps state",),
                )


def _raw_optimizer(item: Item) -> Optimizer | None:
    value = item.value
    owner = value.owner if isinstance(value, State) and value.source == "state_dict" else value
    return owner if isinstance(owner, Optimizer) else None


def _is_empty(facts: Facts, optimizer: Optimizer, load: Load) -> bool:
    # The getters make the state that a first step would.
    filled = [
        *(
            event.at
            for event in facts.of(Snapshot)
            if event.state.source == "getter" and same(event.state.owner, optimizer)
        ),
        *(event.at for event in facts.of(Restore) if same(event.target, optimizer) and event.load != load.id),
    ]
    return (
        optimizer.stepped is False
        and optimizer.has_state is not False
        and not any(before(at, load.at) for at in filled)
    )


def _use_converters(facts: Facts, load: Load, item: Item, optimizer: Optimizer) -> Fix | None:
    saved = [
        entry.item
        for entry in stored(facts, object)
        if entry.item.keys == item.keys and _raw_optimizer(entry.item) and pair(facts, entry.save, load)
    ]
    getters = [_getter(one) for one in (item, *saved)]
    restores = [event.at for event in facts.of(Restore) if same(event.target, optimizer) and before(load.at, event.at)]
    if optimizer.site is None or not restores or None in getters:
        return None
    intents: list[Intent] = list(filter(None, getters))
    for at in restores:
        if at.site is not None:
            live = Part(at.site, ("call:load_state_dict", "receiver"))
            parts = (model_of(optimizer.site), live, Part(at.site, ("0:state_dict",)))
            intents.append(Replace(Part(at.site), dcp("set_optimizer_state_dict") + "({0}, {1}, {2})", parts, at))
    message = "Use DCP's getter and setter on both sides; the keys become names, so older checkpoints no longer match"
    return Fix(message, tuple(dict.fromkeys(intents)))


def _getter(item: Item) -> Intent | None:
    state = item.value
    if (
        not isinstance(state, State)
        or not state.taken
        or not state.taken.site
        or not state.owner
        or not state.owner.site
    ):
        return None
    parts = (model_of(state.owner.site), Part(state.taken.site, ("call:state_dict", "only:", "receiver")))
    return Replace(Part(state.taken.site), dcp("get_optimizer_state_dict") + "({0}, {1})", parts, state.taken)
