"""The wrapper objects that libraries put around a module, and what each does to names."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Shell:
    attribute: str  # holds the module, and so appears in the names that `named_parameters` gives
    prefix: str = ""  # what it puts before state dict keys


PARALLEL = Shell("module", "module.")  # DDP, DataParallel and DeepSpeed's engine
FSDP1 = Shell("_fsdp_wrapped_module")
FLATTENED = Shell("_fpw_module")  # inside fairscale's FSDP
CHECKPOINTED = Shell("_checkpoint_wrapped_module")
COMPILED = Shell("_orig_mod", "_orig_mod.")
FABRIC = Shell("_forward_module")
FABRIC_ORIGINAL = Shell("_original_module")

SHELLS = (PARALLEL, FSDP1, FLATTENED, CHECKPOINTED, COMPILED, FABRIC, FABRIC_ORIGINAL)
ATTRIBUTES = tuple(shell.attribute for shell in SHELLS)
PREFIXES = tuple(shell.prefix for shell in SHELLS if shell.prefix)
