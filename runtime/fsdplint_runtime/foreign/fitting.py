"""Gives a foreign checkpoint's modules and optimizers the names and places that `save` would have given them."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor

from fsdplint_rules import wrappers
from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.exposure import Exposure
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.foreign import optimizers, pretrained
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Role
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.restoring import stages
from fsdplint_runtime.storage.header import KEPT, Origin, Saved, Stored

_NEVER_A_NAME = {each for each in wrappers.ATTRIBUTES if each.startswith("_")}


def fit(saved: Saved, survey: Survey, spread: stages.Spread) -> Saved:
    if saved.origin is None:
        return saved
    slots, remarks = stages.slots_of(survey, Role.MODULE), list[str]()
    values = _placed(saved.values, saved.origin, survey, slots)
    for slot, modules in slots.items():
        layouts = [survey.inspection.layout(module) for module in modules.values()]
        sources = stages.sources(values, slot)
        if not sources:
            continue
        held = [name for layout in layouts for name in Exposure(layout).state_dict()]
        names = dict.fromkeys((*held, *sorted(spread.get(slot, ()))))
        for path, entries in sources.items():
            entries = dict(zip(matched(entries, names), entries.values(), strict=True))
            if len(entries) < len(sources[path]):
                raise CheckpointError(f"{spell(path)}: the checkpoint has a name both with and without a wrapper's")
            if len(sources) == 1:
                entries = pretrained.fit(entries, layouts[0], names, saved.origin, remarks)
            values = trees.replaced(values, {path: _with_ties(entries, layouts)})
    for slot, live in stages.slots_of(survey, Role.OPTIMIZER).items():
        for path, state in stages.sources(values, slot).items():
            fitted = optimizers.fit(state, [live[path]] if path in live else list(live.values()), survey, matched)
            values = trees.replaced(values, {path: fitted})
    return replace(saved, values=values, remarks=remarks)


def _placed(values: dict[Any, Any], origin: Origin, survey: Survey, slots: Collection[Keys]) -> dict[Any, Any]:
    """A module's entries may stand at the top: alone, or beside other states as torchtitan has them."""
    state: Any = survey.state
    if not origin.bare and any(slot[0] in values for slot in slots):
        return values
    own = {name: held for name, held in values.items() if origin.bare or (name not in state and _is_entry(name, held))}
    if not origin.bare and not (own and (len(own) == len(values) or any("." in name for name in own))):
        return values
    if len(slots) != 1:
        if not origin.bare and not (slots and len(own) == len(values)):
            return values
        found = f"has {listing(map(spell, slots))}" if slots else "has none"
        raise CheckpointError(f"the checkpoint holds the weights of one module, and the state {found}; pass one")
    placed: Any = own
    for key in reversed(next(iter(slots))):
        placed = {key: placed}
    return {**placed, **{name: held for name, held in values.items() if name not in own}}


def _is_entry(name: object, held: object) -> bool:
    return isinstance(name, str) and (isinstance(held, Stored | Tensor) or name.endswith("_extra_state"))


def matched(saved: Iterable[Any], live: Collection[str]) -> list[Any]:
    """Each saved name without what wrappers put into it. `module` may also be a name that the author chose."""
    names = [_without(name, _NEVER_A_NAME) for name in saved]
    while names and _all_wrapped(names) and not _all_wrapped(live) and not all(name in live for name in names):
        names = [name.removeprefix(wrappers.PARALLEL.prefix) for name in names]
    alike = collections.defaultdict(list)
    for name in live:
        alike[_without(name, wrappers.ATTRIBUTES)].append(name)
    twins = ((name, alike.get(_without(name, wrappers.ATTRIBUTES), ())) for name in names)
    taken = set(names)
    return [found[0] if len(found) == 1 and found[0] not in taken else name for name, found in twins]


def _all_wrapped(names: Iterable[Any]) -> bool:
    return all(isinstance(name, str) and name.startswith(wrappers.PARALLEL.prefix) for name in names)


def _without(name: Any, steps: Collection[str]) -> Any:
    return ".".join(step for step in name.split(".") if step not in steps) if isinstance(name, str) else name


def _with_ties(entries: dict[Any, Any], layouts: list[ModuleLayout]) -> dict[Any, Any]:
    """Safetensors stores a tensor under only one of its names."""
    filled = dict(entries)
    for layout in layouts:
        held, buffers = Exposure(layout).state_dict(), collections.defaultdict(list)
        for node in layout.nodes:
            for attribute, buffer in node.module.named_buffers(node.name, recurse=False, remove_duplicate=False):
                buffers[id(buffer)].append(attribute)
        for names in (*(weight.names for weight in layout.weights), *buffers.values()):
            if stored := [entries[name] for name in names if isinstance(entries.get(name), Stored)]:
                filled |= {name: stored[0] for name in names if name in held and entries.get(name, KEPT) is KEPT}
    return filled
