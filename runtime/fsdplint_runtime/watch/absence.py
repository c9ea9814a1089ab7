"""Decides, from what each rank says it is doing, whether those who wait for others wait in vain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from fsdplint_rules.conditions import Test, holds
from fsdplint_rules.facts import Collective
from fsdplint_rules.findings import Finding, Note
from fsdplint_runtime.coordination import sets
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.batches import Place
from fsdplint_runtime.watch.probes import at
from fsdplint_runtime.watch.reporter import Reporter


@dataclass(frozen=True)
class Status:
    """What a rank publishes while it is stuck. A rank that runs says nothing."""

    file: str = ""
    row: int = 0
    call: str = ""  # empty inside a forward or a backward
    issued: int = 0  # the collectives that it has started on the default group
    meeting: str = ""  # the kind of watched call in which it waits, and `number` which of them
    number: int = 0
    urgent: bool = False  # a gather or a save; ranks may rightly wait long at a barrier
    communicates: bool = False  # it is blocked in torch's communication
    left: bool = False
    place: str = ""  # a `batches.Place`


@dataclass(frozen=True)
class Absence:
    waiting: Status
    absent: dict[int, Status]
    certain: bool  # they can never come
    sometimes: bool = False  # all ranks have met at this line before
    uneven: bool = False  # they have more batches than the rank that waits

    def findings(self, reporter: Reporter) -> list[Finding]:
        here = self.waiting
        site = frames.site_at(here.file, here.row)
        # All ranks can reach the line, so what parted them this time is something that each decided alone.
        where = at(site, when=holds(Test(site, local="unseen"))) if self.sometimes and self.certain else at(site)
        where = at(site, when=holds(Test(site, local="uneven"))) if self.uneven else where
        event = Collective(where, here.meeting or here.call, here.call, absent=tuple(self.absent))
        notes = tuple(self._notes())
        found = reporter.judge([event], ("FSDP202",) if self.uneven else ("FSDP201", "FSDP202"))
        return [replace(finding, related=finding.related + notes) for finding in found]

    def _notes(self) -> list[Note]:
        places: dict[tuple[str, int, str], list[int]] = {}
        for rank, status in self.absent.items():
            if status.left:
                places.setdefault((self.waiting.file, self.waiting.row, "left the job before this"), []).append(rank)
            elif status.file:
                doing = f"blocked here, in `{status.call}`" if status.call else "blocked here"
                places.setdefault((status.file, status.row, doing), []).append(rank)
        return [
            Note(frames.site_at(file, row), f"{_ranks(ranks)}: {doing}") for (file, row, doing), ranks in places.items()
        ]

    def to_json(self) -> dict[str, Any]:
        """Every waiting rank reads this, so it holds each place once, with only what a finding tells of it."""
        places: dict[Status, list[int]] = {}
        for rank, status in self.absent.items():
            places.setdefault(Status(status.file, status.row, status.call, left=status.left), []).append(rank)
        absent = [(asdict(status), sets.pack(ranks)) for status, ranks in places.items()]
        verdict = [self.certain, self.sometimes, self.uneven]
        return {"waiting": asdict(self.waiting), "absent": absent, "verdict": verdict}

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> Absence:
        absent = {rank: Status(**status) for status, ranks in data["absent"] for rank in sets.unpack(ranks)}
        return Absence(Status(**data["waiting"]), dict(sorted(absent.items())), *data["verdict"])


def from_meeting(mine: Status, others: dict[int, Status], attended: Mapping[str, int]) -> Absence | None:
    """`others` have not come to a watched call. None when it is rather for one of them to complain."""
    elsewhere = [other for other in others.values() if other.number > attended.get(other.meeting, 0)]
    if not mine.urgent and any(other.urgent for other in elsewhere):
        return None
    # A rank that is only late has started no collective that this one has not.
    gone_by = any(other.left or other.issued > mine.issued for other in others.values())
    return Absence(mine, others, certain=gone_by or bool(elsewhere), uneven=_are_uneven(mine, others))


def from_collective(mine: Status, statuses: Sequence[Status]) -> Absence | None:
    """This rank is blocked in a collective that is not watched."""
    if any(status.meeting for status in statuses):
        return None
    others = {
        rank: other for rank, other in enumerate(statuses) if (other.call, other.issued) != (mine.call, mine.issued)
    }
    if not others:
        return None
    certain = all(other.communicates and other.issued == mine.issued > 0 for other in others.values())
    return Absence(mine, others, certain, uneven=_are_uneven(mine, others))


def _are_uneven(mine: Status, others: dict[int, Status]) -> bool:
    return bool(mine.place) and all(
        other.communicates and other.place and Place.parse(other.place).has_batches_left_by(Place.parse(mine.place))
        for other in others.values()
    )


def _ranks(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - 8} more" if len(ranks) > 8 else ""
    return ("ranks " if len(ranks) > 1 else "rank ") + ", ".join(map(str, ranks[:8])) + more
