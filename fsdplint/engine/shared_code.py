"""Each file is judged on its own, but a fix that edits a helper must suit every file that calls it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fsdplint_rules.facts import Facts, Load, Save
from fsdplint_rules.findings import Finding
from fsdplint_rules.intents import FirstOf, Fix, Hoist, Intent, Require, leaves, site_of
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import doubted


@dataclass(frozen=True)
class Visit:
    """The code in one file's functions that the analysis of a file went through."""

    start: Site | None  # the first call on the way, unless that is a program's start
    file: str
    nodes: tuple[int, ...]


Judged = tuple[Sequence[Finding], Sequence[Visit]]


def visits(facts: Facts, file: str) -> tuple[Visit, ...]:
    """A function that is analysed with no caller says nothing about the rest of its own file."""
    found: defaultdict[tuple[Site | None, str], set[int]] = defaultdict(set)
    for event in (each for each in facts.events if each.at.chain):
        at = event.at
        items = [item.site for item in event.items] if isinstance(event, Save | Load) else []
        for site in (*at.chain[1:], at.site, *at.guards, *items):
            if site and (at.whole or site.file != file):
                found[None if at.whole else at.chain[0], site.file].add(site.node)
    return tuple(Visit(start, name, tuple(sorted(nodes))) for (start, name), nodes in found.items())


def fit_for_all(findings: Iterable[Finding], files: Sequence[Judged]) -> Iterator[Finding]:
    return (replace(each, fix=_for_all(each, each.fix, files)) if each.fix else each for each in findings)


def _for_all(finding: Finding, fix: Fix, files: Sequence[Judged]) -> Fix | None:
    for findings, visited in files:
        shared = _visited(fix, visited, files)
        if not shared or finding in findings:
            continue
        twins = (each.fix for each in findings if each.code == finding.code and each.fix)
        twin = next((each for each in twins if _visited(each, visited, files) & shared), None)
        if (intents := _in_common(fix.intents, shared, twin.intents if twin else ())) is not None:
            routes = tuple(dict.fromkeys((*fix.routes, *(twin.routes if twin else ()))))
            fix = replace(doubted(fix, *(twin.doubts if twin else ())), intents=intents, routes=routes)
        elif all(isinstance(edit, Hoist) for edit in fix.intents):
            fix = doubted(fix, "the other callers of this function must have the object on all ranks too")
        else:
            return None
    return fix


def _visited(fix: Fix, visited: Sequence[Visit], files: Sequence[Judged]) -> set[Site]:
    """Where a fix edits code that one file runs. A library's function that a script calls counts as the script's."""
    sites = set(map(site_of, leaves(fix.intents)))
    starts = [(site, visit.start) for site in sites for visit in visited if _holds(visit, site)]
    others = [visit for _, theirs in files if theirs is not visited for visit in theirs] if starts else []
    return {site for site, start in starts if not (start and any(_holds(each, start) for each in others))}


def _in_common(own: Sequence[Intent], shared: set[Site], theirs: Sequence[Intent]) -> tuple[Intent, ...] | None:
    """The ways in which both files would edit the shared code, with what the other requires for them."""
    kept: list[Intent] = []
    for intent in own:
        if isinstance(intent, FirstOf):
            ways = [found for way in intent.ways if (found := _in_common(way, shared, theirs)) is not None]
            if not ways:
                return None
            kept.append(FirstOf(tuple(ways)))
        elif isinstance(intent, Require) or site_of(intent) not in shared:
            kept.append(intent)
        elif (required := _required_for(intent, theirs)) is not None:
            kept += (*required, intent)
        else:
            return None
    return tuple(kept)


def _required_for(edit: Intent, way: Sequence[Intent]) -> list[Intent] | None:
    """None if the way does not hold this edit."""
    required: list[Intent] = [each for each in way if isinstance(each, Require)]
    if _shape(edit) in map(_shape, way):
        return required
    inner = (_required_for(edit, each) for choice in way if isinstance(choice, FirstOf) for each in choice.ways)
    return next((required + found for found in inner if found is not None), None)


def _holds(visit: Visit, site: Site) -> bool:
    return visit.file == site.file and site.node in visit.nodes


def _shape(edit: Intent) -> Intent:
    """Without the event that it serves, which is another in each file."""
    return replace(edit, collective=None) if hasattr(edit, "collective") else edit  # type: ignore[arg-type]
