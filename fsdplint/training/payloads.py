"""Lists the leaves of what is saved, or of a template that a load fills."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fsdplint.interpreter import attributes, classes
from fsdplint.interpreter.values import (
    LOCAL_RANK,
    MISSING,
    RANK,
    Arguments,
    Dict,
    Obj,
    Seq,
    Slot,
    Value,
    atoms,
    taint_of,
)
from fsdplint.training import facts, modules
from fsdplint.training.objects import Loaded, StateDict, Weights
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Item, Plain, State
from fsdplint_rules.places import Site

_MAX_DEPTH = 5
_MAX_ITEMS = 300


@dataclass
class Payload:
    run: Trace
    site: Site
    converts: bool = False  # the saver calls `state_dict` on the project's stateful objects at the top level
    items: list[Item] = field(default_factory=list)
    complete: bool = True
    objects: list[tuple[Item, Value]] = field(default_factory=list)  # each leaf's value

    def add(self, value: Value, place: Item, depth: int = 0) -> Payload:
        for when, option in self.run.split(value):
            if depth > _MAX_DEPTH or len(self.items) > _MAX_ITEMS:
                self.complete = False
            elif option is not MISSING:
                with self.run.under(when):
                    self._add(option, place, depth)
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
            self._leaf(replace(place, value=thing, when=when), value)
            self.complete &= thing is not None or bool(place.keys)
        if isinstance(value, Obj) and value.cls is not None and not place.inside:
            self._members(value, place, depth)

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
            self.items[start:] = [_without_prefix(item) for item in added] if alike and key is None else []
            return
        taint = taint_of(slot.key) if slot.key else 0
        by_rank = True if taint & (RANK | LOCAL_RANK) else None if key is None else place.keyed_by_rank
        shown = "..." if key is None else f'"{key}"' if isinstance(key, str) else key
        site = place.site if place.hparam else slot.site or place.site
        inner = replace(place, path=f"{place.path}[{shown}]", keys=(*place.keys, key), site=site)
        self.add(slot.value, replace(inner, keyed_by_rank=by_rank, reused=slot.reused), depth + 1)

    def _members(self, value: Obj, place: Item, depth: int) -> None:
        run = self.run
        if self.converts and len(place.keys) <= 1 and facts.is_stateful(run, value):
            state = attributes.call_own(run, value, "state_dict", Arguments(self.site))
            self.add(state or run.unknown(), replace(place, inside=True), depth + 1)
        elif value.role is None and value.cls and depth < 3:
            for name, member in list(value.attrs.items()):
                inner = replace(place, path=f"{place.path}.{name}", keys=(*place.keys, None))
                for view in modules.views(run, member) if not classes.find(run, value.cls, "__getstate__") else ():
                    self._leaf(replace(inner, value=view.model, when=view.when), member)


def _is_any_tensor(value: Value) -> bool:
    role = value.role if isinstance(value, Obj) else None
    return (isinstance(role, StateDict) and role.part == "tensor") or (isinstance(role, Weights) and not role.name)


def _without_prefix(item: Item) -> Item:
    return replace(item, value=replace(item.value, prefix=None)) if isinstance(item.value, State) else item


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
