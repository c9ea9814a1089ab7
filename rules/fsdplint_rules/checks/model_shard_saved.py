from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import Facts, Layout, Model, Sink, State, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Stored, stored
from fsdplint_rules.repairs.gathering import gather_instead
from fsdplint_rules.repairs.live_entries import pass_objects
from fsdplint_rules.shards import hidden_from_fabric, loses_shards
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, State):
        state, save = entry.value, entry.save
        model = state.owner
        if model is None and state.layout is Layout.SHARDED and loses_shards(facts, entry):
            yield entry.hit("sharded")
        if not isinstance(model, Model):
            continue
        if hidden_from_fabric(entry) and not any(isinstance(item.value, Model) for item in save.items):
            if model.wrapper is not None and model.wrapper.sharded:
                hit = entry.hit("fabric", *wrap_notes(model), fix=pass_objects(facts, save))
                yield replace(hit, cause=("fabric", save.at.site))
        elif loses_shards(facts, entry):
            notes = (
                (state.taken.site if state.taken else None, "this gives one rank's part"),
                (save.layout_site, "this setting leaves the weights in parts"),
            )
            yield entry.hit(_message(entry, model), *notes, *wrap_notes(model), fix=gather_instead(facts, entry))


def _message(entry: Stored[State], model: Model) -> str:
    if model.wrapper is Wrapper.ZERO3:
        return "zero3"
    if entry.value.layout is Layout.FLAT:
        return "flat"
    if entry.save.sink is Sink.TENSORS:
        return "pretrained" if "save_pretrained" in entry.save.call else "tensors"
    return "sharded"
