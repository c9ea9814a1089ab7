"""Decides which tensors with NaN or infinity in them are weights or optimizer moments.

A state dict does not say which of its entries are parameters, and a buffer may hold anything: a mask of -inf, NaN for
"not set yet", uninitialised memory. So a tensor counts only if the file says what it is, or its name leaves no doubt.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fsdplint.checkpoints.contents import Checkpoint, Entry, Key, Keys, Problem, spell
from fsdplint.checkpoints.slices import is_optimizer_state

_WEIGHT = re.compile(
    r"weight(_orig|_[gv])?|in_proj_(weight|bias)|(weight|bias)_[ih]h(_l\d+)?(_reverse)?|_?flat_param(_\d+)?|lora_[ABab]"
)
_CLASS_WEIGHTS = re.compile(r"loss|crit|metric|mask", re.IGNORECASE)  # 1 / count is infinite for an absent class
_MOMENT = re.compile(r"(max_)?exp_avg\w*|exp_inf|momentum_buffer|square_avg|acc_delta|grad_avg")
_MOMENT_IN_OPTIMIZER = re.compile(r"sum|variance|(row|col)_var|ax|mu|nu|m|v|momentum|moments?\d?|state[12]")
_PARTITIONS = ("fp32_flat_groups", "single_partition_of_fp32_groups", "fp32_groups_flat")  # DeepSpeed's
_WEIGHTS, _MOMENTS = "weights", "optimizer moments"


@dataclass(frozen=True)
class _Suspect:
    keys: Keys
    tensor: Entry
    siblings: Mapping[Key, Entry]
    declared: bool | None  # whether it is a parameter, if the file says
    optimizer: Keys | None  # where the optimizer's state dict that holds it is

    @property
    def words(self) -> list[str]:
        return ".".join(map(str, self.keys)).split(".")


def find_divergence(checkpoint: Checkpoint) -> list[Problem]:
    """One finding for each state dict, at its first such tensor. A doubtful NaN gets a note."""
    if checkpoint.root is None:
        return []
    trained = set(_trained_names(checkpoint.root))
    groups: dict[tuple[str, Keys], list[_Suspect]] = {}
    doubtful = []
    for suspect in _suspects(checkpoint.root, (), {}, None, None):
        if role := _role(suspect, trained):
            owner = suspect.keys[:-1] if suspect.optimizer is None else suspect.optimizer
            groups.setdefault((role, owner), []).append(suspect)
        elif suspect.tensor.non_finite.nan and suspect.declared is not False:
            doubtful.append(suspect)
    if doubtful:
        more = f" and {len(doubtful) - 1:,} more" if len(doubtful) > 1 else ""
        checkpoint.note(f"There is NaN in {spell(doubtful[0].keys)}{more}, which may be no weight or moment.")
    return [_problem(role, found) for (role, _), found in groups.items()]


def _suspects(
    entry: Entry, keys: Keys, siblings: Mapping[Key, Entry], declared: bool | None, optimizer: Keys | None
) -> Iterator[_Suspect]:
    if entry.non_finite:
        yield _Suspect(keys, entry, siblings, True if entry.trainable is not None else declared, optimizer)
    if entry.judged or not entry.children:
        return
    optimizer = keys if is_optimizer_state(entry) else optimizer
    children = dict(entry.children)
    for key, child in entry.children:
        is_parameter = declared if entry.buffers is None else key not in entry.buffers
        yield from _suspects(child, (*keys, key), children, is_parameter, optimizer)


def _trained_names(root: Entry) -> Iterator[str]:
    """The parameters that an optimizer's state is kept for, if it is kept by name."""
    for _, entry in root.walk():
        if entry.children and is_optimizer_state(entry):
            names = (str(key) for key, _ in dict(entry.children)["state"].children)
            yield from (name for name in names if not name.isdecimal())


def _role(suspect: _Suspect, trained: set[str]) -> str | None:
    words, tensor = suspect.words, suspect.tensor
    if suspect.declared is False:
        return None
    if not suspect.declared and _MOMENT.fullmatch(words[-1]) and _is_per_parameter(suspect):
        return _MOMENTS
    if suspect.optimizer is not None:
        # A scalar there is a count or a best value, and an optimizer of one's own may track a minimum.
        per_element = tensor.shape and tensor.non_finite.nan and suspect.keys[len(suspect.optimizer)] == "state"
        return _MOMENTS if per_element or _MOMENT_IN_OPTIMIZER.fullmatch(words[-1]) else None
    if _may_hold_other_bytes(suspect) and 2 * (tensor.non_finite.nan + tensor.non_finite.infinite) < _elements(tensor):
        return None
    if any(word in _PARTITIONS for word in words):
        return _WEIGHTS
    if tensor.trainable or (suspect.keys and str(suspect.keys[-1]) in trained):
        return _WEIGHTS
    named = _is_named_like_a_weight(suspect)
    if tensor.non_finite.nan:
        return _WEIGHTS if named or suspect.declared else None
    # A frozen parameter may be a mask.
    is_trained = any(".".join(words[start:]) in trained for start in range(len(words)))
    return _WEIGHTS if (is_trained if trained else named) and tensor.trainable is None else None


def _may_hold_other_bytes(suspect: _Suspect) -> bool:
    """DeepSpeed pads with uninitialised memory. For FSDP, bitsandbytes packs 4-bit weights in a column of floats."""
    if any(word in _PARTITIONS or word == "frozen_param_fragments" or "flat_param" in word for word in suspect.words):
        return True
    shape, name = suspect.tensor.shape or (), suspect.keys[-1] if suspect.keys else ""
    return not suspect.tensor.trainable and (shape[1:] == (1,) or f"{name}.absmax" in suspect.siblings)


def _is_per_parameter(suspect: _Suspect) -> bool:
    """As against, say, the `exp_avg` of a meter."""
    return suspect.optimizer is not None or any("state" in word or "opt" in word for word in suspect.words[:-1])


def _is_named_like_a_weight(suspect: _Suspect) -> bool:
    name = str(suspect.keys[-1]) if suspect.keys else ""
    owner, _, last = name.rpartition(".")
    if not suspect.tensor.shape or (len(suspect.tensor.shape) == 1 and _CLASS_WEIGHTS.search(owner)):
        return False
    if last == "bias":  # GPT-2's causal mask has this name too, but more dimensions, and no weight beside it
        return len(suspect.tensor.shape) == 1 and f"{name.removesuffix('bias')}weight" in suspect.siblings
    return bool(_WEIGHT.fullmatch(last)) and "mask" not in owner.rpartition(".")[2]


def _elements(tensor: Entry) -> int:
    return math.prod(tensor.part.shape if tensor.part else tensor.shape or ())


def _problem(role: str, found: list[_Suspect]) -> Problem:
    tally = found[0].tensor.non_finite
    counts = " and ".join(f"{n:,} {what}" for n, what in ((tally.nan, "NaN"), (tally.infinite, "infinite")) if n)
    values = "value" if tally.nan + tally.infinite == 1 else "values"
    more = f", and is the first of {len(found):,} tensors that are not finite" if len(found) > 1 else ""
    text = f"it holds {counts} {values}{more}. A run cannot recover from such {role}: resume from an earlier checkpoint"
    return Problem("non-finite-weights", text, found[0].keys)
