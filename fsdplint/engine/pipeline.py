"""The steps of a check, and what they remember from one check to the next."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from fsdplint.diagnostics import Coverage, Diagnostic
from fsdplint.engine.contents import Contents, digest_of
from fsdplint.engine.faults import Problem, problem_from
from fsdplint.engine.outcome import Outcome, merge
from fsdplint.engine.outlines import Outlines, Row
from fsdplint.engine.outside import Outside
from fsdplint.engine.placing import Placer, unchecked
from fsdplint.engine.program import Program
from fsdplint.engine.programs import Exchange
from fsdplint.engine.results import Report, Sighted
from fsdplint.engine.schedule import Schedule
from fsdplint.engine.scope import Scope
from fsdplint.engine.sites import Sighting, best_known
from fsdplint.engine.sources import Sources
from fsdplint.engine.store import Store
from fsdplint.engine.units import Result, Units, analyse
from fsdplint.project.selectors import is_selected
from fsdplint.project.settings import Settings
from fsdplint_rules.findings import Finding
from fsdplint_rules.intents import leaves, site_of
from fsdplint_rules.library import Library, load_library

if TYPE_CHECKING:
    from fsdplint.configs import Evidence


class Pipeline:
    """`update` analyses what can bear on a scope; `report` and `sites` then place what lies in it."""

    def __init__(self, settings: Settings, store: Store, outlines: dict[str, Row] | None = None) -> None:
        self.problems: list[Problem] = []
        self.skipped: list[Problem] = []
        self._settings = settings
        self._store = store
        self._sources = Sources(settings.root, (), Outlines(outlines or store.load("outlines")), store)
        self._outside = Outside(settings, store)
        self._units = Units(self._sources, store)
        self._placer = Placer(store)
        self._files: Sequence[str] = ()
        self._program: Program | None = None
        self._saved_graph = ""
        self._outcome = Outcome()
        self._sites: list[Sighting] = []

    def update(self, files: Sequence[str], contents: Contents, schedule: Schedule, scope: Scope) -> None:
        program = self._look(files, contents, schedule)
        fingerprint, configs, config_problems = self._outside.summarise()
        key = digest_of(repr((fingerprint, self._settings.models)))
        elsewhere = partial(_worker, self._settings, self._store, self._sources.outlines.rows, files, contents)
        alone = _standing_alone(program, [file for file in files if file in scope])
        outcomes, unit_problems = self._units.update(key, program, schedule, elsewhere, alone)
        if alone is not None and (wider := _widened(program, alone, outcomes, self._settings)) != alone:
            outcomes, unit_problems = self._units.update(key, program, schedule, elsewhere, wider)
        outcomes += [Outcome(verdict.findings, verdict.fixed_in_version) for verdict in configs]
        self._outcome = outcome = merge(outcomes)
        # A script's saves are its own, wherever they are written down.
        reached = (each for own in outcomes if own.file in scope for each in own.sites if each.site.file not in scope)
        self._sites = [*(each for each in outcome.sites if each.site.file in scope), *best_known(reached)]
        self._placer.update(contents, [*outcome.findings, *_unfixed((*outcome.findings, *outcome.fixed_in_version))])
        unread = self._sources.outlines.problems()
        self.skipped = [each for each in unread if each.file in scope and _harms_no_job(each, program, contents, scope)]
        self.problems = [*(each for each in unread if each not in self.skipped), *config_problems, *unit_problems]

    def report(self, scope: Scope, fixes: bool = True) -> Report:
        """Needs the big stack."""
        found = self._place(self._outcome.findings if fixes else _unfixed(self._outcome.findings), scope)
        fixed = self._place(_unfixed(self._outcome.fixed_in_version), scope)
        first = {problem.file: problem for problem in reversed(self.problems)}
        found += [unchecked(problem) for problem in first.values() if problem.file in scope]
        skipped = {problem.file for problem in self.skipped}
        files = tuple(file for file in self._files if file in scope and file not in skipped)
        seen = self._sites
        wraps, others = ([not each.lost for each in seen if (each.kind == "wrap") is kind] for kind in (True, False))
        coverage = Coverage(len(wraps), sum(wraps), len(others), sum(others), sum(each.by_default for each in seen))
        return Report(_in_order(found), _in_order(fixed), files, coverage, tuple(sorted(skipped)))

    def sites(self) -> list[Sighted]:
        """Needs the big stack."""
        seen = sorted(self._sites, key=lambda s: s.site.file)
        return sorted(
            {Sighted(each.site.file, self._placer.span(each.site), each.kind, each.text, each.lost) for each in seen}
        )

    def save(self) -> None:
        for step in (self._sources, self._outside, self._units, self._placer):
            step.save()
        if self._store and self._program and (key := self._graph_key()) != self._saved_graph:
            self._store.save("graph", {"key": key, "solution": self._program.index.solution})
            self._saved_graph = key

    @cached_property
    def _library(self) -> Library:
        return load_library(self._settings.models)

    def _look(self, files: Sequence[str], contents: Contents, schedule: Schedule) -> Program:
        self._files, self._program = files, self._program or self._stored_program()
        self._sources.update([file for file in files if file.endswith((".py", ".ipynb"))], contents, schedule)
        self._outside.update(files, contents)
        previous, self._program = self._program, None
        self._program = Program(
            self._sources, self._library, cast("Evidence", self._outside), previous, tests=self._settings.check_tests
        )
        return self._program

    def _stored_program(self) -> Program | None:
        """The project as the last process left it. Most edits leave its call graph as it is."""
        stored = self._store.load("graph")
        if not stored or stored["key"] != self._graph_key():
            return None
        self._saved_graph, self._sources.files = stored["key"], list(self._sources.outlines.rows)
        return Program(self._sources, self._library, cast("Evidence", self._outside), solution=stored["solution"])

    def _graph_key(self) -> str:
        outlines = sorted((file, row[0], row[1] is None) for file, row in self._sources.outlines.rows.items())
        return digest_of(repr((outlines, self._settings.models)))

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


def _harms_no_job(problem: Problem, program: Program, contents: Contents, scope: Scope) -> bool:
    """It is not Python, and nothing ties it to training: a template, or a parser's test data."""
    file = problem.file
    if not problem.invalid or file in scope.paths or contents.is_unsaved(file) or program.index.importers(file):
        return False
    text = (contents.read_or_none(file) or b"").replace(b"\0", b"").decode("latin-1")  # UTF-16 too
    words = re.findall(r"\w+", text.replace("\\n", " "))  # a notebook's lines are JSON strings
    return program.library.modelled.isdisjoint(words)


