"""The facts about live modules, optimizers, schedulers and payloads."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from torch import Tensor, nn
from torch.utils.data import DataLoader

from fsdplint_rules import facts
from fsdplint_rules.facts import At, Event, Framework, Item, Job, Sink, Thing, Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.heap import Heap
from fsdplint_runtime.live.layout import ModuleLayout, Weight, managed_by
from fsdplint_runtime.live.paths import attributes
from fsdplint_runtime.live.payload import Found, Role, search, with_inner_optimizers
from fsdplint_runtime.live.values import foreign, is_rng_state
from fsdplint_runtime.live.wraps import wrap_events
from fsdplint_runtime.serialization import statefuls

_HPARAMS = ("hyper_parameters", "datamodule_hyper_parameters", "hparams")
_LIBRARIES = {
    "torch": "torch",
    "lightning": "lightning",
    "pytorch_lightning": "lightning",
    "lightning_fabric": "lightning",
    "accelerate": "accelerate",
    "transformers": "transformers",
}


def job() -> Job:
    versions = {}
    for module, library in _LIBRARIES.items():
        if version := getattr(sys.modules.get(module), "__version__", None):
            try:
                versions[library] = SpecifierSet(f"=={str(version).partition('+')[0]}")
            except InvalidSpecifier:
                continue
    size = dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1
    return Job(versions, size, live=True)


class Inspection:
    """One look at live objects. It remembers what it saw, so make a new one when they may have changed.

    Optimizers are judged against the modules seen so far: `models`, and those of any payload.
    """

    def __init__(self, models: Iterable[nn.Module] = ()) -> None:
        self.heap = Heap()
        self._layouts: dict[int, ModuleLayout] = {}
        self._outer: dict[int, int] = {}  # by id: an optimizer inside another counts as that one
        for module in models:
            self.layout(module)

    def layout(self, module: nn.Module) -> ModuleLayout:
        if id(module) not in self._layouts:
            self._layouts[id(module)] = ModuleLayout(module, self.heap)
        return self._layouts[id(module)]

    def model(self, module: nn.Module) -> facts.Model:
        layout = self.layout(module)
        wrappers = layout.nodes[0].wrappers
        fabric = any(map(private.wrappers.is_fabric_module, wrappers))
        prefixes = (peeled[2] for peeled in map(private.wrappers.peel, wrappers) if peeled)
        return facts.Model(
            id(layout.root),
            layout.wrapper,
            bypassed=layout.bypassed,
            gathered=any(private.fsdp.is_summoned(unit) for unit in (*layout.units, *layout.outer_units)),
            nested=any(node.unit is not None for node in layout.nodes[1:]),
            prefix="" if fabric else "".join(prefixes),
            framework=Framework.FABRIC if fabric else None,
            has_parameters=bool(layout.weights) or layout.lost_unit,
        )

    def optimizer(self, reference: Any) -> facts.Optimizer:
        optimizer, framework = private.wrappers.unwrap(reference)
        held = parameters(optimizer)
        ids = set(map(id, held))
        layouts = list(self._layouts.values())
        owner = next((layout for layout in layouts if any(id(weight.held) in ids for weight in layout.weights)), None)
        replaced = self._replaced_in(held, layouts)
        owner = replaced or owner
        momentum = any(group.get("momentum") for group in optimizer.param_groups)
        return facts.Optimizer(
            self._outer.get(id(optimizer), id(optimizer)),
            self.model(owner.reference) if owner else _owner_by_type(held),
            framework,
            stale=True if replaced else False if owner else None,
            stepped=True if optimizer.state else None,
            has_state=momentum or type(optimizer) is not torch.optim.SGD,
            class_name=type(optimizer).__name__,
        )

    def scheduler(self, reference: Any) -> facts.Scheduler:
        scheduler, framework = private.wrappers.unwrap(reference)
        driven = getattr(scheduler, "optimizer", None)
        optimizer = self.optimizer(driven) if isinstance(driven, torch.optim.Optimizer) else None
        if optimizer and framework:
            optimizer = replace(optimizer, framework=framework)
        return facts.Scheduler(id(scheduler), optimizer, type(scheduler).__name__, positioned=None)

    def wrap_events(self, module: nn.Module, at: At | None = None, path: str = "model") -> list[Event]:
        """The `Wrap`, `Tie` and `Ignored` events of a model that is wrapped already."""
        return list(wrap_events(self.layout(module), self.model(module), at or At(), path))

    def items(self, payload: object, sink: Sink = Sink.TORCH, name: str = "state") -> tuple[Item, ...]:
        """The values of a payload that are not plain data, each with its path from `name`."""
        return self.items_of(search(payload, name), sink)

    def items_of(self, found: list[Found], sink: Sink) -> tuple[Item, ...]:
        for each in found:
            if each.role is Role.MODULE:
                self.layout(each.value)
            elif each.role is Role.OPTIMIZER:
                outer, *inner = map(id, with_inner_optimizers(each.value))
                self._outer |= dict.fromkeys(inner, self._outer.get(outer, outer))
        return tuple(self._items(found, sink))

    def _items(self, found: list[Found], sink: Sink) -> Iterator[Item]:
        # What a stateful object holds is pickled only if the object is, and then the object is the culprit.
        holders = [each.place.keys for each in found if each.role in (Role.SCHEDULER, Role.STATEFUL)]
        for each in found:
            keys, path = each.place.keys, each.place.path
            if each.place.objects and (sink is Sink.GUARD or any(keys[: len(own)] == own for own in holders)):
                continue
            thing = self._thing(each, sink)
            if thing is not None:
                path += self._culprit(each.value) if each.role is Role.MODULE and sink is not Sink.GUARD else ""
                named = tuple(key if isinstance(key, str | int) else None for key in keys)
                by_rank = None if any(character.isdigit() for character in path) else False
                yield Item(thing, path, named, keyed_by_rank=by_rank, hparam=len(keys) > 1 and keys[0] in _HPARAMS)

    def _thing(self, found: Found, sink: Sink) -> Thing | None:
        value = found.value
        match found.role:
            case Role.MODULE:
                return self.model(value)
            case Role.OPTIMIZER:
                return self.optimizer(value)
            case Role.SCHEDULER:
                return self.scheduler(value)
            case Role.STATEFUL:
                return _stateful(value, sink)
            case Role.OPTIMIZER_STATE:
                return self.optimizer_state(value)
            case Role.TENSORS:
                return self.tensors(value) or (facts.PerRank("RNG state") if is_rng_state(value) else None)
        return foreign(value, sink) if found.role is Role.OTHER else None

    def _culprit(self, module: nn.Module) -> str:
        """The way to the first unit of a module that is not one itself."""
        nodes = self.layout(module).nodes
        return next((attributes(node.name) for node in nodes if node.unit is not None), "")

    def tensors(self, value: Any) -> facts.State | None:
        """The fact for a tensor, or a state dict, that is only this rank's part. None if it is whole."""
        named = value if isinstance(value, dict) else dict(enumerate([value] if isinstance(value, Tensor) else value))
        tensors = [tensor for tensor in named.values() if isinstance(tensor, Tensor)]
        keyed_flat = any(map(private.fsdp.is_flat_key, named))
        if keyed_flat and any(map(tensor_info.is_distributed, tensors)):  # FSDP1's local state dict
            return facts.State(id(value), facts.Model(0, Wrapper.FSDP1), facts.Layout.FLAT)
        if any(map(tensor_info.is_partial, tensors)):
            return facts.State(id(value), _owner_by_type(tensors), facts.Layout.SHARDED)
        # Original parameters keep their mark when they are whole: without sharding, or while gathered.
        marked = {tensor.dim() for tensor in tensors if private.fsdp.is_flat(tensor)} == {1}
        if keyed_flat or (tensor_info.may_be_flat(tensors) and (marked or self._in_flat_shard(tensors))):
            owner = facts.Model(0, Wrapper.FSDP1, bypassed=not marked)
            return facts.State(id(value), owner, facts.Layout.FLAT, "parameters" if marked else "state_dict")
        return None

    def optimizer_state(self, value: dict[str, Any]) -> facts.State | None:
        """As `tensors`, for an optimizer's state dict."""
        entries = [entry for entry in value["state"].values() if isinstance(entry, dict)]
        moments = [held for entry in entries for held in entry.values() if isinstance(held, Tensor)]
        source = "state_dict" if all(isinstance(key, int) for key in value["state"]) else "getter"
        if any(map(tensor_info.is_partial, moments)):
            return facts.State(id(value), facts.Optimizer(0, _owner_by_type(moments)), facts.Layout.SHARDED, source)
        if source == "state_dict" and tensor_info.may_be_flat(moments) and all(moment.dim() <= 1 for moment in moments):
            for optimizer in self.heap.optimizers:
                flat = [held for held in optimizer.state if isinstance(held, Tensor) and private.fsdp.is_flat(held)]
                if not set(map(id, entries)).isdisjoint(id(optimizer.state[held]) for held in flat):
                    return facts.State(id(value), self.optimizer(optimizer), facts.Layout.FLAT)
        return None

    def _in_flat_shard(self, tensors: list[Tensor]) -> bool:
        vectors = [tensor for tensor in tensors if tensor_info.is_dense(tensor) and tensor.dim() == 1]
        storages = set(map(tensor_info.storage_id, vectors))
        seen = (weight for layout in self._layouts.values() for weight in layout.weights)
        if any(
            w.flat and w.wrapper is Wrapper.FSDP1 and tensor_info.storage_id(w.flat.shard) in storages for w in seen
        ):
            return True
        return any(map(tensor_info.is_slice, vectors)) and not storages.isdisjoint(self._flat_storages)

    @functools.cached_property
    def _flat_storages(self) -> set[int]:
        records = (managed for unit in self.heap.units for managed in managed_by(unit))
        return {tensor_info.storage_id(each.flat.shard) for each in records if each.flat and each.sharded}

    def _replaced_in(self, held: list[Tensor], layouts: list[ModuleLayout]) -> ModuleLayout | None:
        """The model whose wrap replaced parameters that an optimizer still holds."""
        current = {id(weight.held) for layout in layouts for weight in layout.weights}
        strays = [
            p
            for p in held
            if id(p) not in current and not private.fsdp.is_flat(p) and not tensor_info.is_distributed(p)
        ]
        ids = set(map(id, held))
        for layout in layouts if strays else ():
            untrained = [weight for weight in layout.weights if weight.unit is not None and id(weight.held) not in ids]
            if _look_alike(strays, untrained) and _look_alike(self._homeless(strays), untrained):
                return layout
        return None

    def _homeless(self, strays: list[Tensor]) -> list[Tensor]:
        """Leaves out the parameters of modules that were not passed, such as a second model of the same shape."""
        homes = (module for module in self.heap.modules if not private.fsdp.under_fsdp(module))
        housed = {id(parameter) for module in homes for parameter in private.modules.own_parameters(module).values()}
        return [parameter for parameter in strays if id(parameter) not in housed]


