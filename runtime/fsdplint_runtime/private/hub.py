"""What Transformers and PEFT know about loading and initialising their models. Neither is imported unless in use."""

from __future__ import annotations

import copy
import importlib
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from fsdplint_runtime.private.lookup import is_a
from fsdplint_runtime.private.pretrained import PEFT_MODEL

TUNED_LAYER = "peft.tuners.tuners_utils:BaseTunerLayer"
_LORA_LAYER = "peft.tuners.lora.layer:LoraLayer"
_MARK = "_is_hf_initialized"

Conversion = Callable[[Mapping[str, Tensor]], dict[str, Tensor]]


def converted(
    model: Any, keys: Iterable[str], names: Collection[str]
) -> list[tuple[str, list[str], Conversion | None]]:
    """What `from_pretrained` makes of a checkpoint's keys, for a model with these names.

    Each result is a name, the keys that go into it, and what fuses, splits or transposes them, if anything does.
    """
    prefix, known = model.base_model_prefix, dict.fromkeys(names, True)
    if (loading := sys.modules.get("transformers.core_model_loading")) is None:  # before Transformers 5
        options = ((key, (key, f"{prefix}.{key}", key.removeprefix(f"{prefix}."))) for key in keys)
        return [(next((name for name in each if name in known), key), [key], None) for key, each in options]
    rules = importlib.import_module("transformers.conversion_mapping").get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    found: list[tuple[str, list[str], Conversion | None]] = []
    groups: dict[str, dict[str, str]] = {}
    for key in sorted(keys, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(key, renamings, converters, prefix, known)
        if name not in known and key in known:
            name, pattern = key, None
        if pattern is None or name not in known:
            found.append((name, [key], None))
        else:
            groups.setdefault(name, {})[key] = pattern
    by_pattern = {pattern: rule for rule in converters for pattern in rule.source_patterns}
    for name, patterns in groups.items():
        found.append(
            (name, list(patterns), _conversion(model, by_pattern[next(iter(patterns.values()))], name, patterns))
        )
    return found


def _conversion(model: Any, rule: Any, name: str, patterns: Mapping[str, str]) -> Conversion:
    def convert(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        own = copy.deepcopy(rule)
        for key, pattern in patterns.items():
            own.add_tensor(name, key, pattern, tensors[key])
        results = own.convert(name, model=model, config=model.config)
        return {made: each[0] if isinstance(each, list) else each for made, each in results.items()}

    return convert


def may_be_left_over(model: Any, name: str) -> bool:
    """The last two are buffers that older versions saved."""
    patterns = (*(model._keys_to_ignore_on_load_unexpected or ()), r"rotary_emb\.inv_freq$", r"(^|\.)position_ids$")
    return any(re.search(pattern, name) for pattern in patterns)


def ties(model: Any) -> dict[str, str]:
    """From each name that the config ties, to the name that it is tied to."""
    return dict(getattr(model, "all_tied_weights_keys", None) or {})


def active_adapters(model: Any) -> list[str]:
    return list(model.active_adapters if is_a(model, PEFT_MODEL) else model.active_adapters())


def adapter_keys(model: Any, adapter: str, stand_ins: Mapping[str, Tensor]) -> dict[str, str]:
    """From each key of the adapter's file to its name in the model. The default for embeddings would ask the hub."""
    entries = sys.modules["peft"].get_peft_model_state_dict(
        model, state_dict=dict(stand_ins), adapter_name=adapter, save_embedding_layers=False
    )
    names = {id(tensor): name for name, tensor in stand_ins.items()}
    prefix = "" if is_a(model, PEFT_MODEL) else "base_model.model."
    return {prefix + key: names[id(tensor)] for key, tensor in entries.items() if id(tensor) in names}


def starts_from_base_weights(config: Any) -> bool:
    """DoRA measures the weights that it finds, and PiSSA and its kin take a part out of them."""
    return getattr(config, "use_dora", False) or getattr(config, "init_lora_weights", True) not in _PLAIN_STARTS


_PLAIN_STARTS = (True, False, "gaussian")


def was_initialized(module: nn.Module) -> bool:
    """Transformers 5 marks each module of a model that it builds, except on the meta device."""
    return bool(vars(module).get(_MARK))


def mark_initialized(holder: object, done: bool = True) -> None:
    vars(holder)[_MARK] = done


def initialize(model: Any) -> None:
    """Every module and tensor that is not marked, as `from_pretrained` does for what a checkpoint lacks."""
    model.initialize_weights()


def initialize_lora(layer: Any, configs: Mapping[str, Any]) -> bool:
    """Returns whether it is a LoRA layer that needs no base weights for that."""
    if not is_a(layer, _LORA_LAYER) or any(starts_from_base_weights(configs[name]) for name in layer.r):
        return False
    for name in layer.r:
        if name in layer.lora_A:
            layer.lora_A[name].reset_parameters()
            layer.lora_B[name].reset_parameters()
        layer.reset_lora_parameters(name, configs[name].init_lora_weights)
    return True
