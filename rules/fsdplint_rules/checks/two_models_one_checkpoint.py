from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Layout, Model, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Stored, stored

_FSDP = (Wrapper.FSDP1, Wrapper.FSDP2)


def check(facts: Facts) -> Iterator[Hit]:
    entries = [entry for entry in stored(facts, Model) if entry.left_to_fabric and entry.save.wrapper in _FSDP]
    for index, entry in enumerate(entries):
        earlier = [other for other in entries[:index] if _beside(entry, other)]
        sharded = [other for other in entries if _beside(entry, other) and other.value.wrapper in _FSDP]
        if entry.value.wrapper in _FSDP and any(other.value.wrapper in _FSDP for other in earlier):
            yield entry.hit("two")
        elif sharded and entry.save.layout is Layout.SHARDED and _is_unsharded(entry.value):
            yield entry.hit("unsharded")


def _is_unsharded(model: Model) -> bool:
    return model.wrapper is Wrapper.NONE and model.has_parameters is not False


def _beside(one: Stored[Model], other: Stored[Model]) -> bool:
    return one.save is other.save and one.item.keys != other.item.keys and one.at.when.meets(other.at.when)
