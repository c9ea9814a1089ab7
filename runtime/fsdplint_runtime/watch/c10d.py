"""The collectives of `torch.distributed`, as the library models list them."""

from __future__ import annotations

import torch.distributed as dist

from fsdplint_rules.library import load_library

# By function name. The models also cover versions of torch other than the installed one.
COLLECTIVES = {
    row.short: row
    for row in load_library().rows.values()
    if row.effect == "collective" and row.name == f"torch.distributed.{row.short}" and hasattr(dist, row.short)
}


def targets(op: str) -> list[str]:
    """The functions with this `op`, as a probe names them."""
    return [f"torch.distributed:{name}" for name, row in COLLECTIVES.items() if row.options["op"] == op]
