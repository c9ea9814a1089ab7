"""What Transformers and PEFT know about saving their models. Neither library is imported here."""

from __future__ import annotations

import copy
import re
import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fsdplint_runtime.private.lookup import is_a

MODEL = "transformers.modeling_utils:PreTrainedModel"
PEFT_MODEL = "peft.peft_model:PeftModel"
MIXED_PEFT_MODEL = "peft.mixed_model:PeftMixedModel"


def own_class(module: nn.Module) -> type[Any]:
    """The class from before `fully_shard` or `replicate` gave the module one that they derive from it."""
    kind: type[Any] = type(module)
    while len(bases := kind.__bases__) == 2 and bases[0].__module__.startswith("torch.distributed."):
        if not kind.__name__.endswith(bases[1].__name__):
            break
        kind = bases[1]
    return kind


def shallow_copy(module: nn.Module, parameters: Mapping[str, Tensor]) -> nn.Module:
    """With these parameters, no children yet, and none of the hooks by which a wrapper takes part in a state dict."""
    twin: nn.Module = object.__new__(own_class(module))
    vars(twin).update({name: value for name, value in vars(module).items() if name not in parameters})
    vars(twin).update(_parameters=dict(parameters), _modules=dict.fromkeys(module._modules), _state_dict_pre_hooks={})
    return twin


def adopt(parent: nn.Module, name: str, child: nn.Module) -> None:
    """Without running the registration hooks."""
    parent._modules[name] = child


def built_like(model: Any, config: Any, dtype: torch.dtype) -> Any:
    """The model that `from_pretrained` would start from, on the meta device."""
    with torch.device("meta"):
        built = type(model)._from_config(copy.deepcopy(config), dtype=dtype)
    built._weight_conversions = getattr(model, "_weight_conversions", None)  # those that loaded it, to be undone
    return built


def in_checkpoint_format(model: Any, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Transformers 5 renames, fuses and transposes the weights of many checkpoints as it loads them. This undoes it."""
    loading = sys.modules.get("transformers.core_model_loading")
    return dict(loading.revert_weight_conversion(model, dict(tensors)) if loading else tensors)


def never_saved(model: Any) -> set[str]:
    return set(model._keys_to_ignore_on_save or ())


def may_be_missing(model: Any, name: str) -> bool:
    return any(re.search(pattern, name) for pattern in model._keys_to_ignore_on_load_missing or ())


def tied_on_load(model: Any) -> list[str]:
    """Patterns for the names that `from_pretrained` fills from another name."""
    return [
        f"{name}.{key}" if name else key
        for name, module in model.named_modules()
        for key in getattr(module, "_tied_weights_keys", None) or ()
    ]


def kept_in_float32(model: Any, dtype: torch.dtype) -> list[str]:
    """Patterns for the names that `from_pretrained` does not narrow to `dtype`."""
    globs = [*(model._keep_in_fp32_modules or ())] if dtype is torch.float16 else []
    if dtype.itemsize == 2:
        globs += getattr(model, "_keep_in_fp32_modules_strict", None) or ()
    return [glob.replace("*", ".*") for glob in globs]


def save_code(model: Any, config: Any, folder: str) -> None:
    """For a model with remote code: copies its source files, and names its class in the config."""
    if model._auto_class is not None:
        sys.modules["transformers.dynamic_module_utils"].custom_object_save(model, folder, config=config)


def has_adapter(model: nn.Module) -> bool:
    """Either PEFT's wrapper, or a Transformers model after its own `add_adapter` or `load_adapter`."""
    return is_a(model, PEFT_MODEL) or (is_a(model, MODEL) and bool(getattr(model, "_hf_peft_config_loaded", False)))


def adapter_entries(model: Any, adapter: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """What the adapter's file holds, given the model's state dict."""
    entries = sys.modules["peft"].get_peft_model_state_dict(model, state_dict=dict(tensors), adapter_name=adapter)
    prefix = "" if is_a(model, PEFT_MODEL) else "base_model.model."
    return {prefix + name: tensor for name, tensor in entries.items()}
