from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Load, Model, Save, Sink, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.payloads import Stored, readers, rejecting_reader, stored
from fsdplint_rules.repairs.hyperparameters import argument_name, leave_out
from fsdplint_rules.repairs.to_state import save_state_instead
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, Model):
        on_purpose = entry.save.unrestricted and not (entry.value.wrapper and entry.value.wrapper.sharded)
        if entry.pickled and not on_purpose and (hit := _judge(facts, entry)):
            yield hit


def _judge(facts: Facts, entry: Stored[Model]) -> Hit | None:
    model, hparam = entry.value, entry.item.hparam
    if hparam and model.has_parameters is False:
        return None
    fix = leave_out(facts, entry, {argument_name(entry): model.site}) if hparam else save_state_instead(facts, entry)
    if failure := _sharded_failure(model):
        return entry.hit(failure, *wrap_notes(model), fix=fix, wrapper=model.wrapper)
    if entry.nested:
        return entry.hit("nested", warning=entry.save.sink is Sink.DCP)
    if found := rejecting_reader(facts, entry):
        note = (found.load.at.site, "this load rejects it")
        return entry.hit("rejected", note, fix=fix, assumptions=found.assumptions)
    expected = any(_expects_objects(found.load) for found in readers(facts, entry.save))
    cloned = any(_is_round_trip(entry.save, load) for load in facts.of(Load))
    return None if hparam or expected or cloned else entry.hit("fragile", warning=True, fix=fix)


def _expects_objects(load: Load) -> bool:
    """For `torch.load`, `weights_only` is None under `safe_globals`, or when the program leaves it to an option."""
    return load.weights_only is False or (load.weights_only is None and load.sink is Sink.TORCH)


def _is_round_trip(save: Save, load: Load) -> bool:
    """One function writes it to a buffer and reads it back, as a way to copy it."""
    buffered = save.path is None and load.path is not None and load.path.nameless
    return buffered and load.weights_only is False and load.at.chain == save.at.chain


def _sharded_failure(model: Model) -> str | None:
    if model.wrapper is None or not model.wrapper.sharded or model.has_parameters is False:
        return None
    if model.wrapper is Wrapper.FSDP2:
        return "slices" if model.child or model.tensor_parallel else "fsdp2"
    if model.wrapper.flat and (model.nested or not model.bypassed):
        return "fsdp1"
    return None if model.gathered else "slices"
