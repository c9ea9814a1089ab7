"""The facts that a wrap leaves behind in a model."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn

from fsdplint_rules.facts import At, Event, Ignored, Model, Tie, Wrap
from fsdplint_runtime import private
from fsdplint_runtime.live.layout import ModuleLayout, Weight
from fsdplint_runtime.live.paths import attributes

_GUESSED_TIE = "an embedding and an output layer with equal weights were tied before the wrap"
_SAMPLE = 256


def wrap_events(layout: ModuleLayout, model: Model, at: At, path: str) -> Iterator[Event]:
    if not any(weight.unit is not None for weight in layout.weights):
        return
    flat = [weight.flat for weight in layout.weights if weight.flat]
    call = "FullyShardedDataParallel" if flat else "fully_shard"
    yield Wrap(at, model, call, use_orig_params=flat[0].original if flat else None)
    for weight in layout.weights:
        if len(weight.names) > 1:
            yield Tie(at, model, (weight.names[0], weight.names[1]), False, path=path + attributes(weight.names[1]))
    for pairs, where in ((split_ties(layout), at), (_lost_ties(layout), replace(at, assumptions=(_GUESSED_TIE,)))):
        for first, second in pairs:
            yield Tie(where, model, (first.names[0], second.names[0]), True, path=path + attributes(second.names[0]))
    layers = collections.defaultdict(list)
    for weight in layout.weights:
        if weight.ignored:
            layers[weight.names[0].rpartition(".")[0] or weight.names[0]].append(weight.held.requires_grad)
    for name, trains in layers.items():
        yield Ignored(at, model, name, any(trains), path + attributes(name))


def split_ties(layout: ModuleLayout) -> Iterator[tuple[Weight, Weight]]:
    """Parameters that were one before the wrap."""
    first: dict[object, Weight] = {}
    for weight in layout.weights:
        if weight.origin is not None and first.setdefault(weight.origin, weight) is not weight:
            yield first[weight.origin], weight


def _lost_ties(layout: ModuleLayout) -> Iterator[tuple[Weight, Weight]]:
    """Flat parameters, and FSDP2 before torch 2.13, untie without a trace. Until the first step, the values tell."""
    untraced = [weight for weight in layout.weights if weight.origin is None and len(weight.shape) == 2]
    tables = [weight for weight in untraced if isinstance(weight.slots[0][0], nn.Embedding)]
    heads = [weight for weight in untraced if isinstance(weight.slots[0][0], nn.Linear)]
    for table, head in itertools.product(tables, heads):
        if table.shape == head.shape and table.unit is not head.unit and _agree(table, head):
            yield table, head


def _agree(one: Weight, other: Weight) -> bool:
    """Whether the elements that this rank holds of both are equal, and not by being constant."""
    (start, values), (other_start, other_values) = _run(one), _run(other)
    first = max(start, other_start)
    count = min(start + len(values) - first, other_start + len(other_values) - first)
    if count < 4 or values.is_meta or other_values.is_meta:
        return False
    step = max(1, count // _SAMPLE)
    sample = values[first - start :][:count:step].cpu()
    return torch.equal(sample, other_values[first - other_start :][:count:step].cpu()) and len(set(sample.tolist())) > 2


def _run(weight: Weight) -> tuple[int, Tensor]:
    if weight.flat:
        return weight.flat.start, weight.flat.data
    chunks = private.tensors.local_chunks(weight.held)
    return (chunks[0][0][0] * weight.shape[1], chunks[0][1].reshape(-1)) if chunks else (0, torch.empty(0))
