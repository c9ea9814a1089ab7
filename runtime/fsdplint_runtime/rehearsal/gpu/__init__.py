"""Lets a script that was written for GPUs run on the CPU.

Everything but torch itself is told that there are GPUs, so the frameworks take the paths that they would take there.
"""

from __future__ import annotations

from fsdplint_rules.rehearsal import Plan
from fsdplint_runtime.rehearsal.gpu import cuda, distributed, generator, tensors
from fsdplint_runtime.watch.imports import ImportHooks


def install(plan: Plan, hooks: ImportHooks) -> None:
    generator.install()
    tensors.install(hooks)
    cuda.install(plan)
    distributed.install(hooks)
