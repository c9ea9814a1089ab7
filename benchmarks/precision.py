"""Lints the corpus, and compares each finding with the model-labelled verdict that `verdicts.yaml` holds for it.

`python benchmarks/precision.py [PACKAGE...]` prints a table. It fails on a finding with no verdict, a verdict with no
finding, a file that could not be checked, a false error, or more than one false warning in 20,000 lines.

`--wide` does the same for the packages of `wide.txt`, where only errors have verdicts.
"""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path

import yaml
from corpus import fetch

from fsdplint.engine import Checker
from fsdplint.project.settings import Settings

COLUMNS = ("Lines", "True errors", "False errors", "True warnings", "False warnings", "Unread warnings")
LINES_PER_FALSE_WARNING = 20_000


def measure(
    package: str, root: Path, verdicts: dict[str, str], jobs: int, wide: bool
) -> tuple[Counter[str], list[str]]:
    """The counts for one package, and what disagrees with the verdicts."""
    counts = Counter({"Lines": sum(file.read_bytes().count(b"\n") for file in root.rglob("*.py"))})
    complaints, unused = [], {key for key in verdicts if key.startswith(f"{package}/")}
    for found in Checker(Settings(str(root)), cache=False, jobs=jobs).check([root]).diagnostics:
        key = f"{package}/{Path(found.file).relative_to(root).as_posix()}:{found.span.row} {found.code}"
        unused.discard(key)
        verdict = verdicts.get(key, "").partition(":")[0]
        if verdict in ("true", "false") and found.code != "FSDP001":
            counts[f"{verdict.capitalize()} {found.severity}s"] += 1
        elif wide and found.severity == "warning":
            counts["Unread warnings"] += 1
        else:
            related = " ".join(f"{Path(note.file).name}:{note.span.row}" for note in found.related[:6])
            complaints.append(f"no verdict: {key} {found.severity}: {found.message[:70]} ({related})")
    return counts, [*complaints, *(f"no longer found: {key}" for key in sorted(unused))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--wide", action="store_true")
    options = parser.parse_args()
    verdicts = yaml.safe_load(Path(__file__).with_name("verdicts.yaml").read_text(encoding="utf-8")) or {}
    rows, agreed = {}, True
    for package, root in fetch(options.packages or None, "wide.txt" if options.wide else "corpus.txt").items():
        rows[package], complaints = measure(package, root, verdicts, options.jobs, options.wide)
        agreed &= not complaints
        print(*complaints, sep="\n", end="\n" if complaints else "", flush=True)
    total = rows["All"] = sum(rows.values(), Counter[str]())
    print("| Package |", " | ".join(COLUMNS), "|\n|" + "---|" * (len(COLUMNS) + 1))
    for package, counts in rows.items():
        print(f"| {package} |", " | ".join(f"{counts[column]:,}" for column in COLUMNS), "|")
    quiet = not total["False errors"] and total["False warnings"] * LINES_PER_FALSE_WARNING <= total["Lines"]
    return 0 if agreed and quiet else 1


if __name__ == "__main__":
    raise SystemExit(main())
