"""Runs every rule on one set of facts."""

from __future__ import annotations

import enum
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fsdplint_rules import catalogue
from fsdplint_rules.catalogue import Message, Rule
from fsdplint_rules.conditions import FAILURE, TooComplex, kept, make_room, spelled_out
from fsdplint_rules.facts import Facts, Job
from fsdplint_rules.findings import Finding, Hit, Note, Verdict
from fsdplint_rules.intents import Fix
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import reviewed
from fsdplint_rules.versions import Exposure, exposure
from fsdplint_rules.wording import who

Check = Callable[[Facts], Iterable[Hit]]
_CROWDED = 600_000


@dataclass(frozen=True)
class _Case:
    rule: Rule
    hit: Hit
    assumptions: tuple[str, ...]

    @property
    def site(self) -> Site | None:
        return self.hit.site or self.hit.at.site

    @property
    def warning(self) -> bool:
        return self.hit.warning or bool(self.assumptions)


def judge(facts: Facts, runtime: bool = False) -> Verdict:
    """The findings on these facts, one per cause.

    With `runtime`, the facts come from live objects: a finding may have no site, and has no fix.
    """
    current: list[_Case] = []
    fixed: list[_Case] = []
    unfinished: list[str] = []
    for rule, hit in _hits(facts, runtime, unfinished):
        message = rule.messages[hit.message]
        exposed = exposure(facts.job, message.affects)
        when = spelled_out(hit.at.when)
        if not when.possible:
            continue
        assumptions = (*hit.at.assumptions, *hit.assumptions, *([FAILURE] if when.needs_failure else []))
        if exposed is Exposure.IN_USE:
            current.append(_Case(rule, hit, assumptions))
        elif exposed is Exposure.ALLOWED and message.warn_if_allowed:
            current.append(_Case(rule, hit, (*assumptions, _old_version(message, facts.job))))
        else:
            fixed.append(_Case(rule, hit, assumptions))
    reported = {case.hit.cause for case in current if case.hit.cause is not None}
    fixed = [case for case in fixed if case.hit.cause not in reported]
    return Verdict(_findings(facts, current, runtime), _findings(facts, fixed, runtime), tuple(unfinished))


@functools.cache
def _checks() -> tuple[tuple[str, Check], ...]:
    modules = {stem: importlib.import_module(f"fsdplint_rules.checks.{stem}") for stem in catalogue.stems(".py")}
    return tuple((stem, module.check) for stem, module in modules.items())


def _hits(facts: Facts, runtime: bool, unfinished: list[str]) -> Iterator[tuple[Rule, Hit]]:
    for stem, check in _checks():
        for hit in _within_bounds(stem, check, facts, unfinished):
            rule = catalogue.load(stem)
            if not any((place != "static") == runtime for place in rule.runs):
                break
            placed = bool(hit.site or hit.at.site) and not rule.messages[hit.message].live_only
            if runtime or placed:
                yield rule, hit


def _within_bounds(stem: str, check: Check, facts: Facts, unfinished: list[str]) -> Iterator[Hit]:
    """A rule that outgrows the bound on conditions stops there, and the others go on."""
    if kept() > _CROWDED:
        make_room()
    try:
        yield from check(facts)
    except TooComplex:
        unfinished.append(catalogue.load(stem).code)


def _old_version(message: Message, job: Job) -> str:
    return " and ".join(
        f"{library} {versions} is in use, "
        + (f"which `{library}{job.versions[library]}` allows" if job.versions.get(library) else "as none is declared")
        for library, versions in message.affects.items()
    )


def _findings(facts: Facts, cases: Sequence[_Case], runtime: bool) -> tuple[Finding, ...]:
    outranked = {(case.hit.cause, code) for case in cases if case.hit.cause is not None for code in case.rule.outranks}
    seen: set[object] = set()
    kept = []
    # Of several ways to one fault, the surest and then the shortest explains it best.
    for case in sorted(cases, key=lambda case: (case.warning, case.rule.code, len(case.hit.at.chain))):
        if (case.hit.cause, case.rule.code) in outranked:
            continue
        marks: set[object] = {(case.rule.code, case.site, case.hit.path if runtime else "")}
        if case.hit.cause is not None:
            marks.add(case.hit.cause)
        if seen.isdisjoint(marks):
            kept.append(case)
        seen |= marks
    kept.sort(key=lambda case: (case.hit.at.entry, case.hit.at.order, case.rule.code))
    return tuple(_finding(case, None if runtime else _fix(facts, case)) for case in kept)


def _fix(facts: Facts, case: _Case) -> Fix | None:
    try:
        return case.hit.fix and reviewed(facts, case.hit.fix, case.assumptions)
    except TooComplex:
        return None


def _finding(case: _Case, fix: Fix | None) -> Finding:
    rule, hit = case.rule, case.hit
    values = {key: value.value if isinstance(value, enum.Enum) else value for key, value in hit.values.items()}
    text = rule.messages[hit.message].text.format_map({"path": hit.path, **values})
    if case.assumptions:
        text += f" (Assumed: {'; '.join(dict.fromkeys(case.assumptions))}.)"
    severity = "warning" if case.warning else "error"
    return Finding(rule.code, rule.name, severity, text, case.site, _notes(case), hit.path, fix, hit.at.entry)


def _notes(case: _Case) -> tuple[Note, ...]:
    at = case.hit.at
    passing = f"only {who(at.when)} can get past this test" if at.when.by_rank else "this tests the rank"
    notes = [
        *((guard, passing) for guard in at.guards),
        *case.hit.notes,
        *((call, "called from here") for call in reversed(at.chain)),
    ]
    by_site: dict[Site, str] = {}
    for site, message in notes:
        if site is not None and site != case.site:
            by_site.setdefault(site, message)
    return tuple(Note(site, message) for site, message in by_site.items())
