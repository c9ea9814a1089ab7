"""The plan for a Transformers model: what `save_pretrained` writes, checked against what its config builds."""

from __future__ import annotations

import collections
import copy
import functools
import re
from collections.abc import Iterable
from typing import Any

import torch

from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.exporting import conversions
from fsdplint_runtime.exporting.doubles import double
from fsdplint_runtime.exporting.plan import Plan, Tensors, cast_to
from fsdplint_runtime.exporting.weights import Weights
from fsdplint_runtime.live import generators
from fsdplint_runtime.private import pretrained as library


def plan(weights: Weights, dtype: torch.dtype | None) -> Plan:
    stand_ins = weights.stand_ins()
    model = double(weights.layouts[0], stand_ins)
    if getattr(model.config, "quantization_config", None) is not None:
        raise CheckpointError(
            "the model is quantized, and only its own `save_pretrained` can write it so that it loads"
        )
    ignored = library.never_saved(model)
    weights.require_only_tensors(ignored)
    main = dtype or _commonest(stand_ins)
    config = _config(model, main)
    remarks = []
    try:
        with generators.forked():  # a constructor may draw numbers even on the meta device
            built = library.built_like(model, config, main)
    except Exception as error:  # its constructor may take more than a config
        built = model
        remarks.append(f"The config alone does not build the model, so the export was not checked against it: {error}")
    expected = built.state_dict(keep_vars=True)
    tied = _tied_on_load(weights, built, expected)
    written = {name: each for name, each in stand_ins.items() if name not in ignored and name not in tied}
    if built is not model:
        remarks += _compare(built, expected, stand_ins, written)
    wide = library.kept_in_float32(built, main)

    def dtype_of(name: str) -> torch.dtype:
        declared = built is not model and name in expected and expected[name].dtype is torch.float32
        stays_wide = main.itemsize == 2 and (declared or _matches(wide, name))
        return cast_to(torch.float32 if dtype and stays_wide else dtype, name, written[name].dtype)

    convert = functools.partial(library.in_checkpoint_format, built)
    pieces = conversions.pieces(written, {name: dtype_of(name) for name in written}, convert)
    return Plan(pieces, save_configs=functools.partial(_save_configs, model, config), remarks=remarks)


def _commonest(tensors: Tensors) -> torch.dtype:
    elements = collections.Counter({torch.float32: 0})
    for tensor in tensors.values():
        if tensor.is_floating_point() and tensor.itemsize > 1:
            elements[tensor.dtype] += tensor.numel()
    return elements.most_common(1)[0][0]


def _config(model: Any, dtype: torch.dtype) -> Any:
    config = copy.deepcopy(model.config)
    config.architectures = [type(model).__name__]
    _set_dtype(config, dtype)
    return config


def _set_dtype(config: Any, dtype: torch.dtype) -> None:
    setattr(config, "dtype" if hasattr(config, "dtype") else "torch_dtype", dtype)  # renamed in Transformers 4.56
    for name in getattr(config, "sub_configs", ()):
        if (part := getattr(config, name, None)) is not None:
            _set_dtype(part, dtype)


def _matches(patterns: Iterable[str], name: str) -> bool:
    return any(re.search(pattern, name) for pattern in patterns)


def _tied_on_load(weights: Weights, built: Any, expected: Tensors) -> set[str]:
    """The names to leave out. A tie that `from_pretrained` would not make again is written as two copies."""
    patterns = library.tied_on_load(built)
    ties = collections.defaultdict(list)
    for name in weights.tensors:
        if name in expected:
            ties[weights.identity(name), id(expected[name])].append(name)
    ordered = (sorted(names, key=lambda name: _matches(patterns, name)) for names in ties.values())
    return {name for names in ordered for name in names[1:] if _matches(patterns, name)}


def _compare(built: Any, expected: Tensors, held: Tensors, written: Tensors) -> list[str]:
    """`from_pretrained` would only log a missing weight, and leave it random. Returns what deserves a warning."""
    optional, filled = library.never_saved(built), collections.defaultdict(list)
    for name in written:
        if name in expected:
            filled[id(expected[name])].append(name)
    faults = [
        f"{name} is missing"
        for name, tensor in expected.items()
        if id(tensor) not in filled and name not in optional and not library.may_be_missing(built, name)
    ]
    faults += [
        f"{name} has the shape {tuple(held[name].shape)} and not {tuple(expected[name].shape)}"
        for name in written
        if name in expected and held[name].shape != expected[name].shape
    ]
    if faults:
        raise CheckpointError(
            f"`from_pretrained` would not give this model back, as its config describes another: {listing(faults, 4)}"
        )
    remarks = []
    if extra := [name for name in written if name not in expected]:
        remarks.append(f"The export holds {listing(extra)}, which `from_pretrained` has no place for.")
    if split := [" and ".join(names) for names in filled.values() if len(names) > 1]:
        remarks.append(
            f"The config ties {listing(split)}, but the model does not. The export holds each; a loader that follows "
            "the config reads only one."
        )
    return remarks


def _save_configs(model: Any, config: Any, folder: str) -> None:
    library.save_code(model, config, folder)
    config.save_pretrained(folder)
    if model.can_generate():
        copy.deepcopy(model.generation_config).save_pretrained(folder)
