"""Tells this start of the job's workers from earlier ones, whose keys are still in torchrun's store.

No variable can: `TORCHELASTIC_RESTART_COUNT` rises only on a node where a worker failed. So each rank draws a ticket
from a counter, and rank 0's ticket names the generation. Rank 0 posts that name with the last ticket that it has seen
drawn. A post that covers a rank's own ticket was made after that rank started, and so not by a worker that is dead.
"""

from __future__ import annotations

from typing import Any


class Generation:
    def __init__(self, store: Any, prefix: str, rank: int) -> None:
        self._tickets, self._post = f"{prefix}/tickets", f"{prefix}/generation"
        self._ticket = int(store.add(self._tickets, 1))
        self._leads = rank == 0
        self._covered = 0

    def find(self, store: Any) -> int | None:
        """None until rank 0 has answered, which it does by making this call too."""
        if not self._leads:
            name, covered = map(int, store.compare_set(self._post, "", "0 0").split())
            return name if covered >= self._ticket else None
        drawn = store.add(self._tickets, 0)
        if drawn > self._covered:
            store.set(self._post, f"{self._ticket} {drawn}")
            self._covered = drawn
        return self._ticket
