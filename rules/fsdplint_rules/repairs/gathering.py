"""Gathers whole weights in place of one rank's part, and makes their readers expect that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fsdplint_rules.facts import Facts, Framework, Layout, Model, Restore, Sink, Snapshot, State, Use, Wrap, Wrapper
from fsdplint_rules.intents import Fix, Intent, Part, Precondition, Replace, Require, SetKeyword
from fsdplint_rules.payloads import Stored, readers, restores_of, stored
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import adds_no_gather, is_filled_in_place, shares_a_reader
from fsdplint_rules.repairs.parts import FULL_OPTIONS, dcp, first_of
from fsdplint_rules.timeline import same
from fsdplint_rules.wrappers import COMPILED, PARALLEL

_GET_STATE = "{0}.get_state_dict({1})"
_WHOLE = "readers elsewhere must expect whole tensors"


def gather_instead(facts: Facts, entry: Stored[State]) -> Fix | None:
    state = entry.value
    model, taken = state.owner, state.taken
    if not isinstance(model, Model) or taken is None or taken.site is None or _has_other_use(facts, taken.site):
        return None
    if model.framework is Framework.ACCELERATE:
        ways, needs = list(_through_accelerate(entry, taken.site)), _adds_no_prefix(facts, model)
    elif model.framework is None and model.wrapper is not None and model.wrapper.flat:
        if not _always_flat(facts, taken.site):
            return None
        ways, needs = list(_through_wrapper(entry, taken.site)), _adds_no_prefix(facts, model)
    elif model.wrapper is Wrapper.FSDP2 and state.layout is not Layout.FLAT:  # whole tensors have no `to_local`
        ways, needs = list(_through_getter(entry, taken.site)), Precondition(False, _WHOLE)
    else:
        return None
    # Accelerate gives the other ranks an empty dict, so nothing but a save may use it.
    shared = model.framework is Framework.ACCELERATE and taken.site != entry.save.at.site and not taken.when.by_rank
    only_saved = [Require(Part(taken.site, ("for:save",)))] if shared else []
    restores = [
        restore
        for found in readers(facts, entry.save)
        for restore in restores_of(facts, found.load)
        if restore.keys == entry.item.keys
    ]
    reading = list(restore_full(restores))
    if reading and shares_a_reader(facts, entry.save):
        return None
    needed = (needs, Precondition(not reading, _WHOLE), adds_no_gather(not taken.when.by_rank))
    return (
        Fix("Gather the whole weights on all ranks", (*only_saved, first_of(*ways), *reading), needed) if ways else None
    )


def restore_full(restores: Iterable[Restore]) -> Iterator[Intent]:
    """An FSDP2 model takes whole tensors only through the setter."""
    for restore in restores:
        model, site = restore.target, restore.at.site
        if site and isinstance(model, Model) and model.wrapper is Wrapper.FSDP2 and restore.via == "load_state_dict":
            live, setter = Part(site, ("only:state_dict", "receiver")), dcp("set_model_state_dict")
            # The setter puts shards into the dict that it is given, so one that lives on is copied.
            yield first_of(
                *(
                    Replace(
                        Part(site), f"{setter}({{0}}, {state}, {FULL_OPTIONS})", (live, Part(site, steps)), restore.at
                    )
                    for state, steps in (("{1}", ("0:state_dict", "call:load")), ("dict({1})", ("0:state_dict",)))
                )
            )


def _has_other_use(facts: Facts, site: Site) -> bool:
    """DCP, a file for each rank, and a load that fills the dict in place need the shards as they are."""
    taken = (other for other in stored(facts, State) if other.value.taken and other.value.taken.site == site)
    by_shard = any(other.save.sink is Sink.DCP or (other.save.path and other.save.path.per_rank) for other in taken)
    return by_shard or is_filled_in_place(facts, site)


def _always_flat(facts: Facts, site: Site) -> bool:
    """Under another wrapper, dropping `.module` would change the keys."""
    owners = [snapshot.state.owner for snapshot in facts.of(Snapshot) if snapshot.at.site == site]
    return all(isinstance(owner, Model) and owner.wrapper is not None and owner.wrapper.flat for owner in owners)


def _adds_no_prefix(facts: Facts, model: Model) -> Precondition:
    seen = (*(use.value for use in facts.of(Use)), *(wrap.model for wrap in facts.of(Wrap)))
    references = (each for each in seen if isinstance(each, Model) and same(each, model))
    # Accelerate's getter takes DDP's wrapper off, but not the compiler's.
    prefix = next((each.prefix for each in references if COMPILED.prefix in (each.prefix or "")), None)
    return Precondition(prefix is None, f"the keys may gain `{prefix}`")


def _through_wrapper(entry: Stored[State], site: Site) -> Iterator[Intent]:
    wrapper = Part(site, ("call:state_dict", "only:", "receiver", f"attribute:{PARALLEL.attribute}", "receiver"))
    yield Replace(Part(site), "{0}.state_dict()", (wrapper,), entry.value.taken)


def _through_getter(entry: Stored[State], site: Site) -> Iterator[Intent]:
    for model in ("call:state_dict", "only:", "receiver"), ("call:get_model_state_dict", "only:model", "0:model"):
        template = f"{dcp('get_model_state_dict')}({{0}}, {FULL_OPTIONS})"
        yield Replace(Part(site), template, (Part(site, model),), entry.value.taken)


def _through_accelerate(entry: Stored[State], site: Site) -> Iterator[Intent]:
    taken = entry.value.taken
    for to_unwrap in ("receiver",), ("receiver", "value"):
        call = (*to_unwrap, "call:unwrap_model")
        parts = (Part(site, (*call, "receiver")), Part(site, (*call, "0:model")))
        yield Replace(Part(site, ("call:state_dict", "only:")), _GET_STATE, parts, taken)
        if site == entry.save.at.site:
            checked = (*parts, Part(site, ("call:save_pretrained",)))
            yield SetKeyword(site, "state_dict", _GET_STATE, checked, taken)
    argument = ("0:model", "call:unwrap_model")
    yield Replace(Part(site, argument), "{0}", (Part(site, (*argument, "0:model")),))
    model = entry.value.owner
    if isinstance(model, Model) and model.wrap_site is not None and not model.bypassed and not model.child:
        parts = (Part(model.wrap_site, ("call:prepare", "receiver")), Part(site, ("receiver",)))
        yield Replace(Part(site, ("call:state_dict", "only:")), _GET_STATE, parts, taken)
        yield SetKeyword(site, "state_dict", _GET_STATE, (*parts, Part(site, ("call:save_pretrained",))), taken)
