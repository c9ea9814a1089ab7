"""A module as its author wrote it, for the length of one `state_dict` or `load_state_dict` call.

FSDP1's own methods gather each unit, which can hang and which fails in several nestings of wrappers. Here the wrappers
step aside instead, and each FSDP1 parameter is represented by a stand-in without data. The module's own hooks and extra
state work as usual, the keys come out clean, and nothing communicates.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_rules.facts import Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.capture import shards
from fsdplint_runtime.capture.shards import LocalShards
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.layout import ModuleLayout, Weight, bare


class Exposure:
    def __init__(self, layout: ModuleLayout) -> None:
        if layout.wrapper in (Wrapper.FAIRSCALE, Wrapper.ZERO3):
            raise CheckpointError(f"it is sharded by {layout.wrapper.value}, which the guard cannot take apart")
        if layout.lost_unit:
            raise CheckpointError("it holds FSDP1's flat parameters, and their wrapper is gone; pass the wrapper")
        self.layout = layout
        self._children: dict[nn.Module, dict[str, nn.Module]] = {}
        self._parameters: dict[nn.Module, dict[str, Tensor]] = {}
        self._stand_ins: dict[int, tuple[Weight, Tensor]] = {}
        for node in layout.nodes:
            for name, child in private.modules.children(node.module).items():
                if (inner := bare(child)[0]) is not child:
                    self._children.setdefault(node.module, {})[name] = inner
            if private.fsdp.flat_parameters(node.module):
                self._parameters[node.module] = {}
        # The 4-bit layers of bitsandbytes, by what the keys of their scales start with. It has no loader for those.
        self.packed = {
            _joined(node.name, "weight."): node.module
            for node in layout.nodes
            if private.quantized.is_packed(node.module, "weight") and private.quantized.quantization(node.module)
        }
        for weight in layout.weights:
            if weight.flat:
                self._stand_in_for(weight, weight.flat.data.dtype)

    def _stand_in_for(self, weight: Weight, dtype: torch.dtype) -> None:
        stand_in = nn.Parameter(torch.empty(weight.shape, dtype=dtype, device="meta"), weight.held.requires_grad)
        self._stand_ins[tensor_info.storage_id(stand_in)] = weight, stand_in
        for module, name in weight.slots:
            self._parameters.setdefault(module, {})[name] = stand_in

    def state_dict(self) -> dict[str, Any]:
        with private.modules.rearranged(self._children, self._parameters):
            state = self.layout.root.state_dict()
        for prefix, module in self.packed.items():
            state |= {
                prefix + key: held for key, held in private.quantized.quantization(module).as_dict(packed=True).items()
            }
        return state

    def load_state_dict(self, state: dict[str, Any]) -> list[str]:
        """Returns the keys that no loader took. A module may well leave parameters out of its state, or rename them."""
        root, state = self.layout.root, copy.copy(state)
        for node in self.layout.nodes:
            for key in private.quantized.keys_without_loader(node.module):
                state.pop(_joined(node.name, key), None)
        options = {"strict": False} if type(root).load_state_dict is nn.Module.load_state_dict else {}
        with private.modules.rearranged(self._children, self._parameters):
            result = root.load_state_dict(state, **options)
        return list(getattr(result, "unexpected_keys", ()))

    def needing_a_loader(self, state: Mapping[str, Any]) -> list[str]:
        """The entries that torch's loader does not know, and that are no live memory to write to either."""
        stock = {name for weight in self.layout.weights for name in weight.names}
        stock |= {
            _joined(node.name, key) for node in self.layout.nodes for key in private.modules.stock_entries(node.module)
        }
        added = [name for name in state if name not in stock and not name.startswith(tuple(self.packed))]
        again = self.state_dict() if added else {}
        twice = {name: (self.local_shards(state[name]), self.local_shards(again.get(name))) for name in added}
        return [name for name, (one, other) in twice.items() if not (one and other and one.memory == other.memory)]

    def require_loadable(self, state: Mapping[str, Any]) -> None:
        loaders = tuple(
            _joined(node.name, "") for node in self.layout.nodes if private.modules.has_own_loader(node.module)
        )
        if lost := [name for name in self.needing_a_loader(state) if not name.startswith(loaders)]:
            raise CheckpointError(f"it saves {listing(lost)}, and has nothing that would load that again")

    def local_shards(self, value: object) -> LocalShards | None:
        """The live memory behind an entry of the state dict. None if it is no ordinary or sharded tensor."""
        if not isinstance(value, Tensor) or nn.parameter.is_lazy(value):
            return None
        if tensor_info.is_distributed(value):
            return shards.distributed(value)
        if not tensor_info.is_dense(value):
            return None
        if not (value.is_meta and self._stand_ins):
            return shards.whole(value)
        weight, stand_in = self._stand_ins.get(tensor_info.storage_id(value), (None, value))
        if weight is None or not weight.flat or (value.shape, value.stride()) != (stand_in.shape, stand_in.stride()):
            raise CheckpointError("it has no data: it is on the meta device, or a hook computes it from FSDP1's shards")
        return shards.flat(weight, weight.flat.data)


def _joined(module: str, key: str) -> str:
    return f"{module}.{key}" if module else key
