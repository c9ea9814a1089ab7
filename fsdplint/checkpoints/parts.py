"""Finds the parts of a training state in a checkpoint's tree, by what they hold or else by their names."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fsdplint.checkpoints.contents import Checkpoint, Entry, Keys, Kind
from fsdplint.checkpoints.guarded import RESERVED
from fsdplint.checkpoints.pickles import Built, named

WEIGHTS, OPTIMIZER, SCHEDULER, SCALER = "weights", "optimizer", "scheduler", "gradient scaler"
EMA, DATA, RNG, STEP = "EMA", "data position", "random states", "step"
ORDER = (WEIGHTS, OPTIMIZER, SCHEDULER, SCALER, EMA, DATA, RNG, STEP)

Parts = dict[str, list[tuple[Keys, Entry]]]

_PICKLED = {
    Kind.MODULE: WEIGHTS,
    Kind.OPTIMIZER: OPTIMIZER,
    Kind.SCHEDULER: SCHEDULER,
    Kind.SCALER: SCALER,
    Kind.LOADER: DATA,
}
_MARKS = {"param_groups": OPTIMIZER, "last_epoch": SCHEDULER, "_growth_tracker": SCALER}
_NAMES = {
    RNG: r"rngs?|random_states?|generator_state",
    OPTIMIZER: r"optim(izers?)?|opt",
    SCHEDULER: r"sched(ulers?)?",
    EMA: r"ema",
    DATA: r"(data_?)?loaders?|sampler|dl_state|data_(position|state)",
}
_NAMED = {part: re.compile(rf"(?<![a-z])({words})(?![a-z])", re.IGNORECASE) for part, words in _NAMES.items()}
_SETTINGS = re.compile(r"hyper_parameters|hparams|(training_|model_)?args(\.bin)?|config|cfg|loops|callbacks")


def find_parts(checkpoint: Checkpoint) -> Parts:
    parts: Parts = {}
    for part, keys, entry in _search(checkpoint.root, ()) if checkpoint.root else ():
        parts.setdefault(part, []).append((keys, entry))
    if guard := checkpoint.guard:
        records = dict(guard.children).get("ranks", guard).children
        if any(isinstance(named(record.source).get("rng"), Built) for _, record in records):
            parts.setdefault(RNG, []).append(((RESERVED,), guard))
    return parts


def loose_entries(root: Entry, parts: Parts) -> Iterator[tuple[Keys, Entry]]:
    """What lies outside optimizers, settings and the like, the shallowest first: here a loop keeps its counters."""
    taken = {keys for part, found in parts.items() if part != WEIGHTS for keys, _ in found}
    level: list[tuple[Keys, Entry]] = [((), root)]
    while level := [
        ((*keys, key), child)
        for keys, entry in level
        if keys not in taken
        for key, child in entry.children
        if not _SETTINGS.fullmatch(str(key))
    ]:
        yield from level


def _search(entry: Entry, keys: Keys) -> Iterator[tuple[str, Keys, Entry]]:
    name = str(keys[-1]) if keys else ""
    if _SETTINGS.fullmatch(name):
        return
    marked = next((_MARKS[key] for key, _ in entry.children if key in _MARKS), None)
    if part := marked or _by_name(name, entry) or _PICKLED.get(entry.kind):
        yield part, keys, entry
        return
    tensors = [(str(key), child) for key, child in entry.children if child.kind is Kind.TENSOR]
    if any(child.shape and not _by_name(key, child) for key, child in tensors) or (entry.shape and not keys):
        yield WEIGHTS, keys, entry
    for key, child in entry.children:
        yield from _search(child, (*keys, key))


def _by_name(name: str, entry: Entry) -> str | None:
    part = next((part for part, pattern in _NAMED.items() if pattern.search(name)), None)
    if part == OPTIMIZER and not entry.bytes:
        return None  # `opt` stands for options as often
    if entry.children or entry.kind is Kind.MODULE:
        return part
    # A tensor or a value may be a generator's state. Under any other such name it is a weight, or a setting.
    is_state = entry.dtype == "uint8" or entry.kind is Kind.OBJECT or entry.type in ("tuple", "bytes")
    return RNG if part == RNG and is_state else None
