"""Checks a job's own save, load and step calls while it runs. Nothing here imports torch before the job does."""

from __future__ import annotations

import os
from collections.abc import Callable

__all__ = ["Watch", "watch"]

_SWITCH = "FSDPLINT_WATCH"
_current: Watch | None = None


class Watch:
    """What `watch()` returns. As a context manager, it stops at the end of the block."""

    def __init__(self, undo: Callable[[], None] | None) -> None:
        self._undo = undo

    def stop(self) -> None:
        """Put back everything that `watch()` replaced."""
        undo, self._undo = self._undo, None
        if undo:
            undo()

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def watch(mode: str = "warn", timeout: float = 300) -> Watch:
    """Apply fsdplint's rules to the calls that this process makes from now on.

    With `mode="warn"` a finding is logged; with `mode="raise"` it raises `CheckpointError`. `timeout` is how many
    seconds ranks wait for one that does not come. A second call only changes these two. `FSDPLINT_WATCH=0` in the
    environment makes the call do nothing.
    """
    global _current
    if mode not in ("warn", "raise"):
        raise ValueError(f"mode must be 'warn' or 'raise', not {mode!r}")
    if not isinstance(timeout, int | float) or not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
    if os.environ.get(_SWITCH, "").strip().lower() in ("0", "off", "false", "no"):
        return Watch(None)

    from fsdplint_runtime.watch import installation

    undo = installation.install(raises=mode == "raise", timeout=timeout)
    if undo or _current is None:
        _current = Watch(undo)
    return _current
