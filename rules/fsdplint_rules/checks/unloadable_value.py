from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Foreign, Model, Sink
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Intent, Part, Require
from fsdplint_rules.payloads import (
    Stored,
    alternatives,
    is_container_elsewhere,
    readers,
    reads_of,
    restricted_reader,
    stored,
)
from fsdplint_rules.preconditions import has_no_working_reader, shares_a_reader
from fsdplint_rules.repairs.hyperparameters import argument_name, leave_out
from fsdplint_rules.repairs.parts import rewrite

_READERS = "readers elsewhere get it too"
_PATH = ("str({0})", "{{pathlib.Path}}({0})")
# By class name: how to make the value plain, and how a reader gets it back.
_CONVERSIONS: dict[str, tuple[str, str | None]] = {
    "TorchVersion": ("str({0})", None),
    "Namespace": ("vars({0})", "{{argparse.Namespace}}(**{0})"),
    "SimpleNamespace": ("vars({0})", "{{types.SimpleNamespace}}(**{0})"),
    "Path": _PATH,
    "PosixPath": _PATH,
    "float32": ("float({0})", None),
    "float64": ("float({0})", None),
    "int64": ("int({0})", None),
}


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, Foreign):
        if hit := _judge(facts, entry, entry.value.type_name):
            yield hit
    for module in stored(facts, Model):
        if module.item.hparam and (hit := _judge(facts, module, "torch.nn.Module")):
            yield hit


def _judge(facts: Facts, entry: Stored[object], type_name: str) -> Hit | None:
    sink = entry.save.sink
    if isinstance(entry.value, Foreign) and not entry.value.pickles and sink is not Sink.GUARD:
        return entry.hit("unpicklable", type=type_name)
    if found := restricted_reader(facts, entry):
        load = found.load
        message = "explicit" if load.explicit else "default" if load.sink is Sink.TORCH else "lightning"
        note, fix = (load.at.site, "this load rejects it"), _fix(facts, entry, type_name)
        return entry.hit(message, note, fix=fix, assumptions=found.assumptions, type=type_name)
    if sink is Sink.GUARD and isinstance(entry.value, Foreign):
        return entry.hit("guard", type=type_name)
    if sink in (Sink.TORCH, Sink.FABRIC, Sink.LIGHTNING) and not readers(facts, entry.save):
        return entry.hit("unread", warning=True, type=type_name)
    return None


def _fix(facts: Facts, entry: Stored[object], type_name: str) -> Fix | None:
    item = entry.item
    if item.hparam:
        return leave_out(facts, entry, {argument_name(entry): None})
    conversion = _CONVERSIONS.get(type_name.rpartition(".")[2])
    alike = all(other.value == entry.value for other in alternatives(facts, item))
    alike = alike and not is_container_elsewhere(facts, entry)
    if item.site is None or conversion is None or item.reused or not alike or not entry.has_own_expression:
        return None
    to_plain, from_plain = conversion
    if from_plain and shares_a_reader(facts, entry.save):
        return None
    intents: list[Intent] = [rewrite(item.site, to_plain, "for:save")]
    if type_name.endswith("Namespace") and isinstance(entry.value, Foreign):
        # `vars` converts only the outside, so the load would still reject what is in it.
        held = [other.value for other in alternatives(facts, item) if isinstance(other.value, Foreign)]
        if any(each.holds_objects for each in held):
            return None
        homes = (item.site, *(each.site for each in held if each.site))
        intents += [Require(Part(site, ("plain options",))) for site in homes]
    for found in readers(facts, entry.save) if from_plain else ():
        reads = [read.at.site for read in reads_of(facts, found.load) if read.keys == item.keys]
        # `get` may give None or a default in place of the entry.
        sites, steps = (reads, ["subscript"]) if item.keys else ([found.load.at.site], [])
        intents += [rewrite(site, from_plain, *steps) for site in sites if site and from_plain]
    # A version is a string already, and only compares in another way.
    needed = [has_no_working_reader(facts, entry, _READERS)] if type_name.endswith("TorchVersion") else []
    return Fix(
        "Save plain data" if needed else f"Save plain data; {_READERS}", tuple(dict.fromkeys(intents)), (*needed,)
    )
