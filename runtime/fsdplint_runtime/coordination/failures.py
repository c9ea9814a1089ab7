"""What went wrong on some ranks, as one error that all of them raise."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fsdplint_rules.facts import At, Collective
from fsdplint_rules.findings import Finding
from fsdplint_rules.urls import masked
from fsdplint_runtime.errors import CheckpointError, Damaged, explain, listing
from fsdplint_runtime.live.checking import verdict

_MOST_CAUSES = 8


@dataclass(frozen=True)
class Failure:
    message: str
    findings: tuple[Finding, ...] = ()
    damage: bool = False

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        if isinstance(error, CheckpointError):
            return cls(masked(str(error)), tuple(error.findings), isinstance(error, Damaged))
        return cls(masked(f"{type(error).__name__}: {error}"))

    def error(self) -> CheckpointError:
        return (Damaged if self.damage else CheckpointError)(self.message, self.findings)


def shown_cause(causes: Sequence[BaseException]) -> BaseException | None:
    """The first, for the traceback, unless a store's driver has put a secret into it."""
    text = "".join(traceback.format_exception(causes[0])) if causes else ""
    return causes[0] if causes and masked(text) == text else None


def named(ranks: Iterable[int]) -> str:
    return listing(f"rank {rank}" for rank in ranks)


def joined(call: str, failures: Mapping[int, Failure], size: int) -> Failure:
    by_message: dict[str, list[int]] = {}
    for rank, failure in failures.items():
        by_message.setdefault(failure.message, []).append(rank)
    lines = [
        f"`{call}` failed{'' if len(ranks) == size else ' on ' + named(ranks)}: {message}"
        for message, ranks in list(by_message.items())[:_MOST_CAUSES]
    ]
    findings = dict.fromkeys(finding for failure in failures.values() for finding in failure.findings)
    return Failure("\n".join(lines), tuple(findings), any(failure.damage for failure in failures.values()))


def absence(call: str, absent: Sequence[int], detail: str) -> Failure:
    event = Collective(At(), call, call=call, absent=tuple(absent))
    findings = tuple(verdict([event]))
    return Failure("\n".join((f"{named(absent)} did not call `{call}`{detail}.", *map(explain, findings))), findings)


def require_same(what: str, values: Sequence[object], findings: Iterable[Finding] = ()) -> None:
    """Refuse, and say which ranks have which, unless all ranks have one value."""
    by_value: dict[str, list[int]] = {}
    for rank, value in enumerate(values):
        by_value.setdefault(str(value), []).append(rank)
    if len(by_value) > 1:
        versions = listing((f"{value} on {named(ranks)}" for value, ranks in by_value.items()), _MOST_CAUSES)
        raise CheckpointError(f"the ranks differ in {what}: {versions}", findings)
