"""Cuts a checkpoint for this rank's pipeline stages, however the saved job was cut.

At one key a rank has a module or a list of modules, and likewise optimizers and schedulers. Each gets the saved entries
of its own names, from whichever saved one has them. The result is what this rank would have saved alone.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torch.optim import Optimizer

from fsdplint_runtime import private
from fsdplint_runtime.capture import stages, trees
from fsdplint_runtime.capture.exposure import Exposure
from fsdplint_runtime.capture.members import Member, members
from fsdplint_runtime.capture.optimizer_state import is_ordinary
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Role
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.storage.header import Saved, Stored

Slots = dict[Keys, dict[Keys, Any]]  # by the key of a live object or of a list of them: each, by its own path
Spread = dict[Keys, set[str]]  # where the job's ranks hold stages: the entries that any of them has


def spread(coordinator: Coordinator, survey: Survey) -> Spread:
    slots = slots_of(survey, Role.MODULE)

    def parameters(slot: Keys) -> set[str]:
        return _parameters(survey, slots[slot].values())

    def names() -> dict[Keys, tuple[set[str], set[str]]]:
        held = {slot: map(survey.inspection.layout, slots[slot].values()) for slot in odd}
        return {slot: (parameters(slot), {name for each in held[slot] for name in _entries(each)}) for slot in odd}

    def join(reports: list[dict[Keys, tuple[set[str], set[str]]]]) -> Spread:
        staged = (slot for slot in odd if stages.are_stages([report[slot][0] for report in reports]))
        return {slot: set().union(*(report[slot][1] for report in reports)) for slot in staged}

    odd = coordinator.meet(
        "comparing the modules",
        lambda: {slot: stages.fingerprint(parameters(slot)) for slot in slots},
        stages.differing,
    )
    return coordinator.meet("comparing the stages", names, join) if odd else {}


def recut(saved: Saved, survey: Survey, held: Spread) -> Saved:
    cut = _Cut(saved, survey)
    for slot, modules in slots_of(survey, Role.MODULE).items():
        sources = cut.sources(slot)
        was_staged = any(saved.types.get(path, {}).get("stages") for path in sources)
        is_split = slot in sources and slot not in modules and _are_parts(survey, modules)
        if sources and (slot in held or was_staged or is_split):
            cut.modules(slot, modules, held.get(slot, set()))
    if not cut.values:
        return saved
    for slot, optimizers in slots_of(survey, Role.OPTIMIZER).items():
        cut.optimizers(slot, optimizers)
    for slot, schedulers in slots_of(survey, Role.SCHEDULER).items():
        cut.schedulers(slot, schedulers)
    return cut.result()


def slots_of(survey: Survey, role: Role) -> Slots:
    found = {each.place.keys: each.value for each in survey.found if each.role is role and not each.place.objects}
    slots: Slots = collections.defaultdict(dict)
    for keys, value in found.items():
        parent = _at(survey.state, keys[:-1])
        listed = isinstance(parent, list | tuple) and all((*keys[:-1], index) in found for index in range(len(parent)))
        slots[keys[:-1] if listed else keys][keys] = value
    return dict(slots)


def sources(values: Any, slot: Keys) -> dict[Keys, dict[Any, Any]]:
    """The saved state at a key, or each of a list of them."""
    node = _at(values, slot)
    found = {(*slot, at): each for at, each in enumerate(node)} if isinstance(node, list | tuple) else {slot: node}
    return found if all(isinstance(each, dict) for each in found.values()) else {}


def _at(tree: Any, keys: Keys) -> Any:
    try:
        return trees.at(tree, keys)
    except (LookupError, TypeError):
        return None


def _are_parts(survey: Survey, modules: dict[Keys, Any]) -> bool:
    """A student and its teacher are not."""
    return len(modules) == 1 or stages.are_stages([_parameters(survey, [each]) for each in modules.values()])


def _parameters(survey: Survey, modules: Iterable[Any]) -> set[str]:
    return {name for each in modules for weight in survey.inspection.layout(each).weights for name in weight.names}


def _entries(layout: ModuleLayout) -> list[str]:
    return list(Exposure(layout).state_dict())


class _Cut:
    def __init__(self, saved: Saved, survey: Survey) -> None:
        self._saved, self._survey = saved, survey
        self.values: dict[Keys, Any] = {}
        self._moves: dict[Keys, list[Keys]] = collections.defaultdict(list)  # from a saved path, with all below it
        self._notes: dict[Keys, Any] = {}
        self._weights: set[str] = set()  # of this rank's stages
        self._prefixes: list[str] = []

    def sources(self, slot: Keys) -> dict[Keys, dict[Any, Any]]:
        return sources(self._saved.values, slot)

    def modules(self, slot: Keys, live: dict[Keys, Any], elsewhere: set[str]) -> None:
        sources = self.sources(slot)
        homes = {name: path for path, entries in sources.items() for name in entries}
        layouts = {keys: self._survey.inspection.layout(module) for keys, module in live.items()}
        wanted = {keys: _entries(layout) for keys, layout in layouts.items()}
        # What no stage takes is left to the first, which reports it as any module does.
        taken = elsewhere.union(*wanted.values())
        wanted[next(iter(wanted))] += [name for name in homes if name not in taken]
        made = {}
        for keys, names in wanted.items():
            own = {name: keys if name in sources.get(keys, ()) else homes[name] for name in names if name in homes}
            made[keys] = {name: self._moved((*home, name), (*keys, name)) for name, home in own.items()}
            self._notes[keys] = {"kind": "module"}
        self._put(slot, made)
        self._weights |= _parameters(self._survey, live.values())
        self._prefixes.append(re.escape(".".join(map(str, slot))) + r"\.(\d+\.)?")

    def _bare(self, name: object) -> object:
        """An optimizer that spans several modules has each one's keys in its names."""
        return re.sub(f"^({'|'.join(self._prefixes)})", "", name) if isinstance(name, str) else name

    def optimizers(self, slot: Keys, live: dict[Keys, Any]) -> None:
        sources = self.sources(slot)
        unwrapped = {keys: private.wrappers.unwrap(each)[0] for keys, each in live.items()}
        ordinary = all(isinstance(each, Optimizer) for each in unwrapped.values())
        if not (sources and ordinary and all(map(is_ordinary, sources.values()))):
            return
        groups = {keys: members(optimizer, self._survey) for keys, optimizer in unwrapped.items()}
        trained = {self._bare(member.name) for each in groups.values() for group in each for member in group}
        if trained.isdisjoint(self._weights):
            return
        homes = {
            self._bare(name): (path, index, name)
            for path, source in sources.items()
            for index, group in enumerate(source["param_groups"])
            for name in group["params"]
        }
        made = {keys: self._optimizer(keys, each, sources, homes) for keys, each in groups.items()}
        # What this rank holds and no longer trains is left to the first, which reports it as any optimizer does.
        untrained = [name for name in homes if name in self._weights and name not in trained]
        next(iter(made.values()))["param_groups"][0]["params"] += untrained
        self._put(slot, made)

    def _optimizer(
        self, keys: Keys, groups: list[list[Member]], sources: dict[Keys, Any], homes: dict[Any, tuple[Keys, int, Any]]
    ) -> dict[str, Any]:
        found = {m.name: homes[bare] for group in groups for m in group if (bare := self._bare(m.name)) in homes}
        first = next((path for path, _, _ in found.values()), next(iter(sources)))
        made = {key: self._moved((*first, key), (*keys, key)) for key in sources[first].keys() - _REBUILT}
        made["state"] = {
            name: self._moved((*path, "state", then), (*keys, "state", name))
            for name, (path, _, then) in found.items()
            if then in sources[path]["state"]
        }
        made["param_groups"] = []
        for index, group in enumerate(groups):
            names = [member.name for member in group if member.name in found]
            origins = [(*found[name][0], "param_groups", found[name][1]) for name in names]
            origins = origins or [(*first, "param_groups", min(index, len(sources[first]["param_groups"]) - 1))]
            if len({_text({**self._value(each), "params": (), "param_names": ()}) for each in set(origins)}) > 1:
                raise CheckpointError(f"{spell(keys)}: the parameters of group {index} were saved with other settings")
            made["param_groups"].append({**self._moved(origins[0], (*keys, "param_groups", index)), "params": names})
        note = dict(self._saved.types.get(first, {}))
        for table in note.keys() & {"dtypes", "shapes", "aliases"}:
            pairs = ((name, self._saved.types[path][table], then) for name, (path, _, then) in found.items())
            note[table] = {name: saved[then] for name, saved, then in pairs if then in saved}
        self._notes |= {keys: note} if note else {}
        return made

    def schedulers(self, slot: Keys, live: dict[Keys, Any]) -> None:
        """One for each stage's optimizer, and all at one point of one schedule."""
        sources = self.sources(slot)
        if sources.keys() != live.keys() and len(set(map(_text, sources.values()))) == 1:
            self._put(slot, {keys: self._moved(next(iter(sources)), keys) for keys in live})

    def _value(self, keys: Keys) -> Any:
        return trees.at(self._saved.values, keys)

    def _moved(self, old: Keys, new: Keys) -> Any:
        self._moves[old].append(new)
        return self._value(old)

    def _put(self, slot: Keys, made: dict[Keys, Any]) -> None:
        self.values[slot] = made[slot] if slot in made else type(_at(self._survey.state, slot))(made.values())

    def result(self) -> Saved:
        # Values that were one are told by the path of the first, which may now be another value's.
        types = dict(self._saved.types)
        for first in {note["same"] for note in types.values() if "same" in note}:
            types[first] = {**types.get(first, {"kind": "same"}), "same": first}
        moved = {}
        for path, note in types.items():
            note = {**note, "same": (None, *note["same"])} if "same" in note else note
            prefixes = list(trees.prefixes(path))
            if self.values.keys().isdisjoint(prefixes):
                moved[path] = note
            moved |= {(*new, *path[len(old) :]): note for old in prefixes for new in self._moves.get(old, ())}
        return replace(self._saved, values=trees.replaced(self._saved.values, self.values), types=moved | self._notes)


_REBUILT = {"state", "param_groups"}


def _text(value: Any) -> str:
    return repr(trees.mapped(value, Stored, lambda each: each.whole().tolist()))
