"""Carries loaded state on to the live object."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Item, Layout, Load, Model, Optimizer, State
from fsdplint_rules.intents import Fix, Insert, Intent, Part, Replace
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import ONLY_MENDS
from fsdplint_rules.repairs.optional import presence_test
from fsdplint_rules.repairs.parts import dcp, drop_state_dict, first_of, keys_to
from fsdplint_rules.repairs.to_state import restore_by_hand

_PUT = "Put the loaded state into the live object"
_KEEPS_ALL_KEYS = "only:full_state_dict,cpu_offload,strict,broadcast_from_rank0,flatten_optimizer_state_dict"
_REPLACE = "{{dataclasses.replace}}"


def apply_template(facts: Facts, load: Load, item: Item, state: State) -> Fix | None:
    """Call the setter that matches the getter which made the template."""
    getter, keys = state.taken.site if state.taken else None, keys_to(item)
    test = presence_test(facts, load, item)
    if load.at.site is None or getter is None or keys is None or test is None or state.copied:
        return None
    ways: list[Intent | tuple[Intent, ...]] = []
    for naming, holder, loaded in _names_of(load, keys, bool(test)):
        for setter, parts in _setters(state, getter, load.at.site, item.reused):
            code = (test + setter).replace("STATE", loaded)
            code = code.replace("{0}", "{{new:loaded}}") if naming else code
            ways.append((*naming, Insert(load.at.site, code, (*holder, *parts), collective=load.at)))
    return Fix(_PUT, (first_of(*ways),), (ONLY_MENDS,)) if ways else None


def _names_of(
    load: Load, keys: Part, optional: bool
) -> Iterator[tuple[tuple[Intent, ...], tuple[Part, Part, Part], str]]:
    """Ways to reach the loaded state: the edits that it takes first, the first three parts, and its template."""
    call, template, site = load.at.site, load.template_site, keys.site
    key = Part(site, ("key",)) if optional else Part(site)
    if template is not None:
        yield (), (Part(template, ("name",)), keys, key), "{0}{1}"
    if not optional:
        yield (), (Part(site, ("name",)), key, key), "{0}"
    if template is not None and call is not None:  # a dict that is written in the call needs a name first
        display, name = Part(template, ("passed",)), "{{new:loaded}}"
        naming = Insert(call, name + " = {0}", (display,), before=True), Replace(display, name)
        yield naming, (display, keys, key), "{0}{1}"


def _setters(state: State, getter: Site, load: Site, reused: bool) -> Iterator[tuple[str, tuple[Part, ...]]]:
    """A template may leave out frozen weights or a new head. It has the model's own keys, so leniency hides nothing."""
    is_model = isinstance(state.owner, Model)
    whole = (Part(getter, ("unfiltered",)), Part(load, ("unfiltered",))) if is_model else ()
    owner = Part(getter, ("call:state_dict", "only:", "receiver"))
    if not (is_model and reused):
        yield "{3}.load_state_dict(STATE)", (owner, *whole)
    if is_model:
        yield "{3}.load_state_dict(STATE, strict=False)", (owner,)
        for name in ("get_model_state_dict", "get_state_dict"):
            yield from _model_setters(Part(getter, (f"call:{name}", "0:model")), None if reused else whole)
    elif isinstance(state.owner, Optimizer):
        setter = dcp("set_optimizer_state_dict") + "({3}, {4}, STATE"
        for name in ("get_optimizer_state_dict", "get_state_dict"):
            parts = tuple(Part(getter, (f"call:{name}", argument)) for argument in ("0:model", "1:optimizers"))
            yield f"{setter}, options={{5}})", (*parts, Part(getter, (":options",)))
            yield f"{setter})", (*parts, Part(getter, ("only:model,optimizers",)))


def _model_setters(model: Part, whole: tuple[Part, ...] | None) -> Iterator[tuple[str, tuple[Part, ...]]]:
    setter, made = dcp("set_model_state_dict") + "({3}, STATE", dcp("StateDictOptions")
    options, bare = Part(model.site, (":options",)), Part(model.site, ("only:model,optimizers",))
    written = [(":options", *steps, "call:StateDictOptions") for steps in ((), ("value",))]
    if whole is not None:
        yield f"{setter})", (model, bare, *whole)
        for steps in written:
            yield f"{setter}, options={{4}})", (model, options, Part(model.site, (*steps, _KEEPS_ALL_KEYS)), *whole)
    yield f"{setter}, options={made}(strict=False))", (model, bare)
    for steps in written:
        yield f"{setter}, options={_REPLACE}({{4}}, strict=False))", (model, options, Part(model.site, steps))
    yield (
        f"{setter}, options={_REPLACE}({{4}} or {made}(), strict=False))",
        (model, Part(model.site, (":options", "name"))),
    )


def pass_object(facts: Facts, load: Load, item: Item) -> Fix | None:
    """Give Fabric the object, or else read the entry back into the name that stood in for it."""
    site, value, keys, test = item.site, item.value, keys_to(item), presence_test(facts, load, item)
    if site is None or load.at.site is None or load.template_site is None or keys is None or test is None:
        return None
    entry = (Part(load.template_site, ("name",)), keys, Part(site, ("key",)))
    if not isinstance(value, State):
        read_back = Insert(load.at.site, test + "{3} = {0}{1}", (*entry, Part(site, ("name",))))
        return Fix("Read the loaded entry back; the name must then be the one that the rest uses", (read_back,))
    if isinstance(value.owner, Model | Optimizer):
        return Fix("Pass the object itself", (drop_state_dict(site),), (ONLY_MENDS,))
    owner = Part(site, ("call:state_dict", "receiver"))
    restore = Insert(load.at.site, test + "{3}.load_state_dict({0}{1})", (*entry, owner))
    ways = [restore] if load.layout is Layout.SHARDED else [restore, drop_state_dict(site)]
    return Fix(_PUT, (first_of(*ways),), (ONLY_MENDS,))


def restore_separately(facts: Facts, load: Load, item: Item) -> Fix | None:
    intents = tuple(restore_by_hand(facts, load, item))
    return Fix("Restore it with `load_state_dict`", intents, (ONLY_MENDS,)) if intents else None
