from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Model, Optimizer, Restore, Scheduler, Sink, Stateful
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Pair, Stored, overlap, readers, reads_of, rejecting_reader, restores_of, stored
from fsdplint_rules.repairs.to_state import save_state_instead
from fsdplint_rules.timeline import before, same
from fsdplint_rules.wording import noun

_Entry = Stored[Optimizer | Scheduler | Stateful]


def check(facts: Facts) -> Iterator[Hit]:
    entries: list[_Entry] = [*stored(facts, Optimizer), *stored(facts, Scheduler), *stored(facts, Stateful)]
    for entry in entries:
        kind = noun(entry.value)
        if entry.nested:
            yield entry.hit("nested", warning=entry.save.sink is Sink.DCP, kind=kind)
        elif entry.left_to_fabric and not isinstance(entry.value, Optimizer):
            yield entry.hit("old-fabric", fix=save_state_instead(facts, entry), kind=kind)
        elif entry.pickled and not entry.item.hparam and (hit := _pickled(facts, entry, kind)):
            yield hit


def _pickled(facts: Facts, entry: _Entry, kind: str) -> Hit | None:
    value = entry.value
    unpicklable = isinstance(value, Optimizer) and value.framework is Framework.FABRIC
    fix = save_state_instead(facts, entry, fails=unpicklable)
    if unpicklable:
        return entry.hit("wrapper", fix=fix)
    if found := rejecting_reader(facts, entry):
        note = (found.load.at.site, "this load rejects it")
        return entry.hit("rejected", note, fix=fix, assumptions=found.assumptions, kind=kind)
    optimizer = value.optimizer if isinstance(value, Scheduler) else value
    model = optimizer.model if isinstance(optimizer, Optimizer) else None
    if model is not None and model.wrapper is not None and model.wrapper.sharded:
        return entry.hit("shards", fix=fix, kind=kind)
    pairs = readers(facts, entry.save)
    if not pairs:
        # An object of the user's own may well be meant to travel whole.
        plain = isinstance(value, Stateful) and value.kind == "object"
        return None if plain else entry.hit("fragile", warning=True, fix=fix, kind=kind)
    if isinstance(value, Stateful) or _travels_with_model(entry, model):
        return None
    for found in pairs:
        if _is_used_as_object(facts, entry, found):
            note = (found.load.at.site, "a copy is loaded here")
            return entry.hit("detached", note, fix=fix, assumptions=found.assumptions, kind=kind)
    return None


def _travels_with_model(entry: _Entry, model: Model | None) -> bool:
    """One pickle keeps the copy of the optimizer bound to the copy of the model."""
    modules = [item.value for item in entry.save.items if isinstance(item.value, Model)]
    return any(model is None or same(module, model) for module in modules)


def _is_used_as_object(facts: Facts, entry: _Entry, found: Pair) -> bool:
    keys, load = entry.item.keys, found.load
    if any(restore.keys == keys for restore in restores_of(facts, load)):
        return True
    takes_state = any(
        type(restore.target) is type(entry.value) and before(load.at, restore.at) for restore in facts.of(Restore)
    )
    return not takes_state and (
        not keys or any(read.keys and overlap(read.keys, keys) for read in reads_of(facts, load))
    )
