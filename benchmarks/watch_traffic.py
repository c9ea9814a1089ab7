"""Store traffic of the guard and of `watch()`, by number of ranks: `python -m benchmarks.watch_traffic`."""

from __future__ import annotations

from tests.runtime import crowd

CASES = {crowd.slow_save: (64, 256, 1024), crowd.missed_save: (64, 256, 1024), crowd.watched_gather: (16, 64, 256)}


def main() -> None:
    print("| Case | Ranks | Requests | Bytes | Polls | Warnings |\n|---|---|---|---|---|---|")
    for case, sizes in CASES.items():
        for size in sizes:
            seen = case(size)
            figures = (size, seen.requests, seen.bytes, seen.polls, len(seen.warnings))
            print(f"| {case.__name__} | " + " | ".join(f"{figure:,}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