def parameters(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _look_alike(strays: list[Tensor], weights: list[Weight]) -> bool:
    """A wrap leaves no mark on the parameters that it replaces, but they keep their shapes."""
    shapes = collections.Counter(p.shape for p in strays if isinstance(p, nn.Parameter))
    return 2 * (shapes & collections.Counter(weight.shape for weight in weights)).total() > len(strays)


def _owner_by_type(tensors: list[Tensor]) -> facts.Model | None:
    if any(private.is_a(tensor, private.tensors.DTENSOR) for tensor in tensors):
        return facts.Model(0, Wrapper.FSDP2)
    if any(private.is_a(tensor, private.tensors.SHARDED_TENSOR) or private.fsdp.is_flat(tensor) for tensor in tensors):
        return facts.Model(0, Wrapper.FSDP1)
    return None


def _stateful(reference: object, sink: Sink) -> Thing | None:
    value = private.wrappers.unwrap(reference)[0]
    if sink is Sink.GUARD and statefuls.access(value) is None:
        return foreign(value, sink)
    if not hasattr(value, "state_dict") and not isinstance(value, DataLoader):  # a random generator
        return None if sink is Sink.GUARD else foreign(value, sink)
    scaler = isinstance(value, torch.amp.GradScaler)
    kind = "data loader" if isinstance(value, DataLoader) else "gradient scaler" if scaler else "object"
    return facts.Stateful(id(value), kind, type(value).__name__)
