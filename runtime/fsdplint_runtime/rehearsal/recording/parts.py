"""Describes live objects as `Part`s."""

from __future__ import annotations

import random
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fsdplint_rules import rehearsal
from fsdplint_rules.rehearsal import Part, Value
from fsdplint_runtime import private
from fsdplint_runtime.rehearsal.gpu import generator
from fsdplint_runtime.rehearsal.gpu.devices import Usage
from fsdplint_runtime.rehearsal.recording.digests import digest, is_zero, storages, text_digest
from fsdplint_runtime.rehearsal.recording.variables import Found, attributes

_RATES = ("lr", "betas", "momentum", "weight_decay")


class Survey:
    """The objects of one step, with a name for each parameter."""

    def __init__(self, found: Found, optimizers: Iterable[Optimizer]) -> None:
        self._found = found
        self._trees = _outermost(found.modules)
        self._held = {
            name: {key: tensor for path, module in tree for key, tensor in _parameters(path, module)}
            for name, tree in self._trees.items()
        }
        self._names = {
            id(tensor): f"{name}.{key}" for name, held in reversed(self._held.items()) for key, tensor in held.items()
        }
        self._optimizers: dict[str, Optimizer] = {}
        for optimizer in optimizers:
            if not is_container(optimizer):
                self.name_of(optimizer)

    def name_of(self, optimizer: Optimizer) -> str:
        """A framework's wrapper lends its variable to the optimizer inside."""
        known = next((name for name, each in self._optimizers.items() if each is optimizer), None)
        if known is None:
            names = (n for n, each in self._found.optimizers.items() if private.wrappers.unwrap(each)[0] is optimizer)
            known = next(names, type(optimizer).__name__)
            while known in self._optimizers:
                known += "'"
            self._optimizers[known] = optimizer
        return known

    def trained(self) -> dict[str, Tensor]:
        return {name: value for each in self._optimizers.values() for name, value in self.named(each).items()}

    def weights(self) -> dict[str, Value]:
        return {name: digest([value]) for name, value in self.trained().items()}

    def rounded(self) -> dict[str, str]:
        """The largest trained tensor as it would come back from a checkpoint in half precision."""
        name, value = max(self.trained().items(), key=lambda item: item[1].numel(), default=("", torch.empty(0)))
        plain = private.rehearsing.local(value)
        halves = (torch.float16, torch.bfloat16) if name and value.dtype == torch.float32 else ()
        return {str(half).removeprefix("torch."): digest(each.to(half).float() for each in plain) for half in halves}

    def updated(self) -> list[Part]:
        """What an update changes."""
        optimizers = (
            Part("optimizer", name, type(each).__name__, _optimizer_state(each, self.named(each)))
            for name, each in self._optimizers.items()
        )
        return [Part("weights", "", "", self.weights()), *optimizers]

    def others(self) -> Iterator[Part]:
        found, trained = self._found, self.trained().values()
        for name, scheduler in found.schedulers.items():
            yield Part("scheduler", name, type(scheduler).__name__, _numbers(attributes(scheduler), hidden=False))
        for name, scaler in found.scalers.items():
            yield Part("scaler", name, type(scaler).__name__, dict(private.rehearsing.scaler_state(scaler)))
        for name, tree in self._trees.items():
            yield from self._module(name, tree, set(map(id, trained)))
        shapes = {value.shape for value in trained}
        memory = {address for held in self._held.values() for value in held.values() for address in storages(value)}
        for name, tensors in found.collections.items():
            # A state dict that a save left behind shares the weights' memory.
            if shapes <= {t.shape for t in tensors} and not any(storages(t) & memory for t in tensors):
                yield Part("copy", name, "", {"tensors": digest(tensors)})
        for name, stateful in found.statefuls.items():
            yield Part("attributes", name, type(stateful).__name__, _numbers(attributes(stateful)))
        for name, state in generators().items():
            yield Part("generator", name, "", {"state": state})
        for name, own in found.generators.items():
            yield Part("generator", f"`{name}`", type(own).__name__, {"state": _generator_state(own)})

    def _module(self, name: str, tree: list[tuple[str, nn.Module]], trained: set[int]) -> Iterator[Part]:
        held, kind = self._held[name], type(tree[0][1]).__name__
        yield Part("module", name, kind, {key: digest([t]) for key, t in held.items() if id(t) not in trained})
        buffers: dict[str, Value] = {}
        plain: dict[str, Value] = {}
        for path, module in tree:
            saved, passing = private.rehearsing.buffers(module)
            buffers |= {path + key: digest([value]) for key, value in saved.items()}
            own = {} if type(module).__module__.startswith("torch.") else attributes(module)
            own = {key: value for key, value in own.items() if key not in private.rehearsing.module_internals()}
            plain |= {
                path + key: value for key, value in _numbers({"training": module.training} | own | passing).items()
            }
        yield Part("buffers", name, kind, buffers)
        yield Part("attributes", name, kind, plain)

    def named(self, optimizer: Optimizer) -> dict[str, Tensor]:
        own, parameters = self.name_of(optimizer), (p for group in optimizer.param_groups for p in group["params"])
        return {self._names.get(id(p), f"parameter {index} of {own}"): p for index, p in enumerate(parameters)}


