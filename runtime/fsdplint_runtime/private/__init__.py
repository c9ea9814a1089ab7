"""Every private name of another library that the guard relies on, behind one version check."""

from fsdplint_runtime.private import (
    dcp,
    frameworks,
    fsdp,
    groups,
    interpreter,
    modules,
    quantized,
    rehearsing,
    tensors,
    torchdata,
    wrappers,
)
from fsdplint_runtime.private.groups import default_store
from fsdplint_runtime.private.lookup import is_a, require_torch

__all__ = [
    "dcp",
    "default_store",
    "frameworks",
    "fsdp",
    "groups",
    "interpreter",
    "is_a",
    "modules",
    "quantized",
    "rehearsing",
    "require_torch",
    "tensors",
    "torchdata",
    "wrappers",
]
