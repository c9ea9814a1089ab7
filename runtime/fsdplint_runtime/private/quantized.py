"""The layers and optimizers of torchao and bitsandbytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from fsdplint_runtime.private.lookup import is_a, versioned


def forget_scale(parameter: Any) -> None:
    """Torchao's float8 all-gather would cast loaded weights with the scale of the old ones."""
    local = getattr(parameter, "_local_tensor", parameter)
    if is_a(local, "torchao.float8.fsdp_utils:WeightWithDynamicFloat8CastTensor"):
        local._precomputed_scale = None


@versioned
def moment_maker(optimizer: Any) -> Callable[[Tensor, str], Tensor] | None:
    """For torchao's low-bit optimizers: makes the named moment of a parameter, quantized as a step would."""
    if not is_a(optimizer, "torchao.optim.adam:_AdamBase"):
        return None
    return lambda parameter, key: optimizer._new_buffer(parameter, key == "exp_avg")


def quantizes_moments(optimizer: object) -> bool:
    kinds = ("torchao.optim.adam:_AdamBase", "bitsandbytes.optim.optimizer:Optimizer8bit")
    return any(is_a(optimizer, kind) for kind in kinds) and not is_a(optimizer, "torchao.optim.adam:_AdamW")


def is_packed(module: nn.Module, attribute: str) -> bool:
    """Whether this is a weight of bitsandbytes' 4-bit layer, whose bytes may pass for any dtype."""
    return attribute == "weight" and is_a(module, "bitsandbytes.nn.modules:Linear4bit")


def keys_without_loader(module: nn.Module) -> tuple[str, ...]:
    """The scales of bitsandbytes' 8-bit layer are live memory. Its own loader takes them only before a forward."""
    return ("SCB",) if is_a(module, "bitsandbytes.nn.modules:Linear8bitLt") else ()


def quantization(module: Any) -> Any:
    """The `QuantState` of a 4-bit layer. FSDP replaces the weight, and then only the layer has it."""
    return getattr(getattr(module, "weight", None), "quant_state", None) or module.quant_state


def set_quantization(module: Any, state: Any) -> None:
    module.quant_state = state
    if hasattr(getattr(module, "weight", None), "quant_state"):
        module.weight.quant_state = state
