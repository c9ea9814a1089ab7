"""Trained weights that a Trainer's checkpoint of a PEFT model lacks."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.watch.memory import Memory

_ADAPTER = "adapter_model.safetensors"
_NO_WEIGHTS = re.compile(r"(optimizer|scheduler|scaler|rng_state|training_args|tokenizer).*|.*\.(json|md|txt|jinja)")


def trained_outside(memory: Memory, model: Any) -> list[Sequence[str]]:
    """The names of each parameter that an optimizer updates, and that is no part of an adapter."""
    updated = {id(each) for one, _ in memory.optimizers.items() for each in parameters(one) if one.state.get(each)}
    adapters = set(model.peft_config)
    weights = (each for each in memory.inspection().layout(model).weights if id(each.held) in updated)
    return [each.names for each in weights if all(adapters.isdisjoint(name.split(".")) for name in each.names)]


def lacking(folder: str, trained: Sequence[Sequence[str]]) -> list[str]:
    """Nothing unless the folder is one to resume from, and the adapter is the only file that can hold weights."""
    try:
        files = os.listdir(folder)
        with open(os.path.join(folder, _ADAPTER), "rb") as file:
            saved = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    except (OSError, ValueError):  # it has been rotated away, or has another format
        return []
    if "optimizer.pt" not in files or not all(name == _ADAPTER or _NO_WEIGHTS.fullmatch(name) for name in files):
        return []
    return [names[0] for names in trained if not any(name in saved for name in names)]
