"""The parameters of an optimizer, under names that do not depend on the wrapper or the world size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

from fsdplint_rules.facts import Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.live.heap import Heap
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.layout import ModuleLayout, Weight, managed_by
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.live.payload import loose_tensors
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.private.fsdp import FlatSlice

Models = Sequence[tuple[Keys, ModuleLayout]]


@dataclass(frozen=True)
class Member:
    """One parameter as the model's author knows it. An FSDP1 flat parameter has many."""

    name: str | int
    held: Tensor
    weight: Weight | None
    alias: str | None = None  # for one that no module in the state names, and that is numbered

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None while it is lazy."""
        return None if nn.parameter.is_lazy(self.held) else tuple((self.weight or self.held).shape)

    @property
    def flat(self) -> FlatSlice | None:
        """Set when the optimizer's tensors for it are FSDP1's slices."""
        if self.weight is None or self.weight.flat is None:
            return None
        return None if self.weight.flat.original and self.weight.wrapper is not Wrapper.FSDP1 else self.weight.flat


def members(optimizer: Optimizer, survey: Survey) -> list[list[Member]]:
    """By parameter group."""
    held, models, heap = parameters(optimizer), survey.models, survey.inspection.heap
    known = _named(held, models)
    if not _has_all_flat(held, known):
        known = _named(held, [*models, *(((f"fsdp{i}",), root) for i, root in enumerate(_roots(heap)))])
    if not _has_all_flat(held, known):
        raise CheckpointError("it trains FSDP1 parameters whose model is gone; put the wrapped model in the state")
    rank = {member.name: index for index, member in enumerate(known)}
    by_parameter: dict[int, list[Member]] = {}
    for member in known:
        by_parameter.setdefault(id(member.held), []).append(member)
    unnamed = [parameter for parameter in held if id(parameter) not in by_parameter]
    aliases = _aliases(unnamed, optimizer, survey) if unnamed else {}
    for number, parameter in enumerate(unnamed):
        by_parameter[id(parameter)] = [Member(number, parameter, None, aliases.get(id(parameter)))]
    groups = []
    for group in optimizer.param_groups:
        found = [each for p in group["params"] for each in by_parameter[id(p)]]
        # Stock `load_state_dict` pairs by position, and a plain model lists its parameters in another order.
        if any(member.flat and not member.flat.original for member in found):
            found.sort(key=lambda member: rank.get(member.name, len(rank)))
        groups.append(found)
    return groups


def _named(held: list[Tensor], models: Models) -> list[Member]:
    ids = set(map(id, held))
    trained = [(keys, [weight for weight in layout.weights if id(weight.held) in ids]) for keys, layout in models]
    everything = {_identity(weight) for _, weights in trained for weight in weights}
    for _, weights in trained:
        if len(weights) == len(everything):
            return [Member(weight.names[0], weight.held, weight) for weight in weights]
    found: dict[object, Member] = {}
    for keys, weights in trained:
        for weight in weights:
            name = ".".join((*map(str, keys), weight.names[0]))
            found.setdefault(_identity(weight), Member(name, weight.held, weight))
    return list(found.values())


def _aliases(unnamed: list[Tensor], optimizer: Optimizer, survey: Survey) -> dict[int, str]:
    """A parameter's place in the state, or else its name in the optimizer, or else in a module outside the state."""
    found = {
        id(parameter): name
        for group in optimizer.param_groups
        for parameter, name in zip(group["params"], group.get("param_names", ()), strict=False)
    }
    found |= {id(tensor): path for path, tensor in reversed(list(loose_tensors(survey.found)))}
    if not (rest := set(map(id, unnamed)) - found.keys()):
        return found
    owners = [module for module in survey.inspection.heap.modules if rest <= _parameters_under(module)]
    if owners:
        layout = ModuleLayout(min(owners, key=lambda module: len(list(module.modules()))), survey.inspection.heap)
        found |= {id(weight.held): weight.names[0] for weight in layout.weights if id(weight.held) in rest}
    return found


def _parameters_under(module: nn.Module) -> set[int]:
    return {id(parameter) for each in module.modules() for parameter in private.modules.own_parameters(each).values()}


def _identity(weight: Weight) -> object:
    return id(weight.held), weight.flat and weight.flat.index


def _has_all_flat(held: list[Tensor], known: list[Member]) -> bool:
    """Whether every element of every FSDP1 parameter has a name."""
    flat = [member.weight for member in known if member.weight and member.weight.flat]
    if not {id(p) for p in held if private.fsdp.is_flat(p)} <= {id(weight.held) for weight in flat}:
        return False
    merged = [weight.unit for weight in flat if weight.unit is not None and weight.flat and not weight.flat.original]
    return len(merged) == sum(len(managed_by(unit)) for unit in set(merged))


def _roots(heap: Heap) -> list[ModuleLayout]:
    units = [unit for unit in heap.units if private.is_a(unit, private.wrappers.FSDP1)]
    inner = {module for unit in units for module in unit.modules() if module is not unit}
    return [ModuleLayout(unit, heap) for unit in units if unit not in inner]
