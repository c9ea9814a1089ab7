"""Decides where a list of files is worked on, and reports progress."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TypeVar

from fsdplint.syntax.stack import on_big_stack

R = TypeVar("R")
Progress = Callable[[int, int], None]

_MOST_WORKERS = 8  # each parses for itself what several files import, so more bring little


class Schedule:
    """`jobs` is a number of processes, or None for as many as pay off."""

    def __init__(self, jobs: int | None = 1, progress: Progress | None = None) -> None:
        self._jobs = jobs
        self._progress = progress or (lambda done, total: None)

    def run(
        self,
        files: Sequence[str],
        here: Callable[[str], R],
        elsewhere: Callable[[], Callable[[str], R]],
        worth_a_process: int,
        needs: Sequence[str] = (),
    ) -> dict[str, R | None]:
        """A result is None if its worker died.

        `elsewhere` makes a `here` for a worker that cannot be forked. `needs` are modules to import once for all.
        """
        results: dict[str, R | None] = {}
        count = min(self._jobs or min(_cores(), _MOST_WORKERS, len(files) // worth_a_process), len(files))
        if count > 1:
            from fsdplint.engine.workers import spread

            for module in needs:
                import_module(module)
            for file, result in spread(here, elsewhere, files, count):
                results[file] = result
                self._progress(len(results), len(files))

        def finish() -> None:
            for file in files:
                if file not in results:
                    results[file] = here(file)
                    self._progress(len(results), len(files))

        on_big_stack(finish)
        return results


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
