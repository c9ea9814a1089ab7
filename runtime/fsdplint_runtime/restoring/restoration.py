"""Walks a checkpoint and a live state side by side. The checkpoint decides the structure."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, MutableMapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fsdplint_runtime import private
from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.local_state import LIVE_KINDS
from fsdplint_runtime.capture.members import members
from fsdplint_runtime.errors import CheckpointError, Damaged, listing
from fsdplint_runtime.live import loaders, subclasses
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Role, loose_tensors, search
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.restoring.flattened import mended
from fsdplint_runtime.restoring.loose import LooseTensors
from fsdplint_runtime.restoring.modules import ModuleLoad
from fsdplint_runtime.restoring.objects import ObjectLoad, blamed
from fsdplint_runtime.restoring.optimizers import OptimizerLoad
from fsdplint_runtime.restoring.report import LoadReport
from fsdplint_runtime.serialization import arrays, atoms, containers, statefuls
from fsdplint_runtime.serialization.notes import Note, NotPlain, UnknownClass
from fsdplint_runtime.storage.header import Saved, Stored, Unreadable

_LIVE_ROLES = (Role.MODULE, Role.OPTIMIZER, Role.SCHEDULER, Role.STATEFUL)
_NO_ATOMS = (*containers.KINDS, *LIVE_KINDS, "dict", "array", "tensor")
_MOST_PROBLEMS = 10


class Restoration:
    """Making one reads and checks all that is needed, and changes nothing."""

    def __init__(self, survey: Survey, saved: Saved, world_size: int, adds_keys: bool, strict: bool = True) -> None:
        self.objects: list[ObjectLoad] = []
        self.modules: dict[Keys, ModuleLoad] = {}
        self.skipped: list[Keys] = []  # saved, but with no live object to go into
        self.kept: list[Keys] = []  # plain values that the checkpoint lacks
        self.left_plain: list[Keys] = []  # of a class that this process lacks, or with None in an object's place
        self._survey, self._saved, self._types, self._world_size = survey, saved, saved.types, world_size
        self._strict, self._flattened = strict, bool(saved.origin and saved.origin.flattened)
        self._unasked: list[Keys] = []
        self._damage: Damaged | None = None
        self._loose = LooseTensors(survey)
        self._optimizers: dict[Keys, OptimizerLoad] = {}
        self._undo = contextlib.ExitStack()
        self._refills: list[tuple[Any, Any]] = []
        self._refilled: dict[int, Any] = {}
        self._made: dict[Keys, Any] = {}  # new values, by the first path at which the saved job held them
        self._problems: list[str] = []
        self._visited: dict[Keys, list[Any]] = {}  # the saved keys of each container of the state
        self._shared = {note["same"] for note in saved.types.values() if "same" in note}
        self._object_paths = {
            prefix for keys, note in saved.types.items() if _needs_target(note) for prefix in trees.prefixes(keys)
        }
        with loaders.left_idle(survey.loaders):
            self._values = self._top(survey.state, saved.values, adds_keys)  # type: ignore[arg-type]
        if self._damage:
            raise self._damage
        if self._problems:
            raise CheckpointError("\n".join(self._problems[:_MOST_PROBLEMS]))
        if not strict and self.kept and not self.report().loaded:
            raise CheckpointError(
                f"nothing in the state is in the checkpoint, which has {listing(map(repr, saved.values))}"
            )

    def report(self) -> LoadReport:
        loaded, missing, unexpected = list[Keys](), list(self.kept), list(self._unasked)
        whole = {*self._optimizers, *(load.keys for load in self.objects)}
        above = {prefix for keys in (*self.modules, *whole, *self.kept) for prefix in trees.prefixes(keys[:-1])}

        def visit(keys: Keys) -> None:
            if module := self.modules.get(keys):
                for paths, names in (
                    (loaded, module.loaded),
                    (missing, module.missing),
                    (unexpected, module.unexpected),
                ):
                    paths += [(*keys, name) for name in names]
            elif optimizer := self._optimizers.get(keys):
                loaded.extend([keys] if optimizer.matches else [])
                missing.extend((*keys, "state", name) for name in optimizer.missing)
                unexpected.extend((*keys, "state", name) for name in optimizer.unexpected)
            elif keys in above and keys not in whole:
                for key in self._visited.get(keys, ()):
                    visit((*keys, key))
            else:
                loaded.append(keys)

        for key in self._visited[()]:
            visit((key,))
        return LoadReport(*([spell(keys) for keys in paths] for paths in (loaded, missing, unexpected)))

    @torch.no_grad()
    def apply_tensors(self) -> None:
        """The old values are kept only where other people's code takes part, since copying them takes time."""
        self._apply_objects([load for load in self.objects if statefuls.is_stock(load.target)])
        loads: dict[Keys, ModuleLoad | OptimizerLoad] = {**self.modules, **self._optimizers}
        undo = self._undo if self._own_objects or any(load.may_fail for load in loads.values()) else None
        self._loose.apply(undo)
        for keys, load in loads.items():
            with blamed(keys):
                load.apply(undo)

    def apply_objects(self) -> None:
        """After the weights and the optimizers, as in a resume that is written by hand: a loader may read those."""
        with contextlib.ExitStack() as afterwards:
            for load in self._optimizers.values() if self._own_objects else ():
                afterwards.enter_context(load.keeping_settings())
            self._apply_objects(self._own_objects)

    @property
    def _own_objects(self) -> list[ObjectLoad]:
        return [load for load in self.objects if not statefuls.is_stock(load.target)]

    def _apply_objects(self, loads: list[ObjectLoad]) -> None:
        for load in sorted(loads, key=lambda load: load.holds_a_module):
            load.apply(self._undo)

    @torch.no_grad()
    def undo(self) -> None:
        with contextlib.suppress(Exception):  # a loader that raised may raise again; the other steps are still taken
            self._undo.close()

    def apply_values(self) -> None:
        self._undo.pop_all()
        for live, contents in self._refills:
            containers.refill(live, contents)
        state: Any = self._survey.state
        for key, value in self._values.items():
            if key not in state or state[key] is not value:
                state[key] = value

    def _top(self, state: MutableMapping[Any, Any], saved: dict[Any, Any], adds_keys: bool) -> dict[Any, Any]:
        live = _by_plain_key(dict(state))
        saved = mended(saved, dict(state)) if self._flattened else saved
        self.kept += [(key,) for key in live if key not in saved]
        if self.kept and self._strict:
            lacking = listing(map(spell, self.kept))
            raise CheckpointError(f"the checkpoint lacks {lacking}; it has {listing(map(repr, saved))}")
        unasked = [key for key in saved if key not in live and self._is_an_objects(saved[key], (key,))]
        self.skipped += [(key,) for key in unasked]
        adds_keys = adds_keys and (self._strict or not live or len(self.kept) < len(live))
        wanted = {key: value for key, value in saved.items() if key in live or (adds_keys and key not in unasked)}
        self._unasked += [(key,) for key in saved if key not in wanted]
        return dict(self._children(wanted, live, self._types.get(()), (), in_place=True))

    def _is_an_objects(self, saved: Any, keys: Keys) -> bool:
        """A foreign checkpoint does not say which of its dicts are the states of objects."""
        if self._saved.origin is None:
            return keys in self._object_paths
        return any(trees.holds(saved, kind) for kind in (dict, Unreadable))

    def value(self, saved: Any, live: Any, keys: Keys, in_place: bool) -> Any:
        """What belongs at `keys` after the load. Without `in_place`, no live tensor or container is reused.

        Goes on after a problem: a later `state_dict` may hold a collective, in which the other ranks would wait.
        """
        note = self._types.get(keys)
        first = (note or {}).get("same", keys)
        note = None if note and note["kind"] == "same" else note
        if not in_place and first in self._made:
            return self._made[first]
        try:
            made = self._convert(saved, live, note, keys, in_place)
            return made if in_place or first not in self._shared else self._made.setdefault(first, made)
        except Damaged as error:
            self._damage = self._damage or error
        except CheckpointError as error:
            self._problems.append(f"{spell(keys)}: {error}")
        except Exception as error:
            self._problems.append(f"{spell(keys)}: {type(error).__name__}: {error}")
        return live

    def _convert(self, saved: Any, live: Any, note: Note | None, keys: Keys, in_place: bool) -> Any:
        target, kind = private.wrappers.unwrap(live)[0], note and note["kind"]
        if isinstance(saved, Unreadable):
            raise CheckpointError(saved.reason)
        if isinstance(target, nn.Module):
            self._module(target, saved, keys)
        elif isinstance(target, Optimizer) and kind != "stateful":
            self._optimizer(target, saved, note, keys)
        elif not isinstance(target, Tensor) and (access := statefuls.access(target)):
            self._object(target, access.get, saved, note, keys)
        elif note and kind == "stateful" and "generator" in note:
            state = self._convert(saved, None, note["state"], keys, False)
            return statefuls.new_generator(note["generator"], state, note.get("device"))
        elif note and kind == "stateful":
            self.left_plain += [keys] if live is None else []
            return self._convert(saved, live, note["state"], keys, in_place)
        else:
            self.left_plain += [keys] if live is None and kind in LIVE_KINDS else []
            return self._data(saved, live, note, keys, in_place)
        return live

    def _module(self, module: nn.Module, saved: Any, keys: Keys) -> None:
        layout = self._survey.inspection.layout(module)

        def decode(entry: Any, live: Any, name: str) -> Any:
            return self.value(entry, live, (*keys, name), False)

        self.modules[keys] = ModuleLoad(layout, saved, decode, self._strict)

    def _optimizer(self, optimizer: Optimizer, saved: Any, note: Note | None, keys: Keys) -> None:
        groups = members(optimizer, self._survey)

        def decode(value: Any, live: Any, below: Keys) -> Any:
            return self.value(value, live, (*keys, *below), False)

        self._optimizers[keys] = OptimizerLoad(optimizer, groups, saved, note, decode, self._strict)

    def _object(self, target: object, get: Callable[[], Any], saved: Any, note: Note | None, keys: Keys) -> None:
        current = None
        # Only a guide to devices, sharding and classes, and a fresh object may have no state to give.
        with contextlib.suppress(Exception):
            current = get()
        if note and note["kind"] == "stateful":
            note = note["state"]
        elif isinstance(current, dict) and not isinstance(saved, dict):
            raise CheckpointError(f"it is a {type(target).__name__}, but the checkpoint has a {type(saved).__name__}")
        self._require_position_holds(target, saved, keys)
        state = self._convert(saved, current, note, keys, False)
        self.objects.append(ObjectLoad(keys, target, state))

    def _require_position_holds(self, target: object, saved: Any, keys: Keys) -> None:
        then, now = self._saved.world_size, self._world_size
        per_rank = any(path[: len(keys)] == keys for path in self._saved.per_rank)
        if then != now and loaders.is_bound_to_world_size(target, saved, per_rank):
            raise CheckpointError(
                f"it holds a position in the data for each of {then} ranks, and on {now} it would skip or repeat "
                "samples. Leave it out of the state for this load, and it starts its epoch anew; or put None in its "
                "place, to get the saved state as plain data."
            )

    def _data(self, saved: Any, live: Any, note: Note | None, keys: Keys, in_place: bool) -> Any:
        is_atom = note is not None and note["kind"] not in _NO_ATOMS
        if trees.is_branch(saved) and not is_atom:
            return self._container(saved, live, note, keys, in_place)
        is_tensor = isinstance(live, Tensor) and isinstance(saved, Stored | Tensor)
        self._require_no_objects(live, keys, parameters=in_place and not is_tensor)
        if isinstance(saved, Stored) and not (note and note["kind"] == "array"):
            if note and note.get("flat"):
                self._require_same_shards(saved, keys)
            return self._loose.restore(saved, live, note or {}, in_place)
        if isinstance(saved, Tensor):
            return subclasses.twin(saved, live.device) if isinstance(live, Tensor) else saved
        plain = saved.whole() if isinstance(saved, Stored) else saved
        if note and note["kind"] == "array":
            return self._revived(lambda: self._loose.array(arrays.revive(plain, note), live, in_place), plain, keys)
        value = self._revived(lambda: atoms.revive(plain, note, live), plain, keys)
        if in_place and type(value) is type(live) is set and self._refilled.setdefault(id(live), value) == value:
            self._refills.append((live, value))
            return live
        return value

    def _require_same_shards(self, saved: Stored, keys: Keys) -> None:
        """A copy of FSDP1's slice does not say which elements it holds."""
        is_own = any(keys[: len(path)] == path for path in self._saved.per_rank)
        sizes = self._survey.flat_sizes
        fits = saved.shape[0] in sizes or not any(each.role is Role.MODULE for each in self._survey.found)
        if is_own and not (fits and self._saved.world_size == self._world_size):
            raise CheckpointError(
                f"it is one rank's slice of an FSDP1 model on {self._saved.world_size} ranks, and fits no other "
                "layout. Leave it out of this load. To reshard it, save the module or the optimizer itself."
            )

    def _container(self, saved: Any, live: Any, note: Note | None, keys: Keys, in_place: bool) -> Any:
        opened = containers.opened(live)
        saved = mended(saved, live) if self._flattened else saved
        children = _by_plain_key(opened[0]) if opened else {}
        places = saved.keys() if isinstance(saved, dict) else range(len(saved))
        new = {plain: pair for plain, pair in children.items() if plain not in places}
        # A setting that the program has gained since the save keeps its value.
        kept = new if in_place and isinstance(saved, dict) and opened and isinstance(opened[0], dict) else {}
        for plain, (_, child) in new.items() if self._strict or not kept else ():
            self._require_no_objects(child, (*keys, plain), parameters=in_place)
        if not opened:
            self._require_no_objects(live, keys, parameters=in_place)
        self.kept += [(*keys, plain) for plain in kept]
        if isinstance(live, collections.defaultdict) and live.default_factory:
            # It makes its objects at their first use, which in this run is yet to come.
            unmade = (plain for plain in places if plain not in children and (*keys, plain) in self._object_paths)
            children |= {plain: (self._key(plain, note, keys), live.default_factory()) for plain in unmade}
        contents = containers.rebuilt(saved, [*self._children(saved, children, note, keys, in_place), *kept.values()])
        if note and "versions" in note:
            private.modules.set_versions(contents, note["versions"])
        if note and note["kind"] == "array":
            return self._revived(lambda: arrays.revive(list(contents), note), contents, keys)
        if in_place and containers.can_refill(live, contents):
            # One container may stand at several paths, as in `[[]] * 3`, where the saved ones were apart.
            first = self._refilled.setdefault(id(live), saved)
            if first is saved:
                self._refills.append((live, contents))
            if first is saved or (not trees.holds([first, saved], Stored | Tensor) and repr(first) == repr(saved)):  # type: ignore[arg-type]
                return live
        return self._revived(lambda: containers.revive(contents, note, live), contents, keys)

    def _children(
        self, saved: Any, live: dict[Any, tuple[Any, Any]], note: Note | None, keys: Keys, in_place: bool
    ) -> list[tuple[Any, Any]]:
        pairs = []
        if in_place:
            self._visited[keys] = [plain for plain, _ in containers.entries(saved)]
        for plain, value in containers.entries(saved):
            path = (*keys, plain)
            key, child = live.get(plain) or (self._key(plain, note, keys), None)
            if atoms.is_plain(child) and atoms.is_plain(value) and path not in self._types:
                pairs.append((key, value))
            else:
                pairs.append((key, self.value(value, child, path, in_place)))
        return pairs

    def _key(self, plain: Any, note: Note | None, keys: Keys) -> Any:
        key_note = (note or {}).get("keys", {}).get(plain)
        return self._revived(lambda: atoms.revive(plain, key_note), plain, (*keys, plain)) if key_note else plain

    def _revived(self, revive: Callable[[], Any], plain: Any, keys: Keys) -> Any:
        try:
            return revive()
        except UnknownClass:
            self.left_plain.append(keys)
            return plain

    def _require_no_objects(self, live: Any, keys: Keys, parameters: bool) -> None:
        """A live object must never be replaced by plain data, or left as it is, behind the caller's back."""
        if containers.opened(live) is None and not statefuls.access(live) and not isinstance(live, Tensor):
            return
        found = search(live, spell(keys))
        paths = [each.place.path for each in found if each.role in _LIVE_ROLES and not each.place.objects]
        paths += [path for path, tensor in loose_tensors(found) if parameters and _is_parameter(tensor)]
        if paths:
            raise CheckpointError(f"the checkpoint has no state for {listing(paths)}")


def _is_parameter(tensor: Tensor) -> bool:
    return isinstance(tensor, nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)


def _needs_target(note: Note) -> bool:
    return note["kind"] in LIVE_KINDS or bool(note.get("sharded"))


def _by_plain_key(contents: containers.Container) -> dict[Any, tuple[Any, Any]]:
    found = {}
    for key, value in containers.entries(contents):
        with contextlib.suppress(NotPlain):
            found[atoms.flatten(key)[0]] = key, value
    return found
