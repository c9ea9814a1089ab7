"""Checks one project, and works out its fixes. Nothing is written here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fsdplint.cli import terminal
from fsdplint.cli.options import Options
from fsdplint.cli.projects import Project
from fsdplint.diagnostics import Coverage, Diagnostic
from fsdplint.engine import Checker
from fsdplint.project.discovery import is_excluded
from fsdplint.project.documents import Documents
from fsdplint.reports.formats import WITH_FIXES
from fsdplint.reports.selection import visible

if TYPE_CHECKING:
    from fsdplint.fixing.changes import Change
    from fsdplint.reports.baseline import Baseline


@dataclass(frozen=True)
class Linted:
    diagnostics: Sequence[Diagnostic]  # those to report, placed in the files as they are after `changes`
    files: Sequence[str]
    changes: Sequence[Change]
    fixed: int
    in_baseline: int
    fixed_in_version: int
    coverage: Coverage
    skipped: Sequence[str]


def lint(project: Project, options: Options, baseline: Baseline | None, stdin: Mapping[str, bytes]) -> Linted:
    run = _Run(project, options, baseline, stdin)
    # With --output-file, the closing lines go to the terminal in any format.
    tells_of_fixes = options.output_format in WITH_FIXES or bool(options.output_file)
    found = run.check({}, fixes=tells_of_fixes or options.fix or options.diff)
    shown = run.shown(found, {})
    if not any(diagnostic.repair for diagnostic in shown):
        return run.result(shown, (), 0)
    linted = run.fix(found, len(shown)) if options.fix or options.diff else run.result(shown, (), 0)
    return run.with_tried_repairs(linted, found) if (tells_of_fixes or linted.fixed) and not options.diff else linted


class _Run:
    def __init__(
        self, project: Project, options: Options, baseline: Baseline | None, stdin: Mapping[str, bytes]
    ) -> None:
        self._project = project
        self._options = options
        self._baseline = baseline
        self._stdin = stdin
        self._checker = Checker(project.settings, cache=not options.no_cache, jobs=options.jobs)
        self._files: Sequence[str] = ()
        self._in_baseline = 0
        self._fixed_in_version = 0
        self._coverage = Coverage()
        self._skipped: Sequence[str] = ()

    def check(self, edited: Mapping[str, bytes], *, fixes: bool = True) -> Sequence[Diagnostic]:
        overlay = {**self._stdin, **edited}
        with terminal.progress() as progress:
            report = self._checker.check(self._project.paths, overlay, progress, fixes=fixes)
        if not edited:
            self._files, self._coverage, self._skipped = report.files, report.coverage, report.skipped
            self._fixed_in_version = len(visible(report.fixed_in_version, self._project.settings, Documents(overlay)))
        return report.diagnostics

    def shown(self, found: Sequence[Diagnostic], edited: Mapping[str, bytes]) -> list[Diagnostic]:
        documents = Documents({**self._stdin, **edited})
        selected = visible(found, self._project.settings, documents, self._files)
        new = self._baseline.new(selected, documents) if self._baseline else selected
        self._in_baseline = len(selected) - len(new)
        return new

    def fix(self, found: Sequence[Diagnostic], shown_before: int) -> Linted:
        from fsdplint.fixing.apply import fix_all

        fixed = fix_all(
            lambda edited: self.check(edited) if edited else found,
            unsafe=self._options.unsafe_fixes,
            visible=self.shown,
            read=Documents(self._stdin).data,
            editable=self._is_editable,
        )
        return self.result(fixed.remaining, fixed.changes, max(shown_before - len(fixed.remaining), len(fixed.applied)))

    def with_tried_repairs(self, linted: Linted, found: Sequence[Diagnostic]) -> Linted:
        """A report offers only what `--fix` would apply. Trying that is as slow as a check, so the answer is kept."""
        fixed = {change.file: change.after for change in linted.changes}
        shown = [each if self._can_edit(each) else replace(each, repair=None) for each in linted.diagnostics]

        def tried() -> list[bool]:
            from fsdplint.fixing.apply import offered

            def check(edited: Mapping[str, bytes]) -> Sequence[Diagnostic]:
                return self.check({**fixed, **edited}, fixes=False) if fixed or edited else found

            return [bool(each.repair) for each in offered(check, shown, Documents({**self._stdin, **fixed}).data)]

        passed = tried() if fixed else self._checker.remembered(repr(shown), tried)
        offers = [each if stays else replace(each, repair=None) for each, stays in zip(shown, passed, strict=True)]
        return replace(linted, diagnostics=offers)

    def result(self, diagnostics: Sequence[Diagnostic], changes: Sequence[Change], fixed: int) -> Linted:
        hidden = self._in_baseline, self._fixed_in_version
        return Linted(diagnostics, self._files, changes, fixed, *hidden, self._coverage, self._skipped)

    def _is_editable(self, file: str) -> bool:
        return file in self._stdin if self._stdin else not is_excluded(self._project.settings, file)

    def _can_edit(self, diagnostic: Diagnostic) -> bool:
        return all(self._is_editable(edit.file) for edit in (diagnostic.repair.edits if diagnostic.repair else ()))
