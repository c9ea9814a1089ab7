"""Saves an object's state in place of the object, and makes its readers expect that."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Item, Load, Model, Optimizer, Scheduler, Sink, Wrapper
from fsdplint_rules.intents import DropEntry, Fix, Insert, Intent, Part, Replace
from fsdplint_rules.payloads import Keys, Stored, alternatives, readers, reads_of, restores_of
from fsdplint_rules.places import Site
from fsdplint_rules.repairs.gathering import restore_full
from fsdplint_rules.repairs.parts import FULL_OPTIONS, dcp, first_of, literal, require, subscripts

_OWN_STATE = "{0}.state_dict()"


def save_state_instead(facts: Facts, entry: Stored[object], fails_today: bool = False) -> Fix | None:
    """With `fails_today`, the save raises, so no file and no reader of one exists."""
    templates = {_state_template(other) for other in alternatives(facts, entry.item)}
    if len(templates) != 1 or (template := templates.pop()) is None:
        return None
    loads = [found.load for found in readers(facts, entry.save)]
    at_call = entry.item.reused or any(item.site == entry.item.site for load in loads for item in load.items)
    ways = ([] if at_call else _convert_in_place(entry, template), _convert_at_call(facts, entry, template))
    saving = [first_of(*map(tuple, filter(None, ways)))] if any(ways) else []
    reading = [intent for load in loads for intent in _adapt_reader(facts, entry, load)]
    if not saving:
        return None
    expected = bool(loads) and not reading and all(_expects_state(facts, load, entry.item.keys) for load in loads)
    safe = (fails_today or expected) and not _gathers(entry.value)
    message = "Save its state dict" + ("" if safe else "; readers elsewhere must restore it with `load_state_dict`")
    return Fix(message, safe, tuple(dict.fromkeys([*saving, *reading])))


def _gathers(value: object) -> bool:
    return isinstance(value, Model) and value.wrapper is not None and value.wrapper.sharded


def _state_template(entry: Stored[object]) -> str | None:
    value = entry.value
    if entry.item.hparam or entry.nested or not entry.has_own_expression:
        return None
    if isinstance(value, Optimizer) and _gathers(value.model):
        return None
    if not isinstance(value, Model) or not _gathers(value):
        return _OWN_STATE
    if value.bypassed or value.framework in (Framework.FABRIC, Framework.LIGHTNING) or value.wrapper is Wrapper.ZERO3:
        return None
    return f"{dcp('get_model_state_dict')}({{0}}, {FULL_OPTIONS})" if value.wrapper is Wrapper.FSDP2 else _OWN_STATE


def _convert_in_place(entry: Stored[object], template: str) -> list[Intent]:
    site = entry.item.site
    if site is None:
        return []
    live = Part(site, ("entry", "for:save"))
    return [Replace(Part(site), template, (live,), entry.at if _gathers(entry.value) else None)]


def _convert_at_call(facts: Facts, entry: Stored[object], template: str) -> list[Intent]:
    """The container must go on holding the live object, so each save gets a copy with the state in it."""
    keys = entry.item.keys
    if len(keys) != 1 or keys[0] is None:
        return []
    copy = "{**{0}, " + f"{literal(keys[0])}: {template.replace('{0}', '{0}' + subscripts(keys))}" + "}"
    intents: list[Intent] = []
    for other in alternatives(facts, entry.item):
        if other.save.at.site is None or other.save.sink not in (Sink.TORCH, Sink.FABRIC):
            continue
        payload = Part(other.save.at.site, ("1:state" if other.save.sink is Sink.FABRIC else "0:obj", "name", "sole"))
        intents.append(Replace(payload, copy, (payload,), other.at if _gathers(entry.value) else None))
    return intents


def _expects_state(facts: Facts, load: Load, keys: Keys) -> bool:
    if any(restore.keys == keys for restore in restores_of(facts, load)):
        return True
    return any(read.keys[: len(keys)] == keys and read.keys != keys for read in reads_of(facts, load))


def _adapt_reader(facts: Facts, entry: Stored[object], load: Load) -> Iterator[Intent]:
    keys = entry.item.keys
    for item in load.items:
        if item.keys == keys and type(item.value) is type(entry.value):
            yield from restore_by_hand(load, item)
    if _expects_state(facts, load, keys):
        yield from restore_full(restore for restore in restores_of(facts, load) if restore.keys == keys)
        return
    reads = [read.at.site for read in reads_of(facts, load) if read.keys == keys] if keys else [load.at.site]
    for site in filter(None, reads):
        target = Part(site, ("target", "name"))
        yield first_of(
            Replace(Part(site, ("parent", "parent", "call:state_dict")), "{0}", (Part(site),)),
            Replace(Part(site, ("statement",)), "{0}.load_state_dict({1})", (target, Part(site))),
            *_rebuild(facts, entry.value, load, site),
            # A sharded module never reached a file, so whatever is handed the entry cannot have had the object.
            *([require(Part(site, ("passed",)))] if _gathers(entry.value) else []),
        )


def _rebuild(facts: Facts, value: object, load: Load, read: Site) -> Iterator[tuple[Intent, ...]]:
    """Ways to construct the object again, for a reader that has none to restore into."""
    site = getattr(value, "site", None)
    if site is None:
        return
    restore = Insert(read, "{0}.load_state_dict({1})", (Part(read, ("target", "name")), Part(read)))
    if isinstance(value, Model):
        yield Replace(Part(read), "{0}", (Part(site),)), restore
        return
    owner, first, steps = (
        (Optimizer, "{1}", ("0:optimizer",))
        if isinstance(value, Scheduler)
        else (Model, "{1}.parameters()", ("0:params", "call:parameters"))
    )
    for earlier in restores_of(facts, load):
        if isinstance(earlier.target, owner) and earlier.at.site is not None:
            parts = (Part(site, ("callee",)), Part(earlier.at.site, ("call:load_state_dict", "receiver")))
            shaped = require(Part(site, steps))
            yield shaped, Replace(Part(read), f"{{0}}({first}, {{2}})", (*parts, Part(site, ("rest",)))), restore
            yield shaped, Replace(Part(read), f"{{0}}({first})", parts), restore


def restore_by_hand(load: Load, item: Item) -> Iterator[Intent]:
    """Restore one object of a `fabric.load` with `load_state_dict`, which works in every version and format."""
    call, template, site = load.at.site, load.template_site, item.site
    if call is None or template is None or site is None:
        return
    live, entry = Part(site, ("name",)), subscripts(item.keys)
    named = Part(template, ("name",))
    around = (
        Insert(call, f"{{0}}{entry} = {{1}}.state_dict()", (named, live), before=True),
        Insert(call, f"{{1}}.load_state_dict({{0}}{entry})\n{{0}}{entry} = {{1}}", (named, live)),
    )
    restore = f"{{0}}.load_state_dict({{1}}{entry})"
    unshared = Part(site, ("name", "for:load"))
    ways = [
        (DropEntry(site), Insert(call, restore, (unshared, Part(call, ("target", "name"))))),
        (DropEntry(site), Replace(Part(call, ("alone",)), restore, (unshared, Part(call)))),
    ]
    yield first_of(around, *(() if item.reused else ways))
