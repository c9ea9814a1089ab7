"""One save at a time, in a thread."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable

from fsdplint_runtime.coordination.failures import Failure, shown_cause
from fsdplint_runtime.errors import CheckpointError

logger = logging.getLogger("fsdplint")


class Background:
    def __init__(self, speaks: bool) -> None:
        self.error: CheckpointError | None = None  # until somebody takes it
        self._remarks: list[str] = []
        self._speaks = speaks
        self._thread: threading.Thread | None = None

    @property
    def is_busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self, step: int, work: Callable[[], list[str]]) -> None:
        def run() -> None:
            try:
                self._remarks += work()
            except BaseException as cause:
                failure = Failure.of(cause)
                error = CheckpointError(f"Step {step} was not saved: {failure.message}", failure.findings)
                error.__cause__ = shown_cause([cause])
                self.error = error
                if self._speaks:  # now, as the next call may be far off
                    logger.error("fsdplint: %s", error)

        assert not self.is_busy
        self._thread = threading.Thread(target=run, name="fsdplint-save", daemon=False)
        self._thread.start()

    def join(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def failure(self) -> Failure | None:
        """Waits."""
        self.join()
        return Failure.of(self.error) if self.error else None

    def take(self) -> tuple[CheckpointError | None, list[str]]:
        """Waits, and hands over the outcome once: the error, and what deserves a warning."""
        self.join()
        outcome, self.error, self._remarks = (self.error, self._remarks), None, []
        return outcome
