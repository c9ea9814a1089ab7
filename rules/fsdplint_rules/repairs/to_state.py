"""Saves an object's state in place of the object, and makes its readers expect that."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import (
    Facts,
    Framework,
    Item,
    Load,
    Model,
    Optimizer,
    Save,
    Scheduler,
    Sink,
    State,
    Stateful,
    Wrapper,
)
from fsdplint_rules.intents import DropEntry, Fix, Insert, Intent, Part, Precondition, Replace, Require
from fsdplint_rules.payloads import Keys, Stored, alternatives, is_container_elsewhere, readers, reads_of, restores_of
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import adds_no_gather, fails_today, has_no_working_reader, shares_a_reader
from fsdplint_rules.repairs.gathering import restore_full
from fsdplint_rules.repairs.optional import NONE, presence_test
from fsdplint_rules.repairs.parts import FULL_OPTIONS, dcp, first_of, keys_to

_OWN_STATE = "{0}.state_dict()"
_READERS = "readers elsewhere must restore it with `load_state_dict`, and older files hold the object"


def save_state_instead(facts: Facts, entry: Stored[object], fails: bool = False) -> Fix | None:
    """`fails` says that the save raises today, so that no file and no reader of one exists."""
    loads = [found.load for found in readers(facts, entry.save)]
    # After a resume the name may hold the loaded copy, until the fix has changed that reader.
    taken_back = any(not _expects_state(facts, load, entry.item.keys) for load in loads)
    given = [
        other
        for other in alternatives(facts, entry.item)
        if not (taken_back and other.value is None and other.save is entry.save)
    ]
    objects = [other for other in given if other.value != NONE]
    templates = {_state_template(other) for other in objects}
    if len(templates) != 1 or (template := templates.pop()) is None or is_container_elsewhere(facts, entry):
        return None
    optional = len(objects) < len(given)
    at_call = entry.item.reused or any(item.site == entry.item.site for load in loads for item in load.items)
    in_place = [] if at_call else _convert_in_place(entry, template, optional)
    ways = (in_place, _convert_at_call(facts, entry, template, optional))
    saving = [first_of(*map(tuple, filter(None, ways)))] if any(ways) else []
    reading = [intent for load in loads for intent in _adapt_reader(facts, entry, load, optional)]
    if not saving or (reading and shares_a_reader(facts, entry.save)):
        return None
    if fails and all(other.value == entry.value for other in objects):
        unread = fails_today(not reading, _READERS)
    else:
        expected = not reading and all(_expects_state(facts, load, entry.item.keys) for load in loads)
        unread = has_no_working_reader(facts, entry, _READERS) if expected else Precondition(False, _READERS)
    needed = (unread, adds_no_gather(not _gathers(entry.value)))
    return Fix("Save its state dict", tuple(dict.fromkeys([*saving, *reading])), needed)


def _gathers(value: object) -> bool:
    return isinstance(value, Model) and value.wrapper is not None and value.wrapper.sharded


def _state_template(entry: Stored[object]) -> str | None:
    value = entry.value
    if not isinstance(value, Model | Optimizer | Scheduler | Stateful):
        return None
    if entry.item.hparam or entry.nested or not entry.has_own_expression:
        return None
    if isinstance(value, Stateful) and value.kind == "data loader" and value.class_name != "StatefulDataLoader":
        return None  # torch's own has no state
    if isinstance(value, Optimizer) and _gathers(value.model):
        return None
    if not isinstance(value, Model) or not _gathers(value):
        return _OWN_STATE
    if value.bypassed or value.framework in (Framework.FABRIC, Framework.LIGHTNING) or value.wrapper is Wrapper.ZERO3:
        return None
    return f"{dcp('get_model_state_dict')}({{0}}, {FULL_OPTIONS})" if value.wrapper is Wrapper.FSDP2 else _OWN_STATE


def _convert_in_place(entry: Stored[object], template: str, optional: bool) -> list[Intent]:
    site = entry.item.site
    if site is None:
        return []
    live = Part(site, ("entry", "for:save", *["optional"] * optional))
    return [Replace(Part(site), template, (live,), entry.at if _gathers(entry.value) else None)]


def _convert_at_call(facts: Facts, entry: Stored[object], template: str, optional: bool) -> list[Intent]:
    """The container must go on holding the live object, so each save gets a copy with the state in it."""
    item = entry.item
    saves = [save for save in facts.of(Save) if save.at.site == entry.save.at.site]
    if len(item.keys) != 1 or item.site is None or not all(_always_holds(save, item.keys) for save in saves):
        return []
    state = template.replace("{0}", "{0}[{1}]") + " if {0}[{1}] is not None else None" * optional
    copy, key = "{**{0}, {1}: " + state + "}", Part(item.site, ("key",))
    intents: list[Intent] = []
    for other in alternatives(facts, entry.item):
        if other.save.at.site is None or other.save.sink not in (Sink.TORCH, Sink.FABRIC):
            continue
        payload = Part(other.save.at.site, ("1:state" if other.save.sink is Sink.FABRIC else "0:obj", "name", "sole"))
        intents.append(Replace(payload, copy, (payload, key), other.at if _gathers(entry.value) else None))
    return intents


def _always_holds(save: Save, keys: Keys) -> bool:
    """Whether the payload has a live object, or None, under these keys in every run."""
    live = (item for item in save.items if item.keys == keys and not isinstance(item.value, State | None))
    return save.at.when.implies(any_of(item.when for item in live))


def _expects_state(facts: Facts, load: Load, keys: Keys) -> bool:
    if any(restore.keys == keys for restore in restores_of(facts, load)):
        return True
    return any(read.keys[: len(keys)] == keys and read.keys != keys for read in reads_of(facts, load))


def _adapt_reader(facts: Facts, entry: Stored[object], load: Load, optional: bool) -> Iterator[Intent]:
    keys = entry.item.keys
    for item in load.items:
        if item.keys == keys and type(item.value) is type(entry.value):
            yield from restore_by_hand(facts, load, item)
    if _expects_state(facts, load, keys):
        yield from restore_full(restore for restore in restores_of(facts, load) if restore.keys == keys)
        return
    reads = [read.at.site for read in reads_of(facts, load) if read.keys == keys] if keys else [load.at.site]
    for site in filter(None, reads):
        restore = Replace(
            Part(site, ("statement",)), "{0}.load_state_dict({1})", (Part(site, ("target", "name")), Part(site))
        )
        ways: list[Intent | tuple[Intent, ...]] = (
            [] if optional else [restore, *_rebuild(facts, entry.value, load, site)]
        )
        yield first_of(
            Replace(Part(site, ("parent", "parent", "call:state_dict")), "{0}", (Part(site),)),
            *ways,
            # A sharded module never reached a file, so whatever is handed the entry cannot have had the object.
            *([Require(Part(site, ("passed",)))] if _gathers(entry.value) else []),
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
    rest = steps[0].replace("0:", "rest:")
    for earlier in restores_of(facts, load):
        if isinstance(earlier.target, owner) and earlier.at.site is not None:
            parts = (Part(site, ("callee",)), Part(earlier.at.site, ("call:load_state_dict", "receiver")))
            shaped = Require(Part(site, steps))
            yield shaped, Replace(Part(read), f"{{0}}({first}, {{2}})", (*parts, Part(site, (rest,)))), restore
            if isinstance(value, Optimizer):  # its settings are a part of its state
                yield shaped, Replace(Part(read), f"{{0}}({first})", parts), restore


def restore_by_hand(facts: Facts, load: Load, item: Item) -> Iterator[Intent]:
    """Restore one object of a `fabric.load` with `load_state_dict`, which works in every version and format."""
    call, template, site, keys = load.at.site, load.template_site, item.site, keys_to(item)
    test = presence_test(facts, load, item)
    if call is None or template is None or site is None or keys is None or test is None:
        return
    parts = (Part(template, ("name",)), keys, Part(site, ("key",)), Part(site, ("name",)))
    again = "\n    " if test else "\n"
    around = (
        Insert(call, test + "{0}{1} = {3}.state_dict()", parts, before=True),
        Insert(call, test + "{3}.load_state_dict({0}{1})" + again + "{0}{1} = {3}", parts),
    )
    restore = "{0}.load_state_dict({1}{2})"
    unshared = Part(site, ("name", "for:load", *["optional"] * bool(test)))
    ways: list[tuple[Intent, ...]] = [
        (DropEntry(site), Insert(call, restore, (unshared, Part(call, ("target", "name")), keys)))
    ]
    name = "{{new:rest}}"
    naming = Replace(Part(call, ("alone",)), name + " = {0}", (Part(call),))
    ways.append((DropEntry(site), naming, Insert(call, "{0}.load_state_dict(" + name + "{1})", (unshared, keys))))
    inline = (DropEntry(site), Replace(Part(call, ("alone",)), restore, (unshared, Part(call), keys)))
    yield first_of(around, *(() if item.reused else ways if test else (ways[0], inline)))
