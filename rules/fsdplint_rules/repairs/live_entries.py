"""Hands Fabric the objects themselves in place of their state dicts."""

from __future__ import annotations

from fsdplint_rules.facts import Facts, Item, Model, Optimizer, Save, State
from fsdplint_rules.intents import Fix
from fsdplint_rules.payloads import overlap, readers, reads_of
from fsdplint_rules.repairs.parts import drop_state_dict


def pass_objects(facts: Facts, save: Save) -> Fix | None:
    items = [item for item in save.items if _is_snapshot(item)]
    loads = [found.load for found in readers(facts, save)]
    for load in loads:
        if any(overlap(read.keys, item.keys) for read in reads_of(facts, load) for item in items):
            return None
    items += [item for load in loads for item in load.items if _is_snapshot(item)]
    intents = tuple(dict.fromkeys(drop_state_dict(item.site) for item in items if item.site))
    message = "Pass the objects themselves" + ("" if loads else "; the load must pass them too")
    return Fix(message, bool(loads), intents) if intents else None


def _is_snapshot(item: Item) -> bool:
    return len(item.keys) == 1 and isinstance(item.value, State) and isinstance(item.value.owner, Model | Optimizer)
