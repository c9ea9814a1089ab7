"""Reads and writes the baselines of one run. Several projects may share one."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from fsdplint.cli import terminal
from fsdplint.cli.options import Options
from fsdplint.cli.projects import Project
from fsdplint.diagnostics import Diagnostic
from fsdplint.project.discovery import is_excluded
from fsdplint.project.documents import Documents
from fsdplint.project.roots import is_within
from fsdplint.project.selectors import is_selected
from fsdplint.reports.baseline import Baseline, can_hold
from fsdplint.reports.summary import counted


class Baselines:
    def __init__(self, projects: Sequence[Project], options: Options) -> None:
        files = {project.settings.baseline for project in projects} - {None}
        if options.update_baseline and not files:
            raise click.UsageError("--update-baseline needs --baseline FILE, or `baseline` in the settings")
        self._is_update = options.update_baseline
        self._is_first = bool(options.baseline) and not options.diff and not os.path.exists(options.baseline or "")
        self._by_file = {file: self._read(file) for file in files if file}

    def known(self, project: Project) -> Baseline | None:
        """What to keep quiet about."""
        return None if self._is_update else self._by_file.get(project.settings.baseline or "")

    def left_to_report(self, project: Project, diagnostics: Sequence[Diagnostic]) -> Sequence[Diagnostic]:
        """The findings that an update does not take into the baseline."""
        if self._is_update and project.settings.baseline is not None:
            return [diagnostic for diagnostic in diagnostics if not can_hold(diagnostic.code)]
        return diagnostics

    def record(self, project: Project, diagnostics: Sequence[Diagnostic], documents: Documents) -> None:
        def was_checked(file: str, code: str) -> bool:
            is_named = any(is_within(file, path) for path in project.paths)
            return is_named and is_selected(code, project.settings) and not is_excluded(project.settings, file)

        if (self._is_update or self._is_first) and (file := project.settings.baseline):
            self._by_file[file] = self._by_file[file].updated(diagnostics, documents, was_checked)

    def write(self) -> None:
        for baseline in self._by_file.values() if self._is_update or self._is_first else ():
            baseline.write()
            terminal.say(f"Wrote {counted(len(baseline.entries), 'finding')} to the baseline {baseline.file}.")
        if self._is_first and not self._is_update:
            # If this run passed, a misspelt name in a CI job would make every run pass.
            terminal.say("It did not exist, so this run still reports them. Commit it, and the next run will not.")

    def _read(self, file: str) -> Baseline:
        may_be_missing = self._is_update or self._is_first
        return Baseline(file) if may_be_missing and not os.path.exists(file) else Baseline.read(file)
