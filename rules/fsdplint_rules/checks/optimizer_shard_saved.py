from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import Facts, Layout, Optimizer, Sink, State
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import stored
from fsdplint_rules.repairs.live_entries import pass_objects
from fsdplint_rules.shards import hidden_from_fabric, loses_shards
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, State):
        state, save = entry.value, entry.save
        optimizer = state.owner
        if not isinstance(optimizer, Optimizer) or optimizer.has_state is False or state.layout is Layout.FULL:
            continue
        notes = wrap_notes(optimizer.model)
        if hidden_from_fabric(entry):
            hit = entry.hit("fabric", *notes, fix=pass_objects(facts, save))
            yield replace(hit, cause=("fabric", save.at.site))
        elif loses_shards(facts, entry):
            taken = (state.taken.site if state.taken else None, "this gives one rank's part")
            yield entry.hit("one-file" if save.sink is Sink.TORCH else "replicas", taken, *notes)
