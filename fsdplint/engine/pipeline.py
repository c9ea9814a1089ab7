"""The steps of a check, and what they remember from one check to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from fsdplint.diagnostics import Diagnostic
from fsdplint.engine.contents import Contents, digest_of
from fsdplint.engine.faults import Problem, problem_from
from fsdplint.engine.outcome import Outcome, merge
from fsdplint.engine.outlines import Outlines, Row
from fsdplint.engine.outside import Outside
from fsdplint.engine.placing import Placer, unchecked
from fsdplint.engine.program import Program
from fsdplint.engine.results import Report, Sighted
from fsdplint.engine.schedule import Schedule
from fsdplint.engine.scope import Scope
from fsdplint.engine.sources import Sources
from fsdplint.engine.store import Store
from fsdplint.engine.units import Result, Units, analyse
from fsdplint.project.settings import Settings
from fsdplint_rules.findings import Finding
from fsdplint_rules.library import Library, load_library

if TYPE_CHECKING:
    from fsdplint.configs import Evidence


class Pipeline:
    """`update` looks at the whole project; `report` and `sites` then place what lies in a part of it."""

    def __init__(self, settings: Settings, store: Store, outlines: dict[str, Row] | None = None) -> None:
        self.problems: list[Problem] = []
        self._settings = settings
        self._store = store
        self._sources = Sources(settings.root, (), Outlines(outlines or store.load("outlines")), store)
        self._outside = Outside(settings, store)
        self._units = Units(self._sources, store)
        self._placer = Placer(store)
        self._files: Sequence[str] = ()
        self._program: Program | None = None
        self._outcome = Outcome()

    def update(self, files: Sequence[str], contents: Contents, schedule: Schedule) -> None:
        program = self._look(files, contents, schedule)
        fingerprint, configs, config_problems = self._outside.summarise()
        key = digest_of(repr((fingerprint, self._settings.models)))
        elsewhere = partial(_worker, self._settings, self._store, self._sources.outlines.rows, files, contents)
        outcomes, unit_problems = self._units.update(key, program, schedule, elsewhere)
        outcomes += [Outcome(verdict.findings, verdict.fixed_in_version) for verdict in configs]
        self._outcome = outcome = merge(outcomes)
        self._placer.update(contents, [*outcome.findings, *outcome.fixed_in_version])
        self.problems = [*self._sources.outlines.problems(), *config_problems, *unit_problems]
        self.problems += [Problem(file, reason) for file, reason in outcome.problems]

    def report(self, scope: Scope) -> Report:
        """Needs the big stack."""
        found, fixed = self._place(self._outcome.findings, scope), self._place(self._outcome.fixed_in_version, scope)
        first = {problem.file: problem for problem in reversed(self.problems)}
        found += [unchecked(problem) for problem in first.values() if problem.file in scope]
        return Report(_in_order(found), _in_order(fixed), tuple(file for file in self._files if file in scope))

    def sites(self, scope: Scope) -> list[Sighted]:
        """Needs the big stack."""
        seen = sorted((each for each in self._outcome.sites if each.site.file in scope), key=lambda s: s.site.file)
        return sorted({Sighted(each.site.file, self._placer.span(each.site), each.kind, each.text) for each in seen})

    def save(self) -> None:
        for step in (self._sources, self._outside, self._units, self._placer):
            step.save()

    @cached_property
    def _library(self) -> Library:
        return load_library(self._settings.models)

    def _look(self, files: Sequence[str], contents: Contents, schedule: Schedule) -> Program:
        self._files = files
        self._sources.update([file for file in files if file.endswith((".py", ".ipynb"))], contents, schedule)
        self._outside.update(files, contents)
        previous, self._program = self._program, None
        self._program = Program(self._sources, self._library, cast("Evidence", self._outside), previous)
        return self._program

    def _place(self, findings: Iterable[Finding], scope: Scope) -> list[Diagnostic]:
        placed = []
        for finding in sorted(findings, key=lambda finding: finding.site.file if finding.site else ""):
            site = finding.site
            if site and (site.file in scope or any(note.site.file in scope for note in finding.related)):
                try:
                    placed.append(self._placer.diagnostic(finding, site))
                except Exception as error:
                    self.problems.append(problem_from(error, site.file))
        return placed


def _worker(
    settings: Settings, store: Store, outlines: dict[str, Row], files: Sequence[str], contents: Contents
) -> Callable[[str], Result]:
    pipeline = Pipeline(settings, store, outlines)
    return partial(analyse, pipeline._look(files, contents, Schedule()), pipeline._sources)


def _in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(set(diagnostics), key=lambda each: (each.file, each.span, each.code, each.message)))