def _standing_alone(program: Program, files: list[str]) -> frozenset[str] | None:
    """These files, if they are scripts that no other file imports or names: no walk from elsewhere comes into them."""
    if not all(file.endswith((".py", ".ipynb")) for file in files) or len(files) == len(program.sources.files):
        return None
    imported = (importer not in files for file in files for importer in program.index.importers(file))
    return None if any(imported) else frozenset(files)


def _widened(
    program: Program, files: frozenset[str], outcomes: list[Outcome], settings: Settings
) -> frozenset[str] | None:
    """A fix in a helper must suit all its callers, and a script beside these may read what they save."""
    for finding in (each for outcome in outcomes for each in outcome.findings if is_selected(each.code, settings)):
        sites = (finding.site, *map(site_of, leaves(finding.fix.intents if finding.fix else ())))
        if any(site and site.file.endswith(".py") and site.file not in files for site in sites):
            return None
    shared = any(outcome.exchange and _bears_on(outcome.exchange, files) for outcome in outcomes)
    folders = {os.path.dirname(file) for file in files} if shared else ()
    return files.union(file for file in program.sources.files if os.path.dirname(file) in folders)


def _bears_on(exchange: Exchange, files: frozenset[str]) -> bool:
    """A finding about a load that restores nothing lies at the other script's save, and names only the load itself."""
    loads = (uses or (load.at.site and load.at.site.file in files) for load, *uses in exchange.loads)
    return bool(exchange.saves) or any(loads)


def _unfixed(findings: Iterable[Finding]) -> list[Finding]:
    return [replace(finding, fix=None) for finding in findings]


def _in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(set(diagnostics), key=lambda each: (each.file, each.span, each.code, each.message)))
