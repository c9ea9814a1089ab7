"""What a rehearsal finds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

KINDS = ("weights", "optimizer", "schedule", "scaler", "module", "data", "rng", "crash", "hang", "interrupted-save")


@dataclass(frozen=True)
class Fault:
    kind: str
    code: str | None  # a crash may fit no rule
    ranks: tuple[int, ...]
    step: int
    message: str
    site: str = ""  # "file:row"
    checkpoint: str = ""
    output: tuple[str, ...] = ()  # the job's last lines
    cause: str = ""  # in the words of `watch()`
    certain: bool = False  # it would be one also in a job that differs from itself
    unknown: bool = False  # what the resumed run has is nothing that the unbroken run ever had
    subject: str = ""  # what two faults of one cause have in common, where a kind says too little

    def repeats(self, others: Iterable[Fault]) -> bool:
        return any(self.kind == other.kind or (self.subject and self.subject == other.subject) for other in others)


@dataclass(frozen=True)
class Row:
    """One step of both runs."""

    step: int
    batches: str  # what the resumed run's are, beside the unbroken run's
    weights: str
    rates: tuple[float | None, float | None]
    losses: tuple[float | None, float | None]


@dataclass(frozen=True)
class Table:
    rank: int
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class Trial:
    """A resume that was tried."""

    checkpoint: str
    step: int
    steps: int  # that were compared
    interrupted: str = ""  # the point at which the save was cut short


class NoVerdictError(Exception):
    def __init__(self, reason: str, advice: str, site: str = "", output: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.reason, self.advice, self.site, self.output = reason, advice, site, output


@dataclass
class Outcome:
    folder: str
    allowed: frozenset[str]
    ranks: int = 0
    compared: dict[str, list[str]] = field(default_factory=dict)  # by kind: the job's names for what was compared
    faults: list[Fault] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    table: Table | None = None
    obstacle: NoVerdictError | None = None

    @property
    def failing(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.kind not in self.allowed]

    @property
    def verdict(self) -> str:
        return "faulty" if self.failing else "inconclusive" if self.obstacle else "exact"

    def note(self, *texts: str) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *texts]))
