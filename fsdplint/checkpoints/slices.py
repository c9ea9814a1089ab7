"""Recognises FSDP1's flat parameters. Their slices are plain tensors, so only names and shapes give them away."""

from __future__ import annotations

import re
from collections.abc import Set

from fsdplint.checkpoints.contents import Entry, Kind, Shape

_FLAT_NAME = re.compile(r"(?:^|\.)(?:_flat_param|flat_param(?:_\d+)?)$")
# State that has the shape of its parameter, unlike Adafactor's rows or a quantized optimizer's blocks.
_MOMENTS = ("exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum")
_MOST_RANKS = 16_384


def tensors_of(entry: Entry) -> dict[str, Entry]:
    """The tensors directly in a container, or the one that is the whole checkpoint."""
    if entry.kind is Kind.TENSOR:
        return {"the tensor": entry}
    return {str(key): child for key, child in entry.children if child.kind is Kind.TENSOR}


def is_optimizer_state(entry: Entry) -> bool:
    return {"state", "param_groups"} <= {key for key, _ in entry.children}


def empty_weights(tensors: dict[str, Entry]) -> list[str]:
    """The weights, if there are several and every one is empty."""
    names = [name for name in tensors if _is_weight(name)]
    return names if len(names) > 1 and all(tensors[name].shape == (0,) for name in names) else []


def flat_weights(tensors: dict[str, Entry]) -> list[str]:
    # A sharded tensor says whose slice it is, and chunks make a whole: both are what LOCAL_STATE_DICT means to save.
    plain = {name: tensor for name, tensor in tensors.items() if not tensor.part and (tensor.chunks or 1) == 1}
    return [name for name, tensor in plain.items() if tensor.flat or _FLAT_NAME.search(name) or _is_slice(name, plain)]


def _is_weight(name: str) -> bool:
    return name == "weight" or name.endswith(".weight")


def _is_slice(name: str, tensors: dict[str, Entry]) -> bool:
    shape = tensors[name].shape or ()
    if not _is_weight(name) or len(shape) != 1:
        return False
    # Only a normalisation layer has a weight of one dimension, and its bias is then as long.
    bias = tensors.get(name.removesuffix("weight") + "bias")
    return shape == (0,) or (bias is not None and len(bias.shape or ()) == 1 and bias.shape != shape and shape != (1,))


def flat_moments(optimizer: Entry, shapes: Set[Shape | None], elements: int) -> int:
    """How many elements the moments cover, if they look like a slice of weights with these shapes; else 0."""
    lengths = []
    for _, state in optimizer.walk():
        moment = next((tensor for name, tensor in tensors_of(state).items() if name in _MOMENTS), None)
        if moment is not None:
            if moment.part or moment.shape is None or len(moment.shape) != 1:
                return 0
            lengths.append(moment.shape[0])
    held = sum(lengths)
    unmatched = any(length > 1 and (length,) not in shapes for length in lengths)
    # Two ranks hold half each, and a little padding.
    return held if unmatched and elements / _MOST_RANKS <= held <= elements * 0.6 else 0
