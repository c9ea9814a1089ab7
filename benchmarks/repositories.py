"""Measures the linter on the pinned repositories. `clones.py` describes their tables.

`clone` fetches the pinned commits into CLONES, as OWNER+NAME. Clones at OWNER+NAME/repo serve too.
`precision` lints each repository, and fails if a check does not finish or a finding has no verdict.
`recall` counts the known faults at which a finding of a fitting code lies, or to which one points.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from clones import Row, clone, exported, pinned, table, verdicts
from timing import FSDPLINT, REPOSITORY, Unfinished, capped, environment

# The codes that fit each kind of fault. A fault of the kind "other" has no rule, and is left out.
FITS = {
    "hang": "201 202",
    "race": "111 202 203 204",
    "async": "206",
    "not-atomic": "207",
    "shard-saved": "105 106 107 306",
    "unloadable": "101 102 104 108",
    "per-rank-state": "110",
    "state-not-restored": "301 302 303 308",
    "resume-not-engaged": "301 308 309",
    "position-wrong": "310",
    "restored-overwritten": "304 311",
    "keys-mismatch": "305 306 312",
    "latest-misjudged": "313",
    "stale-optimizer": "401 402",
    "ties": "403",
    "clip": "408",
}
VERDICTS = ("harmful", "harmless", "false", "unread")
COLUMNS = ("Lines", "CPU s", "µs per line", "Less start-up", "Errors", "Warnings", "Wraps", "Saves and loads")
Json = dict[str, Any]


@dataclass
class Checked:
    repo: str
    commit: str
    lines: int
    cpu: float = 0.0
    findings: list[Json] = field(default_factory=list)
    sites: list[Json] = field(default_factory=list)
    problem: str = ""  # why it did not finish


class Linter:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.env = environment(scratch)

    def start_up(self) -> float:
        """The CPU seconds of a check of a tiny project. The first one compiles the bytecode."""
        example = REPOSITORY / "examples" / "trainer"
        return min(self._run(example, self.env, "check", "--no-cache")[1] for _ in range(3))

    def check(self, repo: str, commit: str, paths: Sequence[str] = (".",), *, sites: bool = False) -> Checked:
        with exported(self.options.clones, repo, commit) as root:
            checked = Checked(repo, commit, sum(file.read_bytes().count(b"\n") for file in root.rglob("*.py")))
            env = self.env | {"FSDPLINT_CACHE_DIR": str(root.with_name("cache"))}
            try:
                checked.findings, checked.cpu = self._run(root, env, "check", *paths)
                checked.sites = self._run(root, env, "sites", *paths)[0] if sites else []
            except Unfinished as problem:
                checked.problem = str(problem)
        if folder := self.options.keep:
            folder.mkdir(parents=True, exist_ok=True)
            name = f"{repo.replace('/', '+')}-{commit[:8]}.{self.options.command}.json"
            (folder / name).write_text(json.dumps(asdict(checked), indent=1), encoding="utf-8")
        return checked

    def _run(self, root: Path, env: dict[str, str], *arguments: str) -> tuple[list[Json], float]:
        command = [*FSDPLINT, *arguments, "--jobs", "1", "--output-format", "json"]
        return capped(command, root, env, self.options.seconds)


def place(spot: Json) -> tuple[str, int]:
    return spot["filename"], spot["location"]["row"]


def understood(results: Iterable[Checked], *kinds: str) -> str:
    """A call that is listed several times is understood if it is so each time."""
    calls: defaultdict[object, list[bool]] = defaultdict(list)
    for checked in results:
        for site in checked.sites:
            if site["kind"] in kinds:
                key = checked.repo, *place(site), site["location"]["column"], site["kind"]
                calls[key].append(site["understood"])
    return f"{sum(map(all, calls.values()))} of {len(calls)}"


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_costs(title: str, results: list[Checked], start_up: float) -> None:
    lines, cpu = sum(each.lines for each in results), sum(each.cpu for each in results)
    rates = (f"{seconds / max(lines, 1) * 1e6:.0f}" for seconds in (cpu, max(0, cpu - start_up * len(results))))
    severities = Counter(finding["severity"] for each in results for finding in each.findings)
    seen = understood(results, "wrap"), understood(results, "save", "load")
    print_row(title, f"{lines:,}", f"{cpu:.1f}", *rates, severities["error"], severities["warning"], *seen)


def precision(pins: list[Row], linter: Linter, pool: ThreadPoolExecutor) -> bool:
    start_up, finished = linter.start_up(), []
    print(f"Start-up takes {start_up:.1f} s. The last two columns count what is understood.\n")
    print_head("Repository", *COLUMNS)
    for checked in pool.map(lambda pin: linter.check(pin["repo"], pin["commit"], sites=True), pins):
        if checked.problem:
            print_row(checked.repo, f"{checked.lines:,}", checked.problem, *[""] * (len(COLUMNS) - 2))
        else:
            finished.append(checked)
            print_costs(checked.repo, [checked], start_up)
    print_costs(f"All that finished: {len(finished)} of {len(pins)}", finished, start_up)
    return print_verdicts(finished) and len(finished) == len(pins)


def print_verdicts(results: list[Checked]) -> bool:
    """True if every finding has one."""
    found = [((each.repo, one["code"], *place(one)), one) for each in results for one in each.findings]
    counts = Counter((finding["severity"], verdicts().get(key, "unread")) for key, finding in found)
    print()
    print_head("Severity", *map(str.capitalize, VERDICTS))
    for severity in ("error", "warning"):
        print_row(severity, *(counts[severity, verdict] for verdict in VERDICTS))
    if unread := [(key, finding) for key, finding in found if key not in verdicts()]:
        print("\nFindings with no verdict:")
    for key, finding in unread:
        print(*key, finding["severity"], finding["message"], sep="\t")
    repos, keys = {each.repo for each in results}, {key for key, _ in found}
    for key, verdict in verdicts().items():
        if verdict == "harmful" and key[0] in repos and key not in keys:
            print("Harmful, and no longer found:", *key)
    return not unread


def spans(fault: Row) -> Iterator[tuple[str, range]]:
    for site in fault["sites"].split(","):
        path, rows = site.rsplit(":", 1)
        first, last = map(int, rows.split("-"))
        yield path, range(first, last + 1)


def finds(finding: Json, fault: Row) -> bool:
    places = map(place, [finding, *finding["related"]])
    there = any(file == path and row in rows for file, row in places for path, rows in spans(fault))
    return there and finding["code"].removeprefix("FSDP") in FITS[fault["kind"]].split()


def recall(faults: list[Row], linter: Linter, pool: ThreadPoolExecutor) -> None:
    by_commit = defaultdict(list)
    for fault in faults:
        by_commit[fault["repo"], fault["commit"]].append(fault)

    def check(key: tuple[str, str]) -> Checked:
        return linter.check(*key, sorted({path for fault in by_commit[key] for path, _ in spans(fault)}))

    found: Counter[str] = Counter()
    print_head("Result", "Source", "Kind", "Repository", "Site")
    for checked in pool.map(check, by_commit):
        for fault in by_commit[checked.repo, checked.commit]:
            codes = sorted({finding["code"] for finding in checked.findings if finds(finding, fault)})
            found[fault["source"]] += bool(codes)
            result = checked.problem or " ".join(codes) or "missed"
            print_row(result, fault["source"], fault["kind"], checked.repo, fault["sites"].split(",")[0])
    print()
    for source, total in sorted(Counter(fault["source"] for fault in faults).items()):
        print(f"Found {found[source]} of {total} `{source}` faults.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["clone", "precision", "recall"])
    parser.add_argument("clones", type=Path)
    parser.add_argument("--only", action="extend", nargs="+", metavar="SET-OR-NAME", help="by default, develop")
    parser.add_argument("--source", choices=["history", "reading"], help="only these faults")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write each check's JSON here")
    parser.add_argument("--seconds", type=int, default=120, help="the CPU time after which a check is stopped")
    parser.add_argument("--jobs", type=int, default=2, help="checks at a time")
    options = parser.parse_args()
    pins = pinned(options.only)
    faults = [fault for fault in table("faults") if fault["repo"] in {pin["repo"] for pin in pins}]
    faults = [fault for fault in faults if fault["kind"] in FITS and options.source in (None, fault["source"])]
    if options.command == "clone":
        for pin in pins:
            print(pin["repo"], flush=True)
            clone(options.clones, pin["repo"], {row["commit"] for row in (pin, *faults) if row["repo"] == pin["repo"]})
        return 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        linter = Linter(options, Path(scratch))
        if options.command == "precision":
            return 0 if precision(pins, linter, pool) else 1
        recall(faults, linter, pool)
        return 0


if __name__ == "__main__":
    raise SystemExit(main())
