"""A double of the model, to hand to its library: without wrappers or data, so that nothing communicates or changes."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.private.pretrained import adopt, shallow_copy

_SETTINGS = ("peft_config", "_peft_config")  # PEFT writes to them as it saves


def double(layout: ModuleLayout, stand_ins: Mapping[str, Tensor]) -> Any:
    parameters: dict[nn.Module, dict[str, Tensor]] = {}
    for weight in layout.weights:
        known = (stand_ins[name] for name in weight.names if name in stand_ins)
        stand_in = next(known, torch.empty(weight.shape, device="meta"))
        for module, attribute in weight.slots:
            parameters.setdefault(module, {})[attribute] = stand_in
    copies = {node.module: shallow_copy(node.module, parameters.get(node.module, {})) for node in layout.nodes}
    by_name = {node.name: copies[node.module] for node in layout.nodes}
    for name, module in by_name.items():
        if name:
            parent, _, attribute = name.rpartition(".")
            adopt(by_name[parent], attribute, module)
    shared: dict[int, Any] = {}
    for held in map(vars, copies.values()):
        held.update({name: copy.deepcopy(held[name], shared) for name in _SETTINGS if name in held})
    return by_name[""]
