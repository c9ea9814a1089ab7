"""Switches each heuristic off in turn on the pinned repositories, and lists the findings that it gains and loses.

A finding is gained if it is there only with the heuristic, and lost if it is there only without. A heuristic pays if it
gains harmful findings, or loses false and harmless ones.
"""

from __future__ import annotations

import argparse
import functools
import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from clones import Row, exported, pinned, verdicts
from repositories import print_head, print_row
from timing import Unfinished, capped, environment

from fsdplint.configs import Evidence
from fsdplint.engine.collector import collector_paused
from fsdplint.engine.outcome import Outcome, merge
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint.project.discovery import discover
from fsdplint.project.settings import Settings
from fsdplint.syntax.locate import Located
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack
from fsdplint_rules import heuristics
from fsdplint_rules.library import load_library

HEURISTICS = {name: value for name, value in vars(heuristics).items() if isinstance(value, heuristics.Heuristic)}
Key = tuple[str, str, int, str]  # a finding's code, path, row and severity
T = TypeVar("T")


class Project:
    def __init__(self, root: str) -> None:
        self.root = root
        self.files = discover(Settings(root), [root])
        self.sources = Sources(root, [file for file in self.files if file.endswith(".py")])
        self.library = load_library()

    def program(self) -> tuple[Program, list[str]]:
        """With its units. Only the parsed files are reused, since all else may rest on a heuristic."""
        evidence = Evidence(self.root, self.files, lambda name: Path(name).read_bytes())
        program = Program(self.sources, self.library, evidence)
        return program, program.units()

    def findings(self, outcomes: Iterable[Outcome]) -> dict[Key, str]:
        found = {}
        for finding in merge(outcomes).findings:
            if site := finding.site:
                row = (site.span or located(site.file).span(site.node)).row
                found[finding.code, os.path.relpath(site.file, self.root), row, finding.severity] = finding.message
        return found


@functools.cache
def located(file: str) -> Located:
    return Located(Source(file, Path(file).read_bytes()))


def with_uses(work: Callable[..., T], *arguments: object) -> tuple[T, set[str]]:
    """Its result, and the heuristics that applied."""
    before = {name: heuristic.uses for name, heuristic in HEURISTICS.items()}
    return work(*arguments), {name for name, heuristic in HEURISTICS.items() if heuristic.uses > before[name]}


def ablate(root: str) -> dict[str, Any]:
    """For each heuristic that applies in a project, the number of units that use it, and the findings that change."""
    project, outcomes, used, crashes = Project(root), {}, {}, []

    def analyse(program: Program, unit: str) -> Outcome:
        try:
            with collector_paused():
                return program.analyse(unit)
        except Exception as error:
            off = [name for name, heuristic in HEURISTICS.items() if not heuristic.on]
            crashes.append(" without ".join([f"{error!r} in {os.path.relpath(unit, root)}", *off]))
            return Outcome()

    (program, units), everywhere = with_uses(project.program)
    for unit in units:
        outcomes[unit], used[unit] = with_uses(analyse, program, unit)
    usual, in_merging = with_uses(project.findings, outcomes.values())
    results = {}
    for name in sorted(everywhere.union(in_merging, *used.values())):
        HEURISTICS[name].on = False
        program, units = project.program()
        again = {unit for unit in units if name in everywhere or name in used[unit]}
        without = project.findings(analyse(program, unit) if unit in again else outcomes[unit] for unit in units)
        HEURISTICS[name].on = True
        changes = [["gained", *key, usual[key]] for key in sorted(usual.keys() - without.keys())]
        changes += [["lost", *key, without[key]] for key in sorted(without.keys() - usual.keys())]
        results[name] = {"units": len(again), "changes": changes}
    return {"heuristics": results, "crashes": crashes}


def report(results: dict[str, dict[str, Any]]) -> None:
    units: Counter[str] = Counter()
    changes = defaultdict(list)
    for repo, result in results.items():
        for name, own in result["heuristics"].items():
            units[name] += own["units"]
            for way, code, path, row, severity, message in own["changes"]:
                verdict = verdicts().get((repo, code, path, row), "unread")
                changes[name].append((way, verdict, repo, code, path, row, severity, message))
    print_head("Heuristic", "Units that use it", "Gained", "Lost")
    for name in HEURISTICS:
        counts = (Counter(change[1] for change in changes[name] if change[0] == way) for way in ("gained", "lost"))
        print_row(name, units[name], *(", ".join(f"{n} {verdict}" for verdict, n in c.most_common()) for c in counts))
    for name in HEURISTICS:
        if changes[name]:
            print(f"\n{name}: {HEURISTICS[name].reason}")
        for change in sorted(changes[name]):
            print(*change, sep="\t")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--only", action="extend", nargs="+", metavar="SET-OR-NAME", help="by default, develop")
    parser.add_argument("--seconds", type=int, default=900, help="the CPU time after which a repository is given up")
    parser.add_argument("--jobs", type=int, default=2, help="repositories at a time")
    parser.add_argument("--project", action="store_true", help="take the folder as one project, and print JSON")
    options = parser.parse_args()
    if options.project:
        print(json.dumps(on_big_stack(lambda: ablate(str(options.clones.resolve())))))
        return 0
    pins, results = pinned(options.only), {}

    def measure(pin: Row) -> dict[str, Any] | str:
        with exported(options.clones, pin["repo"], pin["commit"]) as root:
            command = [sys.executable, os.path.abspath(__file__), "--project", str(root)]
            try:
                return capped(command, root.parent, environment(Path(scratch)), options.seconds)[0]
            except Unfinished as problem:
                return str(problem)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        for pin, result in zip(pins, pool.map(measure, pins), strict=True):
            notes = [result] if isinstance(result, str) else result["crashes"] or ["done"]
            print(*(f"{pin['repo']}: {note}" for note in notes), sep="\n", file=sys.stderr, flush=True)
            if not isinstance(result, str):
                results[pin["repo"]] = result
    print(f"{len(results)} of {len(pins)} repositories finished.\n")
    report(results)
    return 0 if len(results) == len(pins) else 1


if __name__ == "__main__":
    raise SystemExit(main())
