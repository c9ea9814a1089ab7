"""What the analysis of one file gives, and how those of a project are joined."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fsdplint.engine.shared_code import Visit, fit_for_all
from fsdplint_rules.findings import Finding
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Sighting:
    site: Site
    kind: str  # "wrap", "save" or "load"
    text: str


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...] = ()
    fixed_in_version: tuple[Finding, ...] = ()
    sites: tuple[Sighting, ...] = ()
    problems: tuple[tuple[str, str], ...] = ()  # a file, and why it was not analysed in full
    reached: tuple[Site, ...] = ()  # file operations that this file's calls reach in other files
    asked: tuple[tuple[str, str], ...] = ()  # what the index said
    provisional: tuple[Site, ...] = ()  # findings that hold only if no caller in another file knows better
    visits: tuple[Visit, ...] = ()


def merge(outcomes: Iterable[Outcome]) -> Outcome:
    outcomes = list(outcomes)
    reached = {site for outcome in outcomes for site in outcome.reached}
    findings = [
        finding
        for outcome in outcomes
        for finding in outcome.findings
        if not (finding.site in reached and finding.site in outcome.provisional)
    ]
    return Outcome(
        tuple(fit_for_all(_distinct(findings), [(outcome.findings, outcome.visits) for outcome in outcomes])),
        _distinct(finding for outcome in outcomes for finding in outcome.fixed_in_version),
        _best_known(site for outcome in outcomes for site in outcome.sites),
        tuple(dict.fromkeys(problem for outcome in outcomes for problem in outcome.problems)),
    )


def _best_known(sightings: Iterable[Sighting]) -> tuple[Sighting, ...]:
    """A function that is seen both alone and with its callers is described as they know it."""
    found = tuple(dict.fromkeys(sightings))
    fewest: dict[Site, int] = {}
    for each in found:
        fewest[each.site] = min(fewest.get(each.site, len(each.text)), each.text.count("unknown"))
    return tuple(each for each in found if each.text.count("unknown") == fewest[each.site])


def _distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """One finding per rule and place: the gravest, then the one with the shortest story."""
    best: dict[tuple[str, Site | None], Finding] = {}
    for finding in sorted(findings, key=_preference):
        best.setdefault((finding.code, finding.site), finding)
    return tuple(best.values())


def _preference(finding: Finding) -> tuple[bool, int, str, list[str]]:
    files = [note.site.file for note in finding.related]
    return finding.severity != "error", len(finding.related), finding.message, files
