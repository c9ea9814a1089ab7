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
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from corpus import fetch
from mutants_edits import Mutation

from fsdplint.diagnostics import Diagnostic
from fsdplint.engine import Checker
from fsdplint.settings import Settings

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

    def planted(self, root: Path) -> Mutation:
        python = self.file.endswith(".py")
        mutation = Mutation((root / self.file).read_text(encoding="utf-8"), python=python)
        for edit in self.edits:
            mutation.apply(edit)
        for row in self.at:
            if isinstance(row, int):
                mutation.touch(row)
        if python:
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


def measure(root: Path, mutants: Sequence[Mutant]) -> Iterator[Result]:
    checker = Checker(Settings(str(root)), cache=False, jobs=1)
    known = {(found.code, found.file, found.span.row) for found in checker.check([root]).diagnostics}
    for mutant in mutants:
        mutation, file = mutant.planted(root), str(root / mutant.file)
        places = mutant.places(root, mutation)
        result = Result(mutant, [], [])
        for found in checker.check([root], {file: mutation.text.encode()}).diagnostics:
            row = mutation.lines[found.span.row - 1].row if found.file == file else found.span.row
            if (found.code, found.file, row) not in known:
                near = any((spot.file, spot.span.row) in places for spot in (found, *found.related))
                (result.counted if near and found.code in mutant.codes else result.others).append(found)
        yield result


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
    options = parser.parse_args()
    mutants = [mutant for mutant in load() if all(word in mutant.id for word in options.filters)]
    if not mutants:
        raise SystemExit(f"no mutant's id holds {' and '.join(options.filters)}")
    results, start = [], time.process_time()
    for package, root in fetch(dict.fromkeys(mutant.package for mutant in mutants)).items():
        own = [mutant for mutant in mutants if mutant.package == package]
        for mutant in own if options.show else ():
            show(root, mutant)
        for result in () if options.show else measure(root, own):
            results.append(result)
            if not result.counted:
                others = [f"{found.code} at {Path(found.file).name}:{found.span.row}" for found in result.others[:3]]
                print(f"missed {result.mutant.id}", f"(new: {', '.join(others)})" if others else "", flush=True)
    if results:
        print_table(results, "package")
        print_table(results, "kind")
        found = [result for result in results if result.counted]
        errors = sum(any(each.severity == "error" for each in result.counted) for result in found)
        share, seconds = len(found) / len(results), time.process_time() - start
        print(f"\n{len(found)} of {len(results)} reported ({share:.0%}), {errors} as errors; {seconds:.0f} s of CPU")


if __name__ == "__main__":
    main()
