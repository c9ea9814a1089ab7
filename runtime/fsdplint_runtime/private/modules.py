"""A module's tables of parameters, children and load hooks, and an optimizer's hooks."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime.private.fsdp import FLAT_KEY

# Called after every optimizer step. The public hooks cannot be removed from within a step, which runs through them.
OPTIMIZER_STEPPED = "torch.optim:Optimizer._optimizer_step_code"


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in _without_flat(module).items() if value is not None}


def children(module: nn.Module) -> dict[str, nn.Module]:
    """Unlike `named_children`, with every name of a child that has several."""
    return {name: child for name, child in module._modules.items() if child is not None}


def is_built(module: nn.Module) -> bool:
    """False for a module whose constructor failed early."""
    return "_parameters" in vars(module)


def stock_entries(module: nn.Module) -> list[str]:
    """The buffers and the extra state that torch's own loader looks for in this module."""
    kept = (name for name, held in module._buffers.items() if held is not None)
    extra = ["_extra_state"] if type(module).set_extra_state is not nn.Module.set_extra_state else []
    return [*(name for name in kept if name not in module._non_persistent_buffers_set), *extra]


def has_own_loader(holder: Any) -> bool:
    """Whether code from outside the core of torch takes part when a module, or an optimizer, loads a state."""
    prefix = "_optimizer" if isinstance(holder, torch.optim.Optimizer) else ""
    hooks = [hook for when in ("pre", "post") for hook in _hooks(holder, f"{prefix}_load_state_dict_{when}_hooks")]
    methods = [getattr(holder, name, None) for name in ("load_state_dict", "_load_from_state_dict")]
    core = ("torch.nn.", "torch.optim.", "torch.distributed.")
    return any(not str(getattr(code, "__module__", "")).startswith(core) for code in (*hooks, *methods) if code)


def _hooks(holder: object, table: str) -> list[Any]:
    return [getattr(hook, "hook", hook) for hook in getattr(holder, table, {}).values()]


def versions(state: object) -> dict[str, int]:
    """What a module's state dict says of each submodule's format. Without it, a loader assumes the oldest."""
    entries = getattr(state, "_metadata", {}).items() if type(state) is OrderedDict else ()
    return {name: entry["version"] for name, entry in entries if type(entry.get("version")) is int}


def set_versions(state: Any, versions: Mapping[str, int]) -> None:
    state._metadata = OrderedDict((name, {"version": version}) for name, version in versions.items())


def resizes_on_load(module: nn.Module) -> bool:
    """Whether the module may adapt its own buffers to the shapes that it is given."""
    loader = type(module)._load_from_state_dict
    custom = loader is not nn.Module._load_from_state_dict and not loader.__module__.startswith("torch.nn.")
    return custom or bool(module._load_state_dict_pre_hooks)


def _without_flat(module: nn.Module) -> dict[str, Tensor | None]:
    return {name: value for name, value in module._parameters.items() if name != FLAT_KEY}


@contextlib.contextmanager
def rearranged(
    modules: Mapping[nn.Module, Mapping[str, nn.Module]], parameters: Mapping[nn.Module, Mapping[str, Tensor]]
) -> Iterator[None]:
    """Give modules other children and other parameters for a while, without running their registration hooks."""
    tables = [
        *((module, "_modules", {**module._modules, **new}) for module, new in modules.items()),
        *((module, "_parameters", {**_without_flat(module), **new}) for module, new in parameters.items()),
    ]
    before = [(module, name, vars(module)[name]) for module, name, _ in tables]
    try:
        for module, name, table in tables:
            vars(module)[name] = table
        yield
    finally:
        for module, name, table in before:
            vars(module)[name] = table
