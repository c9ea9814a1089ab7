"""The plan for a PEFT model: its active adapter. PEFT picks the entries from stand-ins, so the base stays sharded."""

from __future__ import annotations

import functools
from typing import Any

import torch

from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.exporting.doubles import double
from fsdplint_runtime.exporting.plan import Piece, Plan, Tensors, cast_to, renamed
from fsdplint_runtime.exporting.weights import Weights, require_ordinary
from fsdplint_runtime.private import is_a
from fsdplint_runtime.private.pretrained import PEFT_MODEL, adapter_entries


def plan(weights: Weights, dtype: torch.dtype | None) -> Plan:
    layout, stand_ins = weights.layouts[0], weights.stand_ins()
    adapter = _active(layout.root)
    own = [name for name in stand_ins if adapter in name.split(".")]
    for name in own:  # zeros that take no memory, since some methods compute on them what the meta device cannot
        stand_ins[name] = torch.zeros((), dtype=stand_ins[name].dtype, device="cpu").expand(stand_ins[name].shape)
    model = double(layout, stand_ins)
    here = {node.name for node in layout.nodes}
    if any(name.rpartition(".")[0] not in here for name in own):
        raise CheckpointError(
            "the adapter is spread over pipeline stages, and PEFT can pick it only from a whole model"
        )
    config = model.peft_config[adapter]
    config.inference_mode = True
    if config.is_prompt_learning:
        _require_no_encoder(model.prompt_encoder[adapter])

    def entries(gathered: Tensors) -> Tensors:
        return adapter_entries(model, adapter, {**weights.others, **stand_ins, **gathered})

    def dtype_of(name: str) -> torch.dtype:
        return cast_to(dtype, name, stand_ins[name].dtype)

    names = {id(tensor): name for name, tensor in stand_ins.items()}
    picked = entries({})
    require_ordinary(picked)
    sources = {name: names[id(tensor)] for name, tensor in picked.items() if id(tensor) in names}
    if len(sources) == len(picked):
        pieces = [renamed(source, name, dtype_of(source)) for name, source in sources.items()]
    else:  # the method computes what it saves, as AdaLoRA does when it drops the ranks that it has pruned
        pieces = [Piece({name: dtype_of(name) for name in (*own, *sources.values())}, entries)]
    saved = {weights.identity(name) for piece in pieces for name in piece.sources}
    trained = (each.names[0] for each in layout.weights if each.held.requires_grad and each.names[0] in stand_ins)
    remarks = []
    if lost := [name for name in trained if weights.identity(name) not in saved]:
        remarks.append(
            f"These weights train, but are no part of the adapter and so not of the export: {listing(lost)}."
        )
    return Plan(pieces, True, functools.partial(_save_config, model, config), remarks)


def _active(model: Any) -> str:
    active: list[str] = model.active_adapters if is_a(model, PEFT_MODEL) else model.active_adapters()
    if len(active) != 1:
        raise CheckpointError(f"a folder holds one adapter, and {len(active)} are active; choose with `set_adapter`")
    return active[0]


def _require_no_encoder(encoder: Any) -> None:
    if any(name != "embedding" and [*child.parameters()] for name, child in encoder.named_children()):
        raise CheckpointError("PEFT saves this prompt as the output of its encoder, which `export` cannot run")


def _save_config(model: Any, config: Any, folder: str) -> None:
    """With what `AutoPeftModel` needs to find the base model."""
    base = model.get_base_model() if is_a(model, PEFT_MODEL) else model
    config.base_model_name_or_path = config.base_model_name_or_path or vars(base).get("name_or_path") or None
    origin = {"base_model_class": type(base).__name__, "parent_library": type(base).__module__}
    config.save_pretrained(folder, auto_mapping_dict=origin if config.task_type is None else None)
