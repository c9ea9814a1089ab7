"""Finds the names that a hub checkpoint's keys have in a Transformers or a PEFT model."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from fsdplint_runtime.capture.shards import Shard
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.exporting.doubles import double
from fsdplint_runtime.live.layout import ModuleLayout
from fsdplint_runtime.private import hub, is_a
from fsdplint_runtime.private.pretrained import MODEL, PEFT_MODEL, has_adapter, may_be_missing
from fsdplint_runtime.storage.header import KEPT, Origin, Stored

Entries = dict[Any, Any]

_ADAPTER_PREFIX = "base_model.model."
_SCALING = ("peft_type", "lora_alpha", "alpha_pattern", "use_rslora")  # they change the result and no shape


def fit(entries: Entries, layout: ModuleLayout, names: Collection[str], origin: Origin, remarks: list[str]) -> Entries:
    root = layout.root
    if origin.adapter and not has_adapter(root):
        raise CheckpointError("the checkpoint is a PEFT adapter, and the model has none; call `get_peft_model` first")
    is_hub = is_a(root, MODEL) or has_adapter(root)
    if not is_hub or entries.keys() == set(names) or not all(isinstance(each, Stored) for each in entries.values()):
        return entries
    stand_ins = {name: torch.empty(each.shape, device="meta") for each in layout.weights for name in each.names}
    model = double(layout, stand_ins)
    if not has_adapter(root):
        return _model(entries, model, {name: [name] for name in names}, layout, remarks)
    if any(name in entries for name in names if _adapter_of(name, model)):  # the PEFT model's own state dict
        return entries
    if origin.adapter or all(key.startswith(_ADAPTER_PREFIX) for key in entries):
        return _adapter(entries, model, names, origin.adapter)
    return _base(entries, model, names, layout, remarks)


def _adapter_of(name: str, model: Any) -> str | None:
    return next((step for step in name.split(".") if step in model.peft_config), None)


def _adapter(entries: Entries, model: Any, names: Collection[str], settings: Mapping[str, Any]) -> Entries:
    if len(active := hub.active_adapters(model)) != 1:
        raise CheckpointError(f"a folder holds one adapter, and {len(active)} are active; choose with `set_adapter`")
    config = model.peft_config[active[0]]
    if config.is_prompt_learning:
        raise CheckpointError(
            "PEFT saves a prompt as the output of its encoder; load it with `PeftModel.from_pretrained`"
        )
    for setting in _SCALING:
        if setting in settings and (own := getattr(config, setting, settings[setting])) != settings[setting]:
            raise CheckpointError(f"the adapter was saved with {setting}={settings[setting]!r}, and has {own!r} here")
    keys = hub.adapter_keys(model, active[0], {name: torch.empty(1, 1, device="meta") for name in names})
    start = "" if is_a(model, PEFT_MODEL) else _ADAPTER_PREFIX
    found = {keys.get(key, key.removeprefix(start)): held for key, held in entries.items()}
    return {name: KEPT for name in names if _adapter_of(name, model) != active[0]} | found


def _base(entries: Entries, model: Any, names: Collection[str], layout: ModuleLayout, remarks: list[str]) -> Entries:
    """The result is that of loading first and calling `get_peft_model` then, so `modules_to_save` are filled too."""
    if early := [name for name, config in model.peft_config.items() if hub.starts_from_base_weights(config)]:
        raise CheckpointError(
            f"the adapter {listing(early)} is initialised from the base weights; load those before `get_peft_model`"
        )
    base = model.get_base_model() if is_a(model, PEFT_MODEL) else model
    start = next(f"{name}." if name else "" for name, module in model.named_modules() if module is base)
    adapters = "|".join(map(re.escape, model.peft_config))
    added = re.compile(rf"(?<![^.])(base_layer|original_module|token_adapter|modules_to_save\.({adapters}))\.")
    homes: dict[str, list[str]] = {}
    for name in names:
        if name.startswith(start) and not _adapter_of(plain := added.sub("", name.removeprefix(start)), model):
            homes.setdefault(plain, []).append(name)
    owned = {name for each in homes.values() for name in each}
    if is_a(base, MODEL):
        found = _model(entries, base, homes, layout, remarks)
    else:
        found = {name: held for key, held in entries.items() for name in homes.get(key, [key])}
    return {name: KEPT for name in names if name not in owned} | found


def _model(
    entries: Entries, model: Any, homes: Mapping[str, list[str]], layout: ModuleLayout, remarks: list[str]
) -> Entries:
    """`homes` gives, for each name in the Transformers model, those that it has in the live one."""
    found: Entries = {}
    for name, keys, convert in hub.converted(model, entries, homes):
        made = _converted({key: entries[key] for key in keys}, convert) if convert else {name: entries[keys[0]]}
        if twice := sorted(made.keys() & found.keys()):
            raise CheckpointError(f"the checkpoint has {listing(twice)} under two names, of which one is {keys[0]}")
        found |= made
    weights, apart = {name: weight for weight in layout.weights for name in weight.names}, []
    for pair in hub.ties(model).items():
        for name, other in (pair, pair[::-1]):
            if name in homes and name not in found and other in found:
                found[name] = found[other]
                one, two = (weights.get(homes.get(each, [""])[0]) for each in pair)
                apart += [" and ".join(pair)] if one and two and one is not two else []
    if apart:
        remarks.append(
            f"The config ties {listing(apart)}, but the model does not. Both were loaded, and will train apart. "
            "`to_empty` unties a model that is not sharded, and `tie_weights` ties it again."
        )
    unsaved = {name for name, _ in model.named_buffers(remove_duplicate=False)}
    found = {
        name: held
        for name, held in found.items()
        if name in homes or not (name in unsaved or hub.may_be_left_over(model, name))
    }
    found = {name: KEPT for name in homes if may_be_missing(model, name)} | found
    return {name: held for plain, held in found.items() for name in homes.get(plain, [plain])}


def _converted(sources: Mapping[str, Stored], convert: hub.Conversion) -> dict[str, Stored]:
    """A trial without data gives the shapes. To get its part of a result, a rank reads all that goes into it."""
    try:
        trial = convert(
            {key: torch.empty(each.shape, dtype=each.dtype, device="meta") for key, each in sources.items()}
        )
    except Exception as error:
        raise CheckpointError(f"Transformers cannot convert {listing(sources, 4)}: {error}") from error

    def stored(name: str) -> Stored:
        def fill(parts: Sequence[Shard]) -> None:
            whole = convert({key: each.whole() for key, each in sources.items()})[name]
            for part in parts:
                part.data.copy_(part.of(whole))

        return Stored(trial[name].shape, trial[name].dtype, fill)

    return {name: stored(name) for name in trial}