def is_container(optimizer: Optimizer) -> bool:
    """One that holds other optimizers has no state of its own, and comparing it would prove nothing."""
    for value in vars(optimizer).values():
        items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
        if any(isinstance(item, Optimizer) and item is not optimizer for item in items):
            return True
    return "param_groups" not in vars(optimizer)


def rates(optimizer: Optimizer) -> list[dict[str, float]]:
    def settings(group: dict[str, Any]) -> Iterator[tuple[str, float]]:
        for key in _RATES:
            value = group.get(key)
            value = value[0] if isinstance(value, list | tuple) and value else value
            if isinstance(value, int | float | Tensor):
                yield key, float(value)

    return [dict(settings(group)) for group in optimizer.param_groups]


def generators() -> dict[str, Value]:
    states: dict[str, Value] = {
        rehearsal.CPU: digest([generator.state(gpu=False)]),
        rehearsal.PYTHON: _generator_state(random),
    }
    if Usage.gpu:
        states[rehearsal.GPU] = digest([generator.state(gpu=True)])
    if numpy := sys.modules.get("numpy.random"):
        states[rehearsal.NUMPY] = _generator_state(numpy)
    return states


def _generator_state(source: Any) -> str:
    if hasattr(source, "getstate"):
        return "" if isinstance(source, random.SystemRandom) else f"{hash(source.getstate()[1]):x}"
    state = source.get_state() if hasattr(source, "get_state") else source.bit_generator.state
    if isinstance(state, tuple):
        return text_digest(f"{state[1].tobytes().hex()}{state[2:]}")
    return digest([state]) if isinstance(state, Tensor) else text_digest(repr(state))


def _optimizer_state(optimizer: Optimizer, parameters: Mapping[str, Tensor]) -> dict[str, Value]:
    """State that is all zeros is left out, since a load may create it before the first step would."""
    by_key: dict[str, list[Tensor]] = defaultdict(list)
    for _, parameter in sorted(parameters.items()):
        for key, value in optimizer.state.get(parameter, {}).items():
            tensor = torch.tensor(float(value)) if isinstance(value, int | float) else value
            if isinstance(tensor, Tensor) and not is_zero(tensor):
                by_key[str(key)].append(tensor)
    return {
        key: max(map(float, tensors)) if key == "step" and tensors[0].numel() == 1 else digest(tensors)
        for key, tensors in by_key.items()
    }


def _numbers(own: Mapping[str, Any], hidden: bool = True) -> dict[str, Value]:
    return {
        key: digest([value]) if isinstance(value, Tensor) else value if isinstance(value, bool) else float(value)
        for key, value in own.items()
        if issubclass(type(value), int | float | Tensor) and (hidden or not key.startswith("_"))
    }


def _outermost(modules: Mapping[str, nn.Module]) -> dict[str, list[tuple[str, nn.Module]]]:
    """Each model that is part of no other, as its modules with their paths. Wrappers add nothing to a path."""
    trees: dict[str, list[tuple[str, nn.Module]]] = {}
    roots: dict[int, str] = {}
    for name, module in modules.items():
        if private.modules.is_built(module) and (tree := list(_tree("", module, set()))):
            root = next(each for _, each in tree if not private.wrappers.peel(each))
            first = roots.setdefault(id(root), name)
            trees[first] = max(trees.get(first, []), tree, key=len)
    inside = {id(module) for tree in trees.values() for path, module in tree if path}
    return {name: sorted(trees[name], key=_wrappers_last) for root, name in roots.items() if root not in inside}


def _wrappers_last(entry: tuple[str, nn.Module]) -> bool:
    return private.wrappers.peel(entry[1]) is not None


def _tree(path: str, module: nn.Module, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    if id(module) in seen or type(module).__module__.startswith("torchmetrics"):
        return
    seen.add(id(module))
    yield path, module
    if inner := private.wrappers.peel(module):
        yield from _tree(path, inner[0], seen)
    else:
        for name, child in private.modules.children(module).items():
            yield from _tree(f"{path}{name}.", child, seen)


def _parameters(path: str, module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Under FSDP, the shards. What a module holds there depends on whether a forward came last."""
    if not private.fsdp.is_unit(module):
        if not private.fsdp.under_fsdp(module):
            yield from ((path + key, value) for key, value in private.modules.own_parameters(module).items())
        return
    is_flat = private.is_a(module, private.wrappers.FSDP1)
    paths = {id(each): inner for inner, each in _tree(path, module, set())}
    for managed in (private.fsdp.fsdp1_parameters if is_flat else private.fsdp.fsdp2_parameters)(module):
        owner, key = managed.slots[0]
        yield paths.get(id(owner), path) + key, managed.held
