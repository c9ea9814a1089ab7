"""Lists the leaves of what is saved, or of a template that a load fills."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fsdplint.interpreter import attributes, classes, contents, limits
from fsdplint.interpreter.history import term_of
from fsdplint.interpreter.values import (
    LOCAL_RANK,
    MISSING,
    NUMBER,
    RANK,
    Arguments,
    Choice,
    Const,
    Dict,
    Mark,
    Obj,
    Seq,
    Slot,
    Text,
    Value,
    atoms,
    taint_of,
)
from fsdplint.training import facts, modules, provenance
from fsdplint.training.objects import Loaded, StateDict, Weights
from fsdplint.training.resuming.notes import Entry
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.facts import Item, Optimizer, Plain, State, Stateful
from fsdplint_rules.places import Site


@dataclass
class Payload:
    run: Trace
    site: Site
    converts: bool = False  # the saver calls `state_dict` on the project's stateful objects at the top level
    items: list[Item] = field(default_factory=list)
    complete: bool = True
    cut: bool = False  # it is too large to list
    of_weights: bool = False  # the current entry's key may be a state dict's
    objects: list[tuple[Item, Value]] = field(default_factory=list)  # each leaf's value

    def add(self, value: Value, place: Item, depth: int = 0) -> Payload:
        start = len(self.items)
        options = self.run.split(value)
        for when, option in options:
            if depth > limits.PAYLOAD_DEPTH or len(self.items) > limits.PAYLOAD_ITEMS:
                self.items += [] if self.cut else [replace(place, when=when)]
                self.complete, self.cut = False, True
            elif option is not MISSING and (len(options) == 1 or self.run.survives(when)):
                with self.run.under(when):
                    self._add(option, place, depth)
        if place.keys and any(_is_scalar(option) for _, option in options):
            self.items[start:] = [
                replace(item, value=facts.DATUM) if heuristics.SCALAR_ON_ALL_PATHS(item.value is None) else item
                for item in self.items[start:]
            ]
        return self

    def _add(self, value: Value, place: Item, depth: int) -> None:
        if isinstance(value, Dict | Seq):
            self.complete &= not value.open
            slots = dict(enumerate(value.slots)) if isinstance(value, Seq) else value.slots
            if not slots and not value.open:
                self._leaf(replace(place, value=Plain("dict" if isinstance(value, Dict) else "list")), value)
            for key, slot in list(slots.items()):
                self._entry(key if isinstance(key, str | int) else None, slot, place, depth)
            return
        for when, thing in facts.of(self.run, value):
            if isinstance(thing, Optimizer) and isinstance(value, Obj) and self._converts(value, place):
                # What its own `state_dict` gives is listed below it.
                thing = Stateful(value.key, "object", thing.class_name, thing.site)
            item = replace(place, value=thing, when=when)
            self._leaf(item if thing else self._by_contents(item, value), value)
            self.complete &= thing is not None or bool(place.keys)
        if isinstance(value, Obj) and value.cls is not None and not place.inside:
            self._members(value, place, depth)

    def _by_contents(self, item: Item, value: Value) -> Item:
        found = contents.of(value)
        if self.of_weights and Mark.COMPUTED in found and found <= contents.COMPUTED:
            return item
        if found <= contents.COMPUTED:
            return replace(item, value=facts.DATUM)
        return replace(item, made_from=provenance.sources(self.run, found))

    def _leaf(self, item: Item, value: Value) -> None:
        self.items.append(item)
        self.objects.append((item, value))

    def _entry(self, key: str | int | None, slot: Slot, place: Item, depth: int) -> None:
        tensors = [_is_any_tensor(option) for option in atoms(self.run.narrow(slot.value)) if option is not MISSING]
        if any(tensors):
            # A dict that was filled tensor by tensor is that state, unless some tensors were converted on the way.
            start = len(self.items)
            self.add(slot.value, place, depth + 1)
            added = self.items[start:]
            kinds = {(getattr(item.value, "id", None), getattr(item.value, "layout", None)) for item in added}
            alike = all(tensors) and len(kinds) == len(dict(kinds))
            whole = alike and key is None
            self.items[start:] = [_as_entries(item, whole) for item in added]
            return
        taint = taint_of(slot.key) if slot.key else 0
        by_rank = True if taint & (RANK | LOCAL_RANK) else None if key is None else place.keyed_by_rank
        shown = "..." if key is None else f'"{key}"' if isinstance(key, str) else key
        site = place.site if place.hparam else slot.site or place.site
        inner = replace(place, path=f"{place.path}[{shown}]", keys=(*place.keys, key), site=site)
        if self.run.loops and isinstance(number := self.run.narrow(slot.value), Obj | Choice):
            self.run.notes.entries.append(Entry(self.site, self.run.number(), inner.keys, term_of(number), slot.site))
        outer, self.of_weights = self.of_weights, self.of_weights or _may_name_a_weight(key, slot)
        self.add(slot.value, replace(inner, keyed_by_rank=by_rank, reused=slot.reused), depth + 1)
        self.of_weights = outer

    def _converts(self, value: Obj, place: Item) -> bool:
        return self.converts and len(place.keys) <= 1 and not place.inside and facts.is_stateful(self.run, value)

    def _members(self, value: Obj, place: Item, depth: int) -> None:
        run = self.run
        if self._converts(value, place):
            state = attributes.call_own(run, value, "state_dict", Arguments(self.site))
            self.add(state or run.unknown(), replace(place, inside=True), depth + 1)
        elif value.role is None and value.cls and depth < 3:
            for name, member in list(value.attrs.items()):
                inner = replace(place, path=f"{place.path}.{name}", keys=(*place.keys, None))
                for view in modules.views(run, member) if not classes.find(run, value.cls, "__getstate__") else ():
                    self._leaf(replace(inner, value=view.model, when=view.when), member)


def _may_name_a_weight(key: str | int | None, slot: Slot) -> bool:
    """Under such a key, a tensor that is computed from unknown ones may be a model's."""
    if slot.key is None or isinstance(slot.key, Text):
        return "." in (slot.key.text if slot.key else str(key))
    return bool(contents.of(slot.key))


def _is_any_tensor(value: Value) -> bool:
    role = value.role if isinstance(value, Obj) else None
    if isinstance(role, StateDict):
        return role.part in ("tensor", "entry")
    return isinstance(role, Weights) and not role.name


def _is_scalar(value: Value) -> bool:
    return (isinstance(value, Const) and value.value is not None) or (isinstance(value, Obj) and value.kind == NUMBER)


def _as_entries(item: Item, whole: bool) -> Item:
    """Of some entries of a state, or of converted ones, only the owner is known."""
    if not isinstance(item.value, State):
        return item if whole else replace(item, value=facts.DATUM)
    state = replace(item.value, prefix=None)
    return replace(item, value=state if whole else replace(state, layout=None, live=None, empty_on=NEVER))


def collect(run: Trace, slot: Slot | None, site: Site, converts: bool = False) -> Payload:
    payload = Payload(run, site, converts)
    return payload.add(
        slot.value if slot else run.unknown(),
        Item(None, (slot and slot.name) or "payload", site=slot.site if slot else None),
    )


def mark_filled(run: Trace, template: Value, payload: Payload, load: int, in_place: bool) -> None:
    """After a load, reading the template reads the checkpoint. With `in_place`, so does using a state in it."""
    for _, option in run.split(template):
        if isinstance(option, Dict):
            option.role = Loaded(load)
    for item, value in payload.objects if in_place else ():
        if isinstance(value, Obj) and isinstance(value.role, StateDict) and not item.inside:
            value.role.loaded = Loaded(load, item.keys)
