"""What a module really holds: its parameters under clean names, and how each is spread over the ranks."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from fsdplint_rules.facts import Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.live.heap import Heap
from fsdplint_runtime.private.fsdp import FlatSlice, Managed


@dataclass(frozen=True)
class Node:
    """A module without its wrappers, under one of its names."""

    name: str
    module: nn.Module
    wrappers: tuple[nn.Module, ...]  # directly around it, outermost first
    above: tuple[nn.Module, ...]  # its ancestors and all wrappers around it or them

    @property
    def unit(self) -> nn.Module | None:
        return next((layer for layer in (*self.wrappers, self.module) if private.fsdp.is_unit(layer)), None)


@dataclass(eq=False)
class Weight:
    """One parameter."""

    held: Tensor  # what an optimizer must hold to train it
    shape: torch.Size
    wrapper: Wrapper
    origin: object
    unit: nn.Module | None = None
    flat: FlatSlice | None = None
    nested: bool = False
    ignored: bool = False  # it lies in a sharded model, but in no unit
    names: list[str] = field(default_factory=list)
    slots: list[tuple[nn.Module, str]] = field(default_factory=list)


class ModuleLayout:
    """The layout at one moment. `reference` may be a wrapper, or lie inside a unit."""

    def __init__(self, reference: nn.Module, heap: Heap | None = None) -> None:
        self.reference = reference
        self.nodes = list(_nodes(reference, "", ()))
        self.root = self.nodes[0].module
        self.units = list(dict.fromkeys(node.unit for node in self.nodes if node.unit is not None))
        self._managed: dict[nn.Module, dict[str, tuple[nn.Module, Managed]]] = {}
        self._record(self.units)
        self.outer_units: list[nn.Module] = []
        if self._claimed_from_outside():
            inside = {node.module for node in self.nodes}
            others = [unit for unit in (heap or Heap()).units if unit not in self.units]
            self.outer_units = [unit for unit in others if _manages_any(unit, inside)]
            self._record(self.outer_units)
        self.weights = self._weights()

    @functools.cached_property
    def wrapper(self) -> Wrapper:
        layers = [layer for node in self.nodes for layer in (*node.wrappers, node.module)]
        if any(private.is_a(layer, private.wrappers.FAIRSCALE) for layer in layers):
            return Wrapper.FAIRSCALE
        kinds = {weight.wrapper for weight in self.weights} | ({Wrapper.FSDP1} if self.lost_unit else set())
        ranked = (Wrapper.ZERO3, Wrapper.FSDP1, Wrapper.FSDP2, Wrapper.DDP)
        return next((kind for kind in ranked if kind in kinds), Wrapper.NONE)

    @property
    def bypassed(self) -> bool:
        """Whether the reference lies inside an FSDP1 wrapper that shards some of its parameters."""
        outside = (weight for weight in self.weights if weight.unit in self.outer_units)
        return self.lost_unit or any(weight.wrapper is Wrapper.FSDP1 for weight in outside)

    @functools.cached_property
    def lost_unit(self) -> bool:
        """Whether it holds flat parameters whose wrapper no longer exists."""
        recorded = {id(weight.held) for weight in self.weights if weight.flat}
        return any(
            id(flat) not in recorded for node in self.nodes for flat in private.fsdp.flat_parameters(node.module)
        )

    def unit_name(self, unit: nn.Module) -> str | None:
        """None for a unit above the reference."""
        return next((node.name for node in self.nodes if node.unit is unit), None)

    def _record(self, units: list[nn.Module]) -> None:
        for unit in units:
            for managed in managed_by(unit):
                for module, attribute in managed.slots:
                    self._managed.setdefault(module, {}).setdefault(attribute, (unit, managed))

    def _claimed_from_outside(self) -> bool:
        return any(
            private.fsdp.under_fsdp(node.module)
            and not any(map(private.fsdp.is_unit, (*node.above, node.module)))
            and not any(
                private.is_a(value, private.tensors.DTENSOR)
                for value in private.modules.own_parameters(node.module).values()
            )
            for node in self.nodes
        )

    def _weights(self) -> list[Weight]:
        found: dict[int, Weight] = {}
        unsynced = set().union(*(private.wrappers.ddp_ignored(layer) for node in self.nodes for layer in node.wrappers))
        for node in self.nodes:
            recorded = self._managed.get(node.module, {})
            own = private.modules.own_parameters(node.module)
            for attribute in {**own, **recorded}:
                if attribute in recorded:
                    unit, managed = recorded[attribute]
                    weight = found.setdefault(id(managed), _in_unit(unit, managed))
                else:
                    weight = found.setdefault(id(own[attribute]), _alone(own[attribute], node, unsynced))
                weight.names.append(f"{node.name}.{attribute}" if node.name else attribute)
                weight.slots.append((node.module, attribute))
        return list(found.values())


def managed_by(unit: nn.Module) -> list[Managed]:
    return (
        private.fsdp.fsdp1_parameters(unit)
        if private.is_a(unit, private.wrappers.FSDP1)
        else private.fsdp.fsdp2_parameters(unit)
    )


def bare(module: nn.Module) -> tuple[nn.Module, tuple[nn.Module, ...]]:
    """The module inside all wrappers, and those wrappers."""
    wrappers = []
    while (peeled := private.wrappers.peel(module)) is not None:
        wrappers.append(module)
        module = peeled[0]
    return module, tuple(wrappers)


def _nodes(reference: nn.Module, name: str, above: tuple[nn.Module, ...]) -> Iterator[Node]:
    module, wrappers = bare(reference)
    if any(module is each for each in above):  # a child that refers back; a torchmetrics metric "equals" anything
        return
    above = (*above, *wrappers)
    yield Node(name, module, wrappers, above)
    for step, child in private.modules.children(module).items():
        yield from _nodes(child, f"{name}.{step}" if name else step, (*above, module))


def _manages_any(unit: nn.Module, modules: set[nn.Module]) -> bool:
    return any(module in modules for managed in managed_by(unit) for module, _ in managed.slots)


def _in_unit(unit: nn.Module, managed: Managed) -> Weight:
    wrapper = Wrapper.FSDP2 if managed.flat is None else Wrapper.FSDP1 if managed.sharded else Wrapper.DDP
    return Weight(managed.held, managed.shape, wrapper, managed.origin, unit, managed.flat, managed.nested)


def _alone(parameter: Tensor, node: Node, unsynced: set[int]) -> Weight:
    layers = (*node.above, node.module)
    replicated = any(
        private.is_a(layer, private.wrappers.DDP) or private.is_a(layer, private.wrappers.REPLICATED)
        for layer in layers
    )
    if private.is_a(parameter, private.tensors.DTENSOR):
        wrapper = Wrapper.FSDP2
    elif private.tensors.is_partitioned(parameter):
        wrapper = Wrapper.ZERO3
    else:
        wrapper = Wrapper.DDP if replicated and id(parameter) not in unsynced else Wrapper.NONE
    shape = torch.Size() if nn.parameter.is_lazy(parameter) else parameter.shape
    ignored = (
        wrapper is Wrapper.NONE and not private.fsdp.is_flat(parameter) and any(map(private.fsdp.under_fsdp, layers))
    )
    return Weight(parameter, shape, wrapper, private.fsdp.origin(parameter), ignored=ignored)
