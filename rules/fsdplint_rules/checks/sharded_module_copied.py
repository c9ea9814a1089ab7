from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, Model, TrainerBuilt, Use, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    for use in facts.of(Use):
        if use.how is How.COPY and isinstance(use.value, Model) and (message := _failure(use.value)):
            yield Hit(message, use.at, notes=wrap_notes(use.value))
    for trainer in facts.of(TrainerBuilt):
        if (trainer.averaging or trainer.averaging_name) and trainer.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2):
            values = {"name": trainer.averaging_name or "WeightAveraging"}
            notes = ((trainer.at.site, "this Trainer shards the model"),)
            yield Hit("callback", trainer.at, values, trainer.averaging, notes)


def _failure(model: Model) -> str | None:
    if model.wrapper is None or model.has_parameters is False:
        return None
    if model.wrapper is Wrapper.FSDP2:
        # A layer that is no unit of its own only holds DTensors, which copy.
        return None if model.child or model.tensor_parallel else "fsdp2"
    if not model.wrapper.flat or (model.gathered and model.bypassed):
        return None
    return "inner" if model.bypassed else "fsdp1"
