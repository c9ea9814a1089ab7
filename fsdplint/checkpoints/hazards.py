"""Finds, in a checkpoint's tree, the faults that the rules describe."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from fsdplint.checkpoints.contents import MISSING, Checkpoint, Entry, Keys, Kind, Problem, some
from fsdplint.checkpoints.divergence import find_divergence
from fsdplint.checkpoints.names import MODEL
from fsdplint.checkpoints.slices import empty_weights, flat_moments, flat_weights, is_optimizer_state, tensors_of
from fsdplint_rules import wrappers

MODEL_SHARD, OPTIMIZER_SHARD, BYPASSED = "model-shard-saved", "optimizer-shard-saved", "wrapper-bypassed"
_ONE_RANKS = (MODEL_SHARD, OPTIMIZER_SHARD, BYPASSED)
_PRIVATE_NAMES = "|".join(name for name in wrappers.ATTRIBUTES if name != wrappers.PARALLEL.attribute)
_SEGMENT = re.compile(rf"(?:^|\.)({_PRIVATE_NAMES})\.")
_REJECTED = 'the default `torch.load` rejects {} ("Weights only load failed")'
_GATHER = "Gather it on every rank before one of them saves, or save with torch.distributed.checkpoint"


def find_hazards(checkpoint: Checkpoint) -> list[Problem]:
    found = [*_in_tree(_without_judged(checkpoint.root)), *find_divergence(checkpoint)] if checkpoint.root else []
    found = [each for each in found if each.name not in _ONE_RANKS or not _is_per_rank(checkpoint, each.keys or ())]
    for file, what in checkpoint.unloadable:
        found.append(Problem("unloadable-value", _REJECTED.format(what), file=file))
    return found


def unloadable_shards(root: Entry, file: str) -> list[Problem]:
    """What is left to say of shards that are saved rightly: FSDP1's own types need `weights_only=False`."""
    names = next((entry.rejected for _, entry in root.walk() if entry.rejected and (entry.part or entry.flat)), ())
    return [Problem("unloadable-value", _REJECTED.format(some(list(names))), file=file)] if names else []


def _is_per_rank(checkpoint: Checkpoint, keys: Keys) -> bool:
    """The guard keeps the slices of every rank, and `load` gives each its own back."""
    return any(all(str(a) == str(b) for a, b in zip(keys, own, strict=False)) for own in checkpoint.per_rank)


def _without_judged(entry: Entry) -> Entry:
    if entry.type != "directory":
        return entry
    return replace(entry, children=tuple((key, _without_judged(e)) for key, e in entry.children if not e.judged))


def _in_tree(root: Entry) -> Iterator[Problem]:
    weights = [entry for _, entry in _outside_optimizers(root, ()) if entry.kind is Kind.TENSOR]
    shapes = {entry.shape for entry in weights}
    elements = sum(math.prod(entry.shape or ()) for entry in weights)
    for keys, entry in _outside_optimizers(root, ()):
        if is_optimizer_state(entry):
            inner = [below for _, below in entry.walk() if below.kind is Kind.TENSOR]
            yield from _parts(OPTIMIZER_SHARD, keys, inner)
            if held := flat_moments(entry, shapes, elements):
                text = (
                    f"its moments are flat, match no weight, and cover {held:,} of {elements:,} elements: they look "
                    f"like one rank's shard, which loads with no error and resumes other ranks wrongly. {_GATHER}"
                )
                yield Problem(OPTIMIZER_SHARD, text, keys, severity="warning")
        elif entry.kind is Kind.CONTAINER or not keys:
            yield from _in_state_dict(keys, entry)
    for keys, entry in root.walk():
        yield from _pickled(keys, entry)


def _outside_optimizers(entry: Entry, keys: Keys) -> Iterator[tuple[Keys, Entry]]:
    yield keys, entry
    if not is_optimizer_state(entry):
        for key, child in entry.children:
            yield from _outside_optimizers(child, (*keys, key))


