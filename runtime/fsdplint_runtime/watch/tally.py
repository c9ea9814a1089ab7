"""The line at the end of a job that says what was watched."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass


@dataclass
class Tally:
    ranks: int = 1
    optimizers: int = 0
    saves: int = 0
    loads: int = 0  # those that restored some live object
    followed: int = 0  # the times that a step came after such loads

    def line(self, codes: Collection[str], faults: int) -> str:
        seen = f"{_some(self.optimizers, 'optimizer')}, {_some(self.saves, 'save')} and {_some(self.loads, 'load')}"
        idle = "; no step was seen after a load" if self.loads and not self.followed else ""
        where = f" on rank 0 of {self.ranks}" if self.ranks > 1 else ""
        off = f" {_some(faults, 'check')} failed." if faults else ""
        return f"fsdplint: watched {seen}{where}{idle}. Findings: {', '.join(sorted(codes)) or 'none'}.{off}"


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
