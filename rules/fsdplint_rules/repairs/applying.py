"""Carries loaded state on to the live object."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.facts import Item, Layout, Load, Model, Optimizer, State
from fsdplint_rules.intents import Fix, Insert, Intent, Part, Replace
from fsdplint_rules.payloads import Keys
from fsdplint_rules.places import Site
from fsdplint_rules.repairs.parts import dcp, drop_state_dict, first_of, subscripts
from fsdplint_rules.repairs.to_state import restore_by_hand


def apply_template(load: Load, item: Item, state: State) -> Fix | None:
    """Call the setter that matches the getter which made the template."""
    getter = state.taken.site if state.taken else None
    if load.at.site is None or getter is None or None in item.keys or state.copied:
        return None
    ways: list[Intent | tuple[Intent, ...]] = []
    for loaded, keys in _names_of(load, item):
        for template, parts in _setters(state, getter):
            call = template.replace("STATE", "{0}" + subscripts(keys))
            ways.append(Insert(load.at.site, call, (loaded, *parts), collective=load.at))
    if load.template_site is not None:  # a dict that is written in the call needs a name first
        display, name = Part(load.template_site, ("passed",)), "{{new:loaded}}"
        naming = Insert(load.at.site, name + " = {0}", (display,), before=True), Replace(display, name)
        for template, parts in _setters(state, getter):
            call = template.replace("STATE", name + subscripts(item.keys))
            ways.append((*naming, Insert(load.at.site, call, (display, *parts), collective=load.at)))
    return Fix("Put the loaded state into the live object", True, (first_of(*ways),)) if ways else None


def _names_of(load: Load, item: Item) -> Iterator[tuple[Part, Keys]]:
    if load.template_site is not None:
        yield Part(load.template_site, ("name",)), item.keys
    if item.site is not None:
        yield Part(item.site, ("name",)), ()


def _setters(state: State, getter: Site) -> Iterator[tuple[str, tuple[Part, ...]]]:
    yield "{1}.load_state_dict(STATE)", (Part(getter, ("call:state_dict", "only:", "receiver")),)
    if isinstance(state.owner, Model):
        setter, getters = dcp("set_model_state_dict") + "({1}, STATE", ("get_model_state_dict", "get_state_dict")
        arguments = ["0:model"]
    elif isinstance(state.owner, Optimizer):
        setter = dcp("set_optimizer_state_dict") + "({1}, {2}, STATE"
        getters, arguments = ("get_optimizer_state_dict", "get_state_dict"), ["0:model", "1:optimizers"]
    else:
        return
    for name in getters:
        parts = tuple(Part(getter, (f"call:{name}", argument)) for argument in arguments)
        yield f"{setter}, options={{{len(parts) + 1}}})", (*parts, Part(getter, (":options",)))
        yield f"{setter})", (*parts, Part(getter, ("only:model,optimizers",)))


def pass_object(load: Load, item: Item) -> Fix | None:
    """Give Fabric the object, or else read the entry back into the name that stood in for it."""
    site, value = item.site, item.value
    if site is None or load.at.site is None or load.template_site is None or None in item.keys:
        return None
    template, entry = Part(load.template_site, ("name",)), subscripts(item.keys)
    if not isinstance(value, State):
        read_back = Insert(load.at.site, f"{{0}} = {{1}}{entry}", (Part(site, ("name",)), template))
        return Fix("Read the loaded entry back; the name must then be the one that the rest uses", False, (read_back,))
    if isinstance(value.owner, Model | Optimizer):
        return Fix("Pass the object itself", True, (drop_state_dict(site),))
    owner = Part(site, ("call:state_dict", "receiver"))
    restore = Insert(load.at.site, f"{{0}}.load_state_dict({{1}}{entry})", (owner, template))
    ways = [restore] if load.layout is Layout.SHARDED else [restore, drop_state_dict(site)]
    return Fix("Put the loaded state into the live object", True, (first_of(*ways),))


def restore_separately(load: Load, item: Item) -> Fix | None:
    intents = tuple(restore_by_hand(load, item))
    return Fix("Restore it with `load_state_dict`", True, intents) if intents else None
