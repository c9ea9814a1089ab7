"""The job's steps as one rank hears of them: when a save is due, and which steps would make a wrong checkpoint."""

from __future__ import annotations

import numbers
import operator
import time
from datetime import timedelta

from fsdplint_runtime.errors import CheckpointError


def is_count(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) > 0


class Schedule:
    def __init__(self, every: int | timedelta | None) -> None:
        if not (every is None or is_count(every) or (isinstance(every, timedelta) and every > timedelta())):
            raise ValueError(f"every must be a positive whole number of steps, a timedelta or None, not {every!r}")
        self.every = every if every is None or isinstance(every, timedelta) else int(every)
        self.step: int | None = None
        self.owed = False  # all ranks know that a save is due
        self.stopped = False
        self._saved_at = time.monotonic()

    def start_at(self, step: int) -> None:
        self.step, self.stopped = step, False
        self.note_save()

    def note_save(self) -> None:
        self.owed, self._saved_at = False, time.monotonic()

    def advance(self, step: int) -> None:
        before = step - 1 if self.step is None else self.step
        if step < before:
            raise CheckpointError(
                f"`after_step` got step {step} after step {before}. Count the steps of all epochs in one, from the "
                "step that `resume()` returns."
            )
        self.step = step
        self.owed |= isinstance(self.every, int) and step // self.every != before // self.every

    @property
    def time_is_up(self) -> bool:
        return isinstance(self.every, timedelta) and time.monotonic() - self._saved_at >= self.every.total_seconds()

    def checked(self, step: int) -> int:
        if isinstance(step, bool) or (step := operator.index(step)) < 0:
            raise ValueError(f"step must be a whole number from 0 on, not {step!r}")
        if self.stopped and step != self.step:
            raise CheckpointError(
                f"the job was stopped at step {self.step}, which is saved, and now comes with step {step}. That would "
                "make the next run skip data. When `after_step` returns True, leave every loop, and make no final save."
            )
        return step
