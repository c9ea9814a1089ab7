"""The plan for any module: its state dict, with one name for a tied weight, as safetensors' `load_model` expects."""

from __future__ import annotations

import torch

from fsdplint_runtime.exporting.plan import Piece, Plan, cast_to
from fsdplint_runtime.exporting.weights import Weights


def plan(weights: Weights, dtype: torch.dtype | None) -> Plan:
    weights.require_only_tensors()
    first: dict[object, str] = {}
    for name in weights.tensors:
        first.setdefault(weights.identity(name), name)
    return Plan([Piece({name: cast_to(dtype, name, weights.tensors[name].dtype)}) for name in first.values()])
