"""Measures recall on real code: plants one bug at a time in the corpus, in memory, and sees whether it is reported.

`python benchmarks/mutants.py [FILTER...]` prints a table and the misses. A filter is a package, a kind, or a part of
an id; a mutant must pass them all. A mutant counts when a finding of a fitting code, which the untouched package does
not have, lies at the edit or names it as related.
"""

from __future__ import annotations

import argparse
import ast
import difflib
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from corpus import fetch
from mutants_edits import Mutation

from fsdplint.diagnostics import Diagnostic
from fsdplint.engine import Checker
from fsdplint.project.settings import Settings

Place = tuple[str, int | None]


@dataclass(frozen=True)
class Mutant:
    package: str
    file: str
    kind: str
    codes: list[str]
    edits: list[list[Any]]
    why: str
    at: Sequence[int | str] = ()

    @property
    def id(self) -> str:
        return f"{self.package}/{self.file}:{self.edits[-1][1]}:{self.kind}"

    @property
    def in_python(self) -> bool:
        return self.file.endswith(".py")

    def planted(self, root: Path) -> Mutation:
        mutation = Mutation((root / self.file).read_text(encoding="utf-8"), python=self.in_python)
        for edit in self.edits:
            mutation.apply(edit)
        for row in self.at:
            if isinstance(row, int):
                mutation.touch(row)
        if self.in_python:
            ast.parse(mutation.text)
        return mutation

    def places(self, root: Path, mutation: Mutation) -> set[Place]:
        """Where a finding counts, in the rows of the mutated files."""
        found: set[Place] = {(str(root / self.file), row) for row, line in enumerate(mutation.lines, 1) if line.touched}
        elsewhere = (place.split(":") for place in self.at if isinstance(place, str))
        return found | {(str(root / file), int(row)) for file, row in elsewhere}


@dataclass(frozen=True)
class Result:
    mutant: Mutant
    counted: list[Diagnostic]
    others: list[Diagnostic]  # new, but of another code or elsewhere


def load() -> list[Mutant]:
    data = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return [
        Mutant(*path.split("/", 1), codes=data["kinds"][row["kind"]], **row)
        for path, rows in data["mutants"].items()
        for row in rows
    ]


def measure(root: Path, mutants: Sequence[Mutant]) -> list[Result]:
    """Mutants of one package, all in Python or all in configs."""
    # Each edit to a config would have all code analysed again, and the settings rules need none of it.
    exclude = () if mutants[0].in_python else ("*.py",)
    checker = Checker(Settings(str(root), exclude=exclude), cache=False, jobs=1)
    known = {(found.code, found.file, found.span.row) for found in checker.check([root]).diagnostics}
    return [_judge(checker, root, mutant, known) for mutant in mutants]


def _judge(checker: Checker, root: Path, mutant: Mutant, known: set[tuple[str, str, int]]) -> Result:
    mutation, file = mutant.planted(root), str(root / mutant.file)
    places = mutant.places(root, mutation)
    result = Result(mutant, [], [])
    for found in checker.check([root], {file: mutation.text.encode()}).diagnostics:
        row = mutation.lines[found.span.row - 1].row if found.file == file else found.span.row
        if (found.code, found.file, row) not in known:
            near = any((spot.file, spot.span.row) in places for spot in (found, *found.related))
            (result.counted if near and found.code in mutant.codes else result.others).append(found)
    return result


def measure_all(roots: Mapping[str, Path], mutants: Sequence[Mutant], jobs: int) -> Iterator[Result]:
    groups: dict[tuple[str, bool], list[Mutant]] = {}
    for mutant in mutants:
        groups.setdefault((mutant.package, mutant.in_python), []).append(mutant)
    with ProcessPoolExecutor(min(jobs, len(groups))) as pool:
        for results in pool.map(measure, [roots[package] for package, _ in groups], groups.values()):
            yield from results


def show(root: Path, mutant: Mutant) -> None:
    before = (root / mutant.file).read_text(encoding="utf-8").split("\n")
    diff = difflib.unified_diff(before, mutant.planted(root).text.split("\n"), n=2, lineterm="")
    print(f"{mutant.id}: {mutant.why}", *list(diff)[2:], "", sep="\n")


def print_table(results: Sequence[Result], column: str) -> None:
    planted = Counter(getattr(result.mutant, column) for result in results)
    found = Counter(getattr(result.mutant, column) for result in results if result.counted)
    print(f"\n| {column.capitalize()} | Planted | Reported |\n|---|---|---|")
    for name, count in planted.most_common():
        print(f"| {name} | {count} | {found[name]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*")
    parser.add_argument("--show", action="store_true", help="print the mutants as diffs, and check nothing")
    parser.add_argument("--jobs", type=int, default=2, help="packages to check at once")
    options = parser.parse_args()
    mutants = [mutant for mutant in load() if all(word in mutant.id for word in options.filters)]
    if not mutants:
        raise SystemExit(f"no mutant's id holds {' and '.join(options.filters)}")
    roots = fetch(dict.fromkeys(mutant.package for mutant in mutants))
    if options.show:
        for mutant in mutants:
            show(roots[mutant.package], mutant)
        return
    results, start = [], time.monotonic()
    for result in measure_all(roots, mutants, options.jobs):
        results.append(result)
        if not result.counted:
            others = [f"{found.code} at {Path(found.file).name}:{found.span.row}" for found in result.others[:3]]
            print(f"missed {result.mutant.id}", f"(new: {', '.join(others)})" if others else "", flush=True)
    print_table(results, "package")
    print_table(results, "kind")
    reported = [result for result in results if result.counted]
    errors = sum(any(found.severity == "error" for found in result.counted) for result in reported)
    share, seconds = len(reported) / len(results), time.monotonic() - start
    print(f"\n{len(reported)} of {len(results)} reported ({share:.0%}), {errors} as errors, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
