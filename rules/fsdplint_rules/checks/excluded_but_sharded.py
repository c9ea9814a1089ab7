from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import At, Facts, How, Ignored, Parameter, Use
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import stored
from fsdplint_rules.shards import root_is_left_gathered
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    for use in facts.of(Use):
        if use.how is How.READ and isinstance(use.value, Parameter):
            yield from _read(use.value, use.at)
        elif use.how is How.FORWARD and isinstance(use.value, Parameter):
            model = use.value.model
            if model and not root_is_left_gathered(facts, model, use.at):
                yield from (replace(hit, message="called") for hit in _read(use.value, use.at))
    for entry in stored(facts, Parameter):
        yield from (replace(hit, path=entry.item.path) for hit in _read(entry.value, entry.at))
    for layer in facts.of(Ignored):
        if layer.trains:
            yield Hit("trains", layer.at, {"name": layer.name}, notes=wrap_notes(layer.model), path=layer.path)


def _read(parameter: Parameter, at: At) -> Iterator[Hit]:
    model = parameter.model
    if parameter.excluded and model and model.wrapper and model.wrapper.sharded and not model.gathered:
        notes = ((parameter.excluded_site, "this only keeps it from being a unit of its own"), *wrap_notes(model))
        cause = ("excluded", parameter.excluded_site or model.id, parameter.name)
        yield Hit("read", at, {"name": parameter.name}, notes=notes, cause=cause)