def _in_state_dict(keys: Keys, entry: Entry) -> Iterator[Problem]:
    tensors = tensors_of(entry)
    if not entry.children and entry.kind is Kind.CONTAINER and _is_model_state(keys, entry):
        text = "the state dict is empty, as a gathered one is on every rank but 0. Save it from rank 0"
        yield Problem("empty-state-used", text, keys)
    if names := empty_weights(tensors):
        text = f"all {len(names):,} weights are empty: this rank held none, as under ZeRO-3. Gather them before saving"
        yield Problem(MODEL_SHARD, text, keys)
    elif names := flat_weights(tensors):
        text = (
            f"it holds flat parameters, or one rank's slices of them, in place of weights ({some(names)}); no "
            "model loads these. Call `state_dict()` on the FSDP wrapper, on every rank"
        )
        yield Problem(BYPASSED, text, keys)
    elif names := [name for name, tensor in tensors.items() if tensor.hollow == "freed"]:
        text = (
            f"the memory of {some(names)} was freed before the save, as it is after `summon_full_params`. "
            "Clone tensors inside that block, or call `state_dict()` on the wrapper"
        )
        yield Problem(BYPASSED, text, keys)
    else:
        yield from _parts(MODEL_SHARD, keys, list(tensors.values()))
    if names := [name for name, tensor in tensors.items() if tensor.hollow == "meta"]:
        yield Problem(MISSING, f"there are no values for {some(names)}: saved from the meta device", keys)
    if prefix := _wrapper_prefix(list(tensors)):
        text = (
            f"its keys hold `{prefix}`, which a wrapper added. A bare model rejects them, and with `strict=False` "
            "silently skips them. Save the unwrapped module"
        )
        yield Problem("wrapper-prefix-mismatch", text, keys, severity="warning")


def _is_model_state(keys: Keys, entry: Entry) -> bool:
    return entry.type.endswith(("dict", "Dict")) and len(keys) == 1 and bool(MODEL.fullmatch(str(keys[0])))


def _parts(name: str, keys: Keys, tensors: list[Entry]) -> Iterator[Problem]:
    if parts := [tensor.part for tensor in tensors if tensor.part]:
        whose = "one rank's" if parts[0].rank is None else f"rank {parts[0].rank}'s"
        text = (
            f"it holds only {whose} shard of {len(parts):,} of its {len(tensors):,} tensors; on other ranks it fails "
            f"to load, or loads wrong values with no error. {_GATHER}"
        )
        yield Problem(name, text, keys)


def _wrapper_prefix(names: list[str]) -> str | None:
    # A model may have a child called `module`, as `AveragedModel` has, but seldom nothing else.
    if names and all(name.startswith(wrappers.PARALLEL.prefix) for name in names):
        return wrappers.PARALLEL.prefix
    return next((f"{match[1]}." for name in names if (match := _SEGMENT.search(name))), None)


def _pickled(keys: Keys, entry: Entry) -> Iterator[Problem]:
    whole = Problem("stateful-object-pickled", f"the {entry.kind.value} `{entry.type}` is pickled whole", keys)
    advice = "Save its `state_dict()`"
    if entry.kind is Kind.MODULE:
        harm = "it holds one rank's slices" if entry.wrapped else "loading it needs its source and `weights_only=False`"
        name = "wrapped-module-in-hparams" if entry.wrapped and "hyper_parameters" in keys else "module-in-checkpoint"
        yield replace(whole, name=name, message=f"{whole.message}: {harm}. {advice}")
    elif entry.kind in (Kind.OPTIMIZER, Kind.SCHEDULER, Kind.SCALER, Kind.LOADER):
        yield replace(whole, message=f"{whole.message}: a loaded copy is not tied to the live objects. {advice}")
    elif entry.rejected and not (entry.part or entry.flat):
        yield Problem("unloadable-value", _REJECTED.format(some(list(entry.rejected))) + ". Save plain data", keys)
