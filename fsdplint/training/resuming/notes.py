"""What a walk notes on the way, for the facts about resuming that only its end can give."""

from __future__ import annotations

from dataclasses import dataclass, field

from fsdplint.interpreter.history import Term
from fsdplint.interpreter.values import Value
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import At, Path
from fsdplint_rules.places import Site


@dataclass
class Listing:
    at: At
    folder: Path
    pattern: str  # as in `Lookup`
    orderings: list[tuple[At, bool]] = field(default_factory=list)  # each sort or `max`, and whether it is by text
    picks: list[int | None] = field(default_factory=list)  # the places that are taken; None for a slice or a `max`
    hit: Condition | None = None  # where a library's search, which gives the newest checkpoint or None, finds one


@dataclass(frozen=True)
class Entry:
    """A value under its keys in what is being saved."""

    save: Site
    order: int
    keys: tuple[str | int | None, ...]
    term: Term
    site: Site | None


@dataclass(frozen=True)
class Skipped:
    at: At
    loader: Value
    count: Value
    result: Value
    depth: int


@dataclass(frozen=True)
class Start:
    """A `train` of a Trainer."""

    at: At
    folder: Path | None  # that it saves to
    may_resume: bool


@dataclass
class Notes:
    listings: dict[int, Listing] = field(default_factory=dict)  # by the number that stands for any entry
    entries: list[Entry] = field(default_factory=list)
    reads: dict[Term, Site] = field(default_factory=dict)  # where an entry is first taken from a checkpoint
    tested: set[tuple[int, object]] = field(default_factory=set)  # the keys that a load's result is tested for
    schedules: dict[int, Value] = field(default_factory=dict)  # by scheduler: what it is built from
    skips: list[Skipped] = field(default_factory=list)
    pretrained: list[tuple[At, Path]] = field(default_factory=list)  # where `from_pretrained` reads
    options: dict[str, At] = field(default_factory=dict)  # of the command line, that ask for a resume
    starts: list[Start] = field(default_factory=list)
    weights_only: dict[int, tuple[str, At, Site | None]] = field(default_factory=dict)  # by module: such an option
