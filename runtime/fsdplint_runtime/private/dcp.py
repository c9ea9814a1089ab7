"""The index, the file names and the entries of `torch.distributed.checkpoint`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from fsdplint_runtime.private.lookup import versioned

# What DCP's `.metadata` is made of, beside paths, sizes and dtypes.
METADATA_GLOBALS = {
    "torch.distributed.checkpoint.filesystem": ("_StorageInfo",),
    "torch.distributed.checkpoint.metadata": (
        "BytesStorageMetadata",
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorProperties",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    ),
    "torch.serialization": ("_get_layout",),
}


@versioned
def tag_files(plan: Any, tag: str) -> Any:
    """A plan of DCP's `FileSystemWriter`, whose files are named `__<rank>_<tag>_<n>.distcp`."""
    return replace(plan, storage_data=replace(plan.storage_data, prefix=f"{plan.storage_data.prefix}{tag}_"))


# How `torch.save`, which also writes each entry of a shard, pickles a tensor.
REBUILD_TENSOR, REBUILD_WITH_DTYPE = "torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"
_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
    "UntypedStorage": torch.uint8,
}


def dtype_named(module: str, name: str) -> torch.dtype | None:
    """For a pickled dtype or storage class."""
    found = _STORAGES.get(name, vars(torch).get(name)) if module in ("torch", "torch.storage") else None
    return found if isinstance(found, torch.dtype) else None


@versioned
def not_weights(names: list[str]) -> list[str]:
    """Those of a pickle's names that `weights_only=True` rejects."""
    from torch._weights_only_unpickler import _get_allowed_globals, _get_user_allowed_globals

    allowed = {*_get_allowed_globals(), *_get_user_allowed_globals()}  # type: ignore[no-untyped-call]
    return [name for name in names if name.replace("__builtin__.", "builtins.") not in allowed]
