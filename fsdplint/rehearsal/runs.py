"""What one run of the job has reported."""

from __future__ import annotations

import enum
import time
from dataclasses import dataclass, field

from fsdplint_rules.rehearsal import Crash, Part, Stall, Step, Unfit, Watched


class Ending(enum.Enum):
    STOPPED = enum.auto()  # by the driver, which had seen enough
    FINISHED = enum.auto()
    CRASHED = enum.auto()
    HUNG = enum.auto()  # its ranks wait for each other
    IDLE = enum.auto()  # it waits for something else
    TIMED_OUT = enum.auto()
    UNFIT = enum.auto()


@dataclass
class Run:
    title: str
    ending: Ending = Ending.STOPPED
    status: int | None = None
    ranks: int = 0  # none until a process has imported torch
    steps: dict[int, list[Step]] = field(default_factory=dict)  # by rank
    saved_after: set[int] = field(default_factory=set)  # steps
    stalls: dict[int, Stall] = field(default_factory=dict)
    crashes: list[Crash] = field(default_factory=list)
    watched: list[Watched] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)  # hosts
    changes: list[str] = field(default_factory=list)  # to its settings, as notes
    refused: list[str] = field(default_factory=list)  # paths
    unfit: Unfit | None = None
    output: str = ""
    first_step_at: float | None = None

    @property
    def count(self) -> int:
        """The steps that all its ranks have made."""
        return min(map(len, self.steps.values()), default=0)

    @property
    def training_time(self) -> float:
        return 0 if self.first_step_at is None else time.monotonic() - self.first_step_at

    @property
    def has_failed(self) -> bool:
        return self.ending not in (Ending.STOPPED, Ending.FINISHED)

    def first_rank(self) -> list[Step]:
        return self.steps[min(self.steps)] if self.steps else []

    def number(self, done: int) -> int:
        """The job's own count after this many steps. Optimizers that take turns, as a GAN's do, make one of those."""
        names = [{update.optimizer for update in step.updates} for step in self.first_rank()[:done]]
        first = next(filter(None, names), set())
        return done - sum(bool(each) and not each & first for each in names)

    def parts(self, rank: int, index: int) -> list[Part]:
        """The state with which a step starts. After the last step, only the weights and the optimizers are known."""
        if index < len(self.steps[rank]):
            return self.steps[rank][index].parts
        return updates[-1].parts if (updates := self.steps[rank][-1].updates) else []
