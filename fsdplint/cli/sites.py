"""`fsdplint sites`: what the analysis saw, and so also what it did not understand."""

from __future__ import annotations

import json
import os
import sys

from fsdplint.cli import terminal
from fsdplint.cli.options import Options
from fsdplint.cli.projects import existing_paths, projects
from fsdplint.engine import Checker
from fsdplint.engine.results import SKIPPED
from fsdplint.project.documents import Documents
from fsdplint.reports.escaping import printable
from fsdplint.reports.formats.json import located
from fsdplint.reports.results import Results
from fsdplint.reports.summary import counted


def list_sites(options: Options) -> None:
    results = Results((), Documents(), os.getcwd())
    sites, skipped = [], []
    for project in projects(existing_paths(options), options):
        checker = Checker(project.settings, cache=not options.no_cache, jobs=options.jobs)
        with terminal.progress() as progress:
            found = checker.sites(project.paths, progress=progress)
        sites += [(results.place(site.file, site.span), site) for site in found if site.kind != SKIPPED]
        skipped += [f"{results.place(s.file, s.span)}: skipped: {s.text}" for s in found if s.kind == SKIPPED]
    if options.output_format == "json":
        rows = [
            {**located(place), "kind": s.kind, "message": s.text, "understood": not s.lost, "reason": s.lost or None}
            for place, s in sites
        ]
        terminal.write(json.dumps(rows, indent=2) + "\n", sys.stdout)
        for line in skipped:
            terminal.say(line)
        return
    paint = terminal.paint_for(sys.stdout)
    lines = []
    for place, site in sites:
        lines.append(f"{paint(str(place), 'strong')}: {paint(site.kind, 'note')}: {printable(site.text)}")
        lines += [f"  {paint('not understood', 'warning')}: {printable(site.lost)}"] if site.lost else []
    closing = f"Found {counted(len(sites), 'site')}, and understood {sum(not site.lost for _, site in sites):,}."
    terminal.write("\n".join([*lines, *map(printable, skipped), closing]) + "\n", sys.stdout)
