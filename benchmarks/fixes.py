"""Applies every fix, unsafe ones too, to the corpus. Changed files must compile, and a second run must change nothing.

`python benchmarks/fixes.py [PACKAGE...]` works in memory. `--mutants` does the same for each planted bug, which gives
the fixes far more real code to meet, and `--show` prints the diffs.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import mutants
from corpus import fetch

from fsdplint.diagnostics import Diagnostic
from fsdplint.engine import Checker
from fsdplint.fixing.apply import Fixed, Overlay, fix_all
from fsdplint.fixing.changes import diff, read_file
from fsdplint.project.settings import Settings

COLUMNS = ("Findings", "With a fix", "Safe", "Gone", "Broken files", "Second-run changes")


def fix(checker: Checker, paths: list[Path], start: Overlay) -> Fixed:
    def check(overlay: Overlay) -> Sequence[Diagnostic]:
        return checker.check(paths, {**start, **overlay}).diagnostics

    return fix_all(check, unsafe=True, read=lambda file: start.get(file) or read_file(file))


def compiles(file: str, data: bytes) -> bool:
    try:
        return not file.endswith(".py") or bool(compile(data, file, "exec", dont_inherit=True))
    except SyntaxError:
        return False


def measure(checker: Checker, paths: list[Path], start: Overlay) -> tuple[Counter[str], Fixed]:
    found = checker.check(paths, start).diagnostics
    repairs = [each.repair for each in found if each.repair]
    first = fix(checker, paths, start) if repairs else Fixed((), (), tuple(found))
    second = fix(checker, paths, {**start, **first.overlay}) if first.changes else first
    broken = sum(not compiles(change.file, change.after) for change in first.changes)
    safe, gone = sum(each.safe for each in repairs), len(found) - len(first.remaining)
    counts = (len(found), len(repairs), safe, gone, broken, len(second.changes))
    return Counter(dict(zip(COLUMNS, counts, strict=True))), first


def trials(package: str, root: Path, planted: bool) -> Iterator[tuple[str, list[Path], Overlay]]:
    """Each with the paths to check. A planted bug starts from its file alone."""
    if not planted:
        yield package, [root], {}
    for mutant in mutants.load() if planted else ():
        if mutant.package == package:
            yield mutant.id, [root / mutant.file], {str(root / mutant.file): mutant.planted(root).text.encode()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--mutants", action="store_true")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    totals: dict[str, Counter[str]] = {}
    for package, root in fetch(options.packages or None).items():
        checker = Checker(Settings(str(root)), cache=False, jobs=1)
        for name, paths, start in trials(package, root, options.mutants):
            counts, fixed = measure(checker, paths, start)
            totals.setdefault(package, Counter()).update(counts)
            if options.show:
                print(
                    f"# {name}: {dict(+counts)}\n{diff(fixed.changes, str(root)).decode(errors='replace')}", flush=True
                )
    totals["all"] = sum(totals.values(), Counter())
    print(f"| Package | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 1)}")
    for package, counts in totals.items():
        print(f"| {package} | {' | '.join(str(counts[column]) for column in COLUMNS)} |")
    return int(any(totals["all"][column] for column in COLUMNS[-2:]))


if __name__ == "__main__":
    raise SystemExit(main())
