from collections.abc import Iterator
from typing import TypeGuard

from fsdplint_rules.facts import Facts, Framework, How, Layout, Model, Parameter, Restore, Sink, State, Use, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Enclose, Fix, Part, Replace
from fsdplint_rules.payloads import Stored, load_behind, one_file, shared, stored
from fsdplint_rules.repairs.gathering import gather_instead
from fsdplint_rules.shards import hidden_from_fabric, loses_shards, root_is_left_gathered
from fsdplint_rules.wording import wrap_notes

_ROOT_OWNS_PARAMETERS = "some parameter belongs to no nested FSDP unit"
_SUMMON = "with {{torch.distributed.fsdp.FullyShardedDataParallel}}.summon_full_params({0}, recurse=False):"


def check(facts: Facts) -> Iterator[Hit]:
    yield from _saved(facts)
    yield from _loaded(facts)
    yield from _used(facts)


def _is_flat(model: object) -> TypeGuard[Model]:
    return isinstance(model, Model) and model.wrapper is not None and model.wrapper.flat and not model.gathered


def _saved(facts: Facts) -> Iterator[Hit]:
    for entry in stored(facts, State):
        state = entry.value
        if state.layout is Layout.FLAT and _went_around(entry) and loses_shards(facts, entry):
            taken = (state.taken.site if state.taken else None, "this goes around the wrapper")
            model = state.owner if isinstance(state.owner, Model) else None
            message = "saved" if entry.save.sink is not Sink.TENSORS else "exported"
            yield entry.hit(message, taken, *wrap_notes(model), fix=gather_instead(facts, entry))
    for single in stored(facts, Parameter):
        if _is_flat(model := single.value.model) and not single.value.excluded and one_file(facts, single.save):
            yield single.hit("saved", *wrap_notes(model))


def _went_around(entry: Stored[State]) -> bool:
    model = entry.value.owner
    if model is None:
        return True
    if not _is_flat(model) or hidden_from_fabric(entry):
        return False
    # Accelerate's `unwrap_model` is the documented way to the weights; that it gathers nothing is FSDP105's subject.
    documented = model.framework is Framework.ACCELERATE and entry.save.sink is Sink.TORCH
    return entry.value.source == "parameters" or (model.bypassed and not documented)


def _loaded(facts: Facts) -> Iterator[Hit]:
    for restore in facts.of(Restore):
        model = restore.target
        if not _is_flat(model) or not model.bypassed or restore.via != "load_state_dict":
            continue
        load = load_behind(facts, restore)
        own_slices = restore.state.layout is Layout.FLAT if restore.state else load and not shared(load.path)
        if not own_slices and model.has_parameters is not False:
            assumptions = (_ROOT_OWNS_PARAMETERS,) if model.nested else ()
            cause = ("restore", restore.at.site)
            fix = _load_into_wrapper(facts, restore)
            yield Hit("loaded", restore.at, notes=wrap_notes(model), cause=cause, assumptions=assumptions, fix=fix)


def _load_into_wrapper(facts: Facts, restore: Restore) -> Fix | None:
    """Under another wrapper, `.module` is what gives the keys their plain names."""
    site = restore.at.site
    alike = [other for other in facts.of(Restore) if other.at.site == site]
    if site is None or not all(_is_flat(other.target) and not other.at.when.by_rank for other in alike):
        return None
    inner = Part(site, ("receiver", "attribute:module"))
    outer = Replace(inner, "{0}", (Part(site, ("receiver", "receiver")),), restore.at)
    return Fix("Load through the wrapper; each rank then needs the whole file", (outer,))


def _used(facts: Facts) -> Iterator[Hit]:
    for use in facts.of(Use):
        model = use.value
        if not _is_flat(model) or model.has_parameters is False or use.how not in (How.METHOD, How.FORWARD):
            continue
        if (use.how is How.METHOD or model.bypassed) and root_is_left_gathered(facts, model, use.at):
            continue
        if use.how is How.METHOD:
            yield Hit("method", use.at, {"name": use.name}, notes=wrap_notes(model), fix=_summon(facts, use))
        elif model.bypassed and not model.child and model.framework is None:
            assumptions = (_ROOT_OWNS_PARAMETERS,) if model.nested else ()
            yield Hit("called", use.at, notes=wrap_notes(model), assumptions=assumptions)


def _summon(facts: Facts, use: Use) -> Fix | None:
    models = [other.value for other in facts.of(Use) if other.at.site == use.at.site and other.how is How.METHOD]
    roots = all(_is_flat(model) and model.wrapper is Wrapper.FSDP1 and not model.bypassed for model in models)
    if use.at.site is None or not roots:
        return None
    enclose = Enclose(use.at.site, _SUMMON, (Part(use.at.site, ("receiver", "name")),), collective=use.at)
    return Fix("Gather the root's parameters around the call; each rank needs memory for them", (enclose,))
