"""Waits for work that the job has left to another thread. A quiet disk does not mean that a save has ended."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable
from typing import Any

from fsdplint_runtime.rehearsal import channel
from fsdplint_runtime.rehearsal.patches import Function, around

_PATIENCE = 10.0  # seconds; what takes longer may be waiting for the training to go on


class Background:
    def __init__(self) -> None:
        self.heeded = False
        self._pending: list[tuple[str, Callable[[], bool]]] = []
        self._endless: set[str] = set()
        for pool in (concurrent.futures.ThreadPoolExecutor, concurrent.futures.ProcessPoolExecutor):
            around(pool, "submit")(self._submit)
        around(threading.Thread, "start")(self._start)

    def wait(self) -> None:
        pending, self._pending = self._pending, []
        for site, ends in pending:
            if site not in self._endless and not ends():
                self._endless.add(site)

    def _add(self, ends: Callable[[], bool]) -> None:
        if self.heeded and threading.current_thread() is threading.main_thread():
            self._pending.append((channel.site(), ends))

    def _submit(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        heeded, self.heeded = self.heeded, False  # the pool's own threads outlive the work
        try:
            future = original(*args, **kwargs)
        finally:
            self.heeded = heeded
        self._add(lambda: not concurrent.futures.wait([future], _PATIENCE).not_done)
        return future

    def _start(self, original: Function, thread: threading.Thread) -> None:
        def ends() -> bool:
            thread.join(_PATIENCE)
            return not thread.is_alive()

        original(thread)
        if not thread.daemon:
            self._add(ends)
