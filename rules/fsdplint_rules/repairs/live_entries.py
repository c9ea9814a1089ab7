"""Hands Fabric the objects themselves in place of their state dicts."""

from __future__ import annotations

from fsdplint_rules.facts import Facts, Item, Model, Optimizer, Save, State, Wrapper
from fsdplint_rules.intents import Fix
from fsdplint_rules.payloads import overlap, readers, reads_of
from fsdplint_rules.preconditions import is_read_in_view, shares_a_reader
from fsdplint_rules.repairs.parts import drop_state_dict


def pass_objects(facts: Facts, save: Save) -> Fix | None:
    items = [item for item in save.items if _is_snapshot(item)]
    loads = [found.load for found in readers(facts, save)]
    for load in loads:
        if any(overlap(read.keys, item.keys) for read in reads_of(facts, load) for item in items):
            return None
    templates = [item for load in loads for item in load.items if _is_snapshot(item)]
    if templates and shares_a_reader(facts, save):
        return None
    intents = tuple(dict.fromkeys(drop_state_dict(item.site) for item in (*items, *templates) if item.site))
    both_sides = is_read_in_view(facts, save, "the load must pass them too")
    return Fix("Pass the objects themselves", intents, (both_sides,)) if intents else None


def _is_snapshot(item: Item) -> bool:
    """Of an object that Fabric has set up. It would take any other optimizer for one of the sharded model."""
    owner = item.value.owner if isinstance(item.value, State) else None
    model = owner.model if isinstance(owner, Optimizer) else owner
    return len(item.keys) == 1 and isinstance(model, Model) and model.wrapper not in (None, Wrapper.NONE)
