"""What the analysis of one file gives, and how those of a project are joined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fsdplint.engine.programs import Exchange, across
from fsdplint.engine.shared_code import Visit, fit_for_all
from fsdplint.engine.sites import Sighting, best_known
from fsdplint_rules.findings import Finding
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...] = ()
    fixed_in_version: tuple[Finding, ...] = ()
    sites: tuple[Sighting, ...] = ()

    reached: tuple[Site, ...] = ()  # file operations that this file's calls reach in other files
    asked: tuple[tuple[str, str], ...] = ()  # what the index said
    provisional: tuple[Site, ...] = ()  # findings that hold only if no caller in another file knows better
    visits: tuple[Visit, ...] = ()
    entered: tuple[Site, ...] = ()  # the functions of other files that were walked
    uncalled: tuple[tuple[int, Site], ...] = ()  # the entries with no caller in this file, each with its function
    exchange: Exchange | None = None
    file: str = ""  # in which the walks began


def merge(outcomes: Iterable[Outcome]) -> Outcome:
    outcomes = list(outcomes)
    reached = {site for outcome in outcomes for site in outcome.reached}
    entered = {site for outcome in outcomes for site in outcome.entered}
    findings = [finding for outcome in outcomes for finding in _standing(outcome, reached, entered)]
    findings += across([outcome.exchange for outcome in outcomes if outcome.exchange])
    return Outcome(
        tuple(fit_for_all(_distinct(findings), [(outcome.findings, outcome.visits) for outcome in outcomes])),
        _distinct(finding for outcome in outcomes for finding in outcome.fixed_in_version),
        best_known(site for outcome in outcomes for site in outcome.sites),
    )


def _standing(outcome: Outcome, reached: set[Site], entered: set[Site]) -> Iterator[Finding]:
    """What was supposed about a function's callers gives way to those that other files show."""
    called = {entry for entry, function in outcome.uncalled if function in entered}
    for finding in outcome.findings:
        supposed = finding.severity == "warning" and finding.entry in called
        if not supposed and not (finding.site in reached and finding.site in outcome.provisional):
            yield finding


def _distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding per rule and place: the gravest, then the one with the shortest story."""
    best: dict[tuple[str, Site | None], Finding] = {}
    for finding in sorted(findings, key=_preference):
        best.setdefault((finding.code, finding.site), finding)
    return tuple(best.values())


def _preference(finding: Finding) -> tuple[bool, int, str, list[str]]:
    files = [note.site.file for note in finding.related]
    return finding.severity != "error", len(finding.related), finding.message, files
