"""One look at a state that the guard is about to save or load."""

from __future__ import annotations

import functools

import torch
from torch.optim import Optimizer

from fsdplint_rules.facts import Sink, Wrapper
from fsdplint_rules.findings import Finding
from fsdplint_runtime.live import checking, finite, loaders
from fsdplint_runtime.live.inspection import Inspection
from fsdplint_runtime.live.payload import Role, role_of, search, with_inner_optimizers
from fsdplint_runtime.serialization import containers, statefuls


class Survey:
    def __init__(self, state: object) -> None:
        self.state = state
        self.found = search(state)
        self.inspection = Inspection()
        modules = (each for each in self.found if each.role is Role.MODULE and not each.place.objects)
        self.models = [(each.place.keys, self.inspection.layout(each.value)) for each in modules]
        self.loaders = loaders.among(self.found)

    @functools.cached_property
    def optimizers(self) -> list[Optimizer]:
        """Also those inside other objects."""
        outer = (each.value for each in self.found if each.role is Role.OPTIMIZER)
        return list(dict.fromkeys(inner for each in outer for inner in with_inner_optimizers(each)))

    @property
    def optimizers_within_reach(self) -> list[Optimizer]:
        """Those that a `state_dict` may touch. One of the user's own can get at any, as a global or in a closure."""
        objects = (each.value for each in self.found if each.role in (Role.STATEFUL, Role.SCHEDULER, Role.OPTIMIZER))
        others = () if all(map(statefuls.is_stock, objects)) else self.inspection.heap.optimizers
        return list(dict.fromkeys((*self.optimizers, *others)))  # the heap lacks what `gc.freeze` has put aside

    @property
    def is_weights_only(self) -> bool:
        return _holds_only_modules(self.state)

    @functools.cached_property
    def flat_sizes(self) -> set[int]:
        """The lengths of this rank's FSDP1 shards, and of its slices of the parameters that it holds only in part."""
        modules = [each.value for each in self.found if each.role is Role.MODULE]
        layouts = [self.inspection.layout(module) for module in modules]
        sliced = [(each.flat, each.shape) for one in layouts for each in one.weights if each.wrapper is Wrapper.FSDP1]
        sizes = {flat.count for flat, shape in sliced if flat and flat.original and (flat.count,) != shape}
        return (sizes | {len(flat.shard) for flat, _ in sliced if flat and not flat.original}) - {0, 1}

    def findings(self) -> list[Finding]:
        return checking.findings(self.found, Sink.GUARD, self.inspection)

    def non_finite(self, elsewhere: set[object]) -> list[Finding]:
        return checking.verdict([*finite.non_finite(self.found, self.inspection, elsewhere=elsewhere)])

    @property
    def devices(self) -> list[torch.device]:
        """The accelerators that hold the modules."""
        found = {weight.held.device for _, layout in self.models for weight in layout.weights}
        return sorted((device for device in found if device.type not in ("cpu", "meta")), key=str)


def _holds_only_modules(value: object) -> bool:
    if role_of(value) is Role.MODULE:
        return True
    opened = containers.opened(value)
    return bool(opened and opened[0] and all(_holds_only_modules(each) for _, each in containers.entries(opened[0])))
