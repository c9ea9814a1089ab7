"""`fsdplint check`: from the options to the report, the changed files and the exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from fsdplint.cli import output, terminal
from fsdplint.cli.baselines import Baselines
from fsdplint.cli.lint import Linted, lint
from fsdplint.cli.options import Options
from fsdplint.cli.projects import Project, existing_paths, projects
from fsdplint.diagnostics import Coverage
from fsdplint.project.discovery import kind
from fsdplint.project.documents import Documents
from fsdplint.reports.results import Results
from fsdplint.reports.selection import order

if TYPE_CHECKING:
    from fsdplint.fixing.changes import Change


def run_check(options: Options) -> int:
    if options.diff and options.update_baseline:
        raise click.UsageError("--diff changes no file, so it cannot go with --update-baseline")
    stdin = _standard_input(options)
    found = projects(list(stdin) or existing_paths(options), options)
    output.prepare(options)
    baselines = Baselines(found, options)
    linted = [lint(project, options, baselines.known(project), stdin) for project in found]
    changes = [change for each in linted for change in each.changes]
    if options.fix and not options.diff and not stdin:
        _write(changes)
    contents = {**stdin, **{change.file: change.after for change in changes}}
    documents = Documents(contents)
    linted = [_record(project, each, baselines, documents) for project, each in zip(found, linted, strict=True)]
    baselines.write()
    results = _results(linted, documents)
    if not results.files and any(os.path.isdir(path) for project in found for path in project.paths):
        terminal.complain("no file was checked; see `exclude` and .gitignore if you expected some", "warning")
    if options.diff:
        output.patch(changes, results, options)
    else:
        output.report(results, options, fixed_input=contents[next(iter(stdin))] if stdin and options.fix else None)
    failed = any(_fails(project, each) for project, each in zip(found, linted, strict=True))
    return int(failed or (options.diff and bool(changes)))


def _standard_input(options: Options) -> Mapping[str, bytes]:
    if "-" not in options.paths and options.stdin_filename is None:
        return {}
    if options.stdin_filename is None:
        raise click.UsageError("`-` needs --stdin-filename, to place the text in its project")
    if set(options.paths) - {"-"}:
        raise click.UsageError("standard input cannot be checked together with other paths")
    file = os.path.abspath(options.stdin_filename)
    if kind(file) is None or os.path.isdir(file):
        raise click.UsageError(f"--stdin-filename: {options.stdin_filename!r} is not a kind of file that is checked")
    return {file: sys.stdin.buffer.read()}


def _write(changes: Sequence[Change]) -> None:
    if changes:
        from fsdplint.fixing.changes import write

        write(changes)


def _record(project: Project, linted: Linted, baselines: Baselines, documents: Documents) -> Linted:
    baselines.record(project, linted.diagnostics, documents)
    left = baselines.left_to_report(project, linted.diagnostics)
    return replace(linted, diagnostics=left, in_baseline=linted.in_baseline + len(linted.diagnostics) - len(left))


def _results(linted: Sequence[Linted], documents: Documents) -> Results:
    return Results(
        sorted({diagnostic for each in linted for diagnostic in each.diagnostics}, key=order),
        documents,
        os.getcwd(),
        files=sorted({file for each in linted for file in each.files}),
        fixed=sum(each.fixed for each in linted),
        in_baseline=sum(each.in_baseline for each in linted),
        fixed_in_version=sum(each.fixed_in_version for each in linted),
        coverage=sum((each.coverage for each in linted), Coverage()),
        skipped=len({file for each in linted for file in each.skipped}),
    )


def _fails(project: Project, linted: Linted) -> bool:
    return any(diagnostic.severity in ("error", project.settings.fail_on) for diagnostic in linted.diagnostics)
