"""The values that Transformers and PEFT give to tensors that a checkpoint lacks. They work on a double of the model."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime import private
from fsdplint_runtime.exporting.doubles import double
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.private import hub, meta
from fsdplint_runtime.private.pretrained import MODEL, has_adapter


def tensors_of(layout: ModuleLayout) -> dict[str, Tensor]:
    """Every parameter and buffer, under each of its names."""
    found = {name: weight.held for weight in layout.weights for name in weight.names}
    for node in layout.nodes:
        found |= {_joined(node.name, name): held for name, held in meta.buffers(node.module).items()}
    return found


def unsaved_buffers(layout: ModuleLayout) -> dict[str, nn.Module]:
    """Those that no state dict has, each with its module."""
    return {
        _joined(node.name, name): node.module
        for node in layout.nodes
        for name in meta.buffers(node.module)
        if not meta.is_persistent(node.module, name)
    }


def adapters_of(layout: ModuleLayout) -> dict[str, Any]:
    """PEFT's settings for each adapter, by its name."""
    tables = (vars(node.module).get("peft_config") or {} for node in layout.nodes)
    return {name: config for table in tables for name, config in table.items()}


def is_garbage(held: Tensor, initial: Tensor) -> bool:
    """Whether no cast or scaling could have made this of its initial value. A constant may be where a count starts."""
    now, then = held.detach().to("cpu", torch.float64), initial.to(torch.float64)
    if not then.numel() or then.min() == then.max() or not then.isfinite().all():
        return False
    sizes = now.abs()
    tiny = (sizes > 0) & (sizes < 1e-12 * then.abs()[then != 0].min())
    odd = ~now.isfinite() | tiny | (sizes > 1e6 * then.abs().max()) | ((now < 0) & (then.min() >= 0))
    return bool(odd.any() or now.min() == now.max())


@torch.no_grad()
def initial_values(layout: ModuleLayout, wanted: Collection[str], seed: int) -> dict[str, Tensor]:
    """Whole CPU tensors, the same on all ranks. A name is left out if neither library sets all of it."""
    nodes = [node for node in layout.nodes if private.is_a(node.module, MODEL)]
    if not nodes and not has_adapter(layout.root):
        return {}
    live = tensors_of(layout)
    configs = adapters_of(layout)
    adapters = {name for name in wanted if not configs.keys().isdisjoint(name.split("."))}
    copies = {name: _original(name, configs) for name in adapters if _original(name, configs) in wanted}
    shapes = {name: weight.shape for weight in layout.weights for name in weight.names}
    made: dict[int, Tensor] = {}
    blanks = {name: made.setdefault(id(live[name]), _blank(live[name], shapes.get(name))) for name in sorted(wanted)}
    stand_ins = {name: _stand_in(held, shapes.get(name)) for name, held in live.items()} | blanks
    model = double(layout, stand_ins)
    twins = dict(model.named_modules(remove_duplicate=False))
    owners = {name.rsplit(".", depth)[0] for name in wanted for depth in range(1, name.count(".") + 1)} | {""}
    for node in layout.nodes:
        buffers = {name: stand_ins[_joined(node.name, name)] for name in meta.buffers(node.module)}
        meta.furnish(twins[node.name], node.module, buffers)
        hub.mark_initialized(twins[node.name])
    for name in owners:
        hub.mark_initialized(twins[name], False)
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        for node in nodes:
            hub.initialize(twins[node.name])
        layers = [name for name in sorted(owners) if private.is_a(twins[name], hub.TUNED_LAYER)]
        started = tuple(f"{name}." for name in layers if hub.initialize_lora(twins[name], configs))
    # What Transformers draws for an adapter's layers is not what the adapter needs.
    found = {name: _at(twins, name) for name in wanted if name not in adapters or name.startswith(started)}
    found = {name: value for name, value in found.items() if _is_set(value, blanks[name])}
    return found | {name: found[original] for name, original in copies.items() if original in found}


def _original(name: str, adapters: Collection[str]) -> str | None:
    """What an entry of `modules_to_save` starts as a copy of."""
    parts = (name.partition(f"modules_to_save.{adapter}.") for adapter in adapters)
    return next((f"{start}original_module.{end}" for start, found, end in parts if found), None)


def _blank(like: Tensor, shape: torch.Size | None) -> Tensor:
    blank = torch.empty(like.shape if shape is None else shape, dtype=like.dtype, device="cpu")
    return (
        torch.full_like(blank, torch.nan)
        if blank.is_floating_point()
        else torch.zeros(blank.shape, dtype=blank.dtype, device="cpu")
    )


def _stand_in(like: Tensor, shape: torch.Size | None) -> Tensor:
    made = torch.empty(like.shape if shape is None else shape, dtype=like.dtype, device="meta")
    hub.mark_initialized(made)
    return made


def _is_set(value: Tensor, blank: Tensor) -> bool:
    if value.is_meta or value.shape != blank.shape:
        return False
    if value.is_floating_point():
        return not value.isnan().any()
    return value is not blank or private.tensors.changes_of(value) > 0


def _at(modules: dict[str, Any], name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(modules[module], attribute)


def _joined(module: str, key: str) -> str:
    return f"{module}.{key}" if module else key
