"""`export`: a model as a folder of safetensors files, which is gathered and written one file at a time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from os import PathLike

import torch
from torch import nn

from fsdplint_runtime.capture.snapshot import take
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.rendezvous import rendezvous
from fsdplint_runtime.errors import CheckpointError, explain, refusal, warn
from fsdplint_runtime.exporting import adapters, plain, pretrained, writing
from fsdplint_runtime.exporting.folder import Folder
from fsdplint_runtime.exporting.plan import Plan
from fsdplint_runtime.exporting.weights import Weights
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.private import is_a
from fsdplint_runtime.private.pretrained import MIXED_PEFT_MODEL, MODEL, has_adapter
from fsdplint_runtime.saving import checked
from fsdplint_runtime.storage.atomic import local_path

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def export(
    model: nn.Module | Sequence[nn.Module],
    path: str | PathLike[str],
    dtype: torch.dtype | None = None,
    *,
    timeout: float = 300,
    max_shard_size: int = 4 * 10**9,
) -> None:
    """Write `model` to the folder `path` as safetensors, replacing any export there at once. Every rank must call it.

    A Transformers model gets its config too, so that `from_pretrained(path)` works, and of a PEFT model only the active
    adapter is written. `model` may be a list of this rank's pipeline stages. `dtype` casts the floating-point weights.
    Rank 0 holds one file at a time, of up to `max_shard_size` bytes. `timeout` is how many seconds a rank waits for
    another. Raises `CheckpointError`, on all ranks.
    """
    state = {"model": model}
    with Coordinator("export", timeout) as coordinator:
        vet = functools.partial(_vet, model, path, dtype, max_shard_size)
        rendezvous(coordinator, state, vet, path=path, dtype=dtype, max_shard_size=max_shard_size)
        survey, findings = coordinator.each("checking the model", lambda: checked(state))
        snapshot = take(coordinator, survey)
        coordinator.each("comparing the model", snapshot.require_wholes)
        weights = coordinator.each("checking the weights", lambda: Weights(snapshot, _finite(survey)))
        plan = coordinator.each("planning the files", lambda: _plan(weights, dtype) if coordinator.leads else Plan([]))
        remarks = writing.write(coordinator, weights, plan, Folder(local_path(path, "export")), max_shard_size)
    for message in (*map(explain, findings), *remarks):
        warn(message)


def _vet(model: object, path: object, dtype: object, max_shard_size: object) -> None:
    stages = model if isinstance(model, list | tuple) and model else [model]
    for stage in stages:
        if not isinstance(stage, nn.Module):
            raise CheckpointError(
                f"the model must be a module or a list of pipeline stages, not a {type(stage).__name__}"
            )
    local_path(path, "export")
    if dtype is not None and not any(dtype is each for each in _DTYPES):
        raise CheckpointError(f"dtype must be None or one of {', '.join(map(str, _DTYPES))}, not {dtype!r}")
    if isinstance(max_shard_size, bool) or not isinstance(max_shard_size, int | float) or not max_shard_size > 0:
        raise CheckpointError(f"max_shard_size must be a positive number of bytes, not {max_shard_size!r}")
    writing.safetensors()


def _finite(survey: Survey) -> Survey:
    if findings := survey.non_finite(set()):
        raise refusal(findings)
    return survey


def _plan(weights: Weights, dtype: torch.dtype | None) -> Plan:
    root = weights.layouts[0].root
    if is_a(root, MIXED_PEFT_MODEL):
        raise CheckpointError("PEFT has no file format for a PeftMixedModel; export the result of `merge_and_unload()`")
    if has_adapter(root):
        return adapters.plan(weights, dtype)
    return pretrained.plan(weights, dtype) if is_a(root, MODEL) else plain.plan(weights, dtype)
