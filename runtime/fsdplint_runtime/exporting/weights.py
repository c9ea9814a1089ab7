"""The model's state dict, over all pipeline stages, and which of its entries a safetensors file can hold."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from fsdplint_runtime import private
from fsdplint_runtime.capture import shards, trees
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.capture.snapshot import StateSnapshot
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live import subclasses, tensor_info
from fsdplint_runtime.live.survey import Survey

_BITSANDBYTES = ("bitsandbytes.nn.modules:Params4bit", "bitsandbytes.nn.modules:Int8Params")


class Weights:
    def __init__(self, snapshot: StateSnapshot, survey: Survey) -> None:
        self.snapshot = snapshot
        self.layouts = [layout for _, layout in survey.models]
        tree = snapshot.tree["model"]
        entries: dict[str, Any] = {}
        for stage in tree if isinstance(tree, list | tuple) else [tree]:
            if twice := [name for name in stage if name in entries]:
                raise CheckpointError(f"two stages have {listing(twice)}; each must keep the whole model's names")
            entries |= {name: _unwrapped(value) for name, value in stage.items()}
        self.tensors = {name: value for name, value in entries.items() if isinstance(value, LocalShards)}
        self.others = {name: value for name, value in entries.items() if name not in self.tensors}

    def stand_ins(self) -> dict[str, Tensor]:
        """One meta tensor for each name, tied or not. By their identity one can see what a library does with them."""
        return {name: torch.empty(each.shape, dtype=each.dtype, device="meta") for name, each in self.tensors.items()}

    def identity(self, name: str) -> object:
        """Equal for the names of a tied weight."""
        tensor = self.tensors[name]
        return tensor if tensor.sharded or not tensor.shape.numel() else tensor.memory

    def require_only_tensors(self, ignored: Collection[str] = ()) -> None:
        self.require_unquantized(self.tensors)  # first, since such a layer also saves settings that are no tensors
        require_ordinary({name: value for name, value in self.others.items() if name not in ignored})

    def require_unquantized(self, names: Collection[str]) -> None:
        """As far as this rank holds them."""
        if found := [name for name in dict.fromkeys(self._quantized()) if name in names]:
            raise _quantized(found)

    def _quantized(self) -> Iterator[str]:
        for name, tensor in self.tensors.items():
            if not all(tensor_info.is_dense(part.data) for part in tensor.parts):
                yield name
        for weight in (weight for layout in self.layouts for weight in layout.weights):
            packed = any(private.quantized.is_packed(*slot) for slot in weight.slots)
            if packed or any(private.is_a(weight.held, kind) for kind in _BITSANDBYTES):
                yield from weight.names

    def remarks(self, written: Collection[str]) -> list[str]:
        """On rank 0. Buffers such as BatchNorm's statistics differ by rank in any job, and deserve no word."""
        apart = set(self.snapshot.per_rank)
        odd = {keys[-1] for keys, _ in trees.leaves(self.snapshot.tree, LocalShards) if keys in apart}
        parameters = (name for layout in self.layouts for weight in layout.weights for name in weight.names)
        if names := [name for name in parameters if name in odd and name in written]:
            return [
                f"The ranks have different values of {listing(names)}. The export holds those of the first replica."
            ]
        return []


def require_ordinary(entries: Mapping[str, object]) -> None:
    if special := [
        name for name, each in entries.items() if isinstance(each, Tensor) and not tensor_info.is_dense(each)
    ]:
        raise _quantized(special)
    if others := [name for name, each in entries.items() if not isinstance(each, Tensor)]:
        raise CheckpointError(
            f"safetensors holds only tensors, and these entries are none: {listing(others)}. Make them tensors, "
            "or drop them in a hook of `register_state_dict_post_hook`."
        )


def _unwrapped(value: Any) -> Any:
    """A weight of float8 training is an ordinary one inside its subclass."""
    if isinstance(value, Tensor) and tensor_info.is_dense(inner := subclasses.unwrapped(value)):
        return shards.whole(inner)
    return value


def _quantized(names: list[str]) -> CheckpointError:
    return CheckpointError(
        f"these weights are quantized or sparse, and would not load as what they are: {listing(names)}. "
        "Make them ordinary tensors first, or keep the model with `save`."
    )
