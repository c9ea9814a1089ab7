"""The index and the file names of `torch.distributed.checkpoint`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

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
