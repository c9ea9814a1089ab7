"""Sets a process up for a rehearsal. Each patch waits until the job imports its library."""

from __future__ import annotations

import faulthandler
import os
import random
import sys
from types import ModuleType

from fsdplint_rules.rehearsal import PLAN, Plan, Started, Unfit, Watched, decode
from fsdplint_runtime.rehearsal import bytecode, channel, checkpointers, crashes, launchers, network, operations, stubs
from fsdplint_runtime.watch import installation as watching
from fsdplint_runtime.watch import reporter
from fsdplint_runtime.watch.imports import ImportHooks


def install() -> None:
    if PLAN not in os.environ:
        return
    plan: Plan = decode(os.environ[PLAN])
    hooks = ImportHooks()
    channel.open_to(plan.socket)
    bytecode.install(plan.bytecode)
    faulthandler.enable()
    network.install()
    crashes.install()
    stubs.install(plan.stubs)
    launchers.install(plan, hooks)
    checkpointers.install(hooks)
    # A job that sets no seed then equals itself, so that what differs after a resume is due to the resume.
    random.seed(_seed(plan))
    hooks.when_imported("numpy.random", lambda module: module.seed(_seed(plan)))
    operations.install(plan, hooks)
    hooks.when_imported("torch", lambda torch: _with_torch(torch, plan, hooks))  # last, so that `watch()` is outermost


def _with_torch(torch: ModuleType, plan: Plan, hooks: ImportHooks) -> None:
    try:
        from fsdplint_runtime import private

        private.require_torch()
        from fsdplint_runtime.rehearsal import gpu
        from fsdplint_runtime.rehearsal.recording import recorder

        gpu.install(plan, hooks)
        torch.manual_seed(_seed(plan))
        recorder.install(plan, hooks)
    except Exception as error:
        channel.tell(Unfit("environment", f"{type(error).__name__}: {error}"))
        raise
    channel.tell(Started())
    if not launchers.is_launcher():
        reporter.listeners.append(
            lambda found: channel.tell(Watched(found.code, found.severity, found.message, reporter.place(found.site)))
        )
        watching.install(raises=False, timeout=300)


def _seed(plan: Plan) -> int:
    """Differs by rank, as entropy would. `mp.spawn` sets no rank, but numbers its processes."""
    spawning = sys.modules.get("multiprocessing.process")
    number = spawning.current_process().name.rpartition("-")[2] if spawning else ""
    return plan.seed + channel.position()[0] + 100 * (int(number) if number.isdigit() else 0)
