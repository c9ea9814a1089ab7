"""Shows the driver each change to a file before it is made, so that it can keep the disk as a kill would leave it."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from types import ModuleType
from typing import Any, Literal

from fsdplint_rules.rehearsal import Operation, Plan
from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.patches import Function, around
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.imports import ImportHooks

# The argument of each audit event that names the file, and the one that holds the folder's descriptor.
_CHANGES = {
    "os.link": (1, 3),
    "os.mkdir": (0, 2),
    "os.remove": (0, 1),
    "os.rename": (1, 3),
    "os.rmdir": (0, 1),
    "os.symlink": (1, 2),
    "shutil.rmtree": (0, None),
}


def install(plan: Plan, hooks: ImportHooks) -> None:
    announce = functools.partial(_announce, (plan.temporary, plan.bytecode, "/dev/", "/proc/", "/sys/"))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            announce("other" if arguments[2] & os.O_APPEND else "write", arguments[0])
        elif event in _CHANGES:
            path, folder = _CHANGES[event]
            if folder is not None and arguments[folder] not in (None, -1):
                channel.ask(Operation("other", "", channel.site()))
            elif event != "os.mkdir" or not os.path.exists(arguments[path]):
                announce("other", arguments[path])

    # These two write from native code, which raises no audit event.
    def with_torch(torch: ModuleType) -> None:
        @around(torch.serialization, "save", torch)
        def _(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            announce("write", args[1] if len(args) > 1 else kwargs.get("f"))
            return original(*args, **kwargs)

    def with_safetensors(module: ModuleType) -> None:
        writes_in_place = functools.cache(functools.partial(_writes_in_place, module.serialize_file))

        @around(module, "serialize_file")
        def _(original: Function, tensors: Any, filename: Any, *args: Any, **kwargs: Any) -> Any:
            announce("write" if writes_in_place() else "other", filename)
            return original(tensors, filename, *args, **kwargs)

    sys.addaudithook(audit)
    hooks.when_imported("torch", with_torch)
    hooks.when_imported("safetensors", with_safetensors)


def _announce(unheeded: tuple[str, ...], action: Literal["write", "other"], file: object) -> None:
    if not isinstance(file, str | bytes | os.PathLike):
        return
    path = os.path.abspath(os.fsdecode(file))
    if not path.startswith(unheeded) and "__pycache__" not in path:
        # Whether `shutil.move` has to copy depends on the mounts of the machine, and those here are not the job's.
        moves = any(
            frame.f_code.co_name == "move" and frames.module_of(frame) == "shutil"
            for frame in frames.outwards(sys._getframe())
        )
        channel.ask(Operation("other" if moves else action, path, channel.site()))


def _writes_in_place(serialize: Function) -> bool:
    """Newer versions of safetensors write another file, and rename it."""
    with tempfile.NamedTemporaryFile() as file:
        serialize({}, file.name)
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
