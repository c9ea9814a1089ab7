"""The end of the Python process."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Callable


def before_threads_end(function: Callable[[], None]) -> None:
    """Earlier than `atexit`, and than the end of the thread pools that are imported so far, which drivers need."""
    threading._register_atexit(function)  # type: ignore[attr-defined]


def fail_at_exit() -> None:
    """An exit handler that raises leaves the status at 0. The other handlers still run."""

    def fail() -> None:
        atexit.unregister(fail)
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)

    atexit.register(fail)
