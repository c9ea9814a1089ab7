from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Model, TrainerBuilt, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Stored, stored
from fsdplint_rules.repairs.hyperparameters import argument_name, leave_out
from fsdplint_rules.wording import listing, wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    entries = [entry for entry in stored(facts, Model) if entry.item.hparam and entry.pickled and _wrapper(entry)]
    for entry in entries:
        model = entry.value
        beside = [other for other in entries if other.item.site == entry.item.site]
        arguments = {argument_name(other): other.value.site if len(other.item.keys) == 2 else None for other in beside}
        if _wrapper(entry) is Wrapper.FSDP2:
            message = "fsdp2"
        else:
            message = "flat" if model.nested is False or _wrapper(entry) is Wrapper.ZERO3 else "policy"
        fix = leave_out(facts, entry, arguments)
        yield entry.hit(message, *wrap_notes(model), fix=fix, names=listing(arguments), ignore=list(arguments))
    if facts.job.has_lightning_module is False:
        for trainer in facts.of(TrainerBuilt):
            if trainer.custom_policy and trainer.wrapper is Wrapper.FSDP1:
                yield Hit("fragment", trainer.at, notes=((trainer.policy_site, "the wrap policy"),), warning=True)


def _wrapper(entry: Stored[Model]) -> Wrapper | None:
    """What shards the recorded module, if anything."""
    wrapper = entry.value.wrapper or entry.save.wrapper
    return wrapper if wrapper and wrapper.sharded and entry.value.has_parameters is not False else None
