"""The lines that close a report."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint.diagnostics import Coverage
from fsdplint.reports.paint import Paint
from fsdplint.reports.results import Results


def summary(results: Results, paint: Paint) -> str:
    return "".join(line + "\n" for line in _lines(results, paint))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _understood(seen: Coverage) -> str:
    """So that "fine" differs from "saw nothing"."""
    if not seen.wraps and not seen.checkpoints:
        return " Saw no wrap, save or load."
    wraps = f"{seen.wraps_understood:,} of {counted(seen.wraps, 'wrap')}"
    checkpoints = f"{seen.checkpoints_understood:,} of {seen.checkpoints:,} saves and loads"
    whole = (seen.wraps, seen.checkpoints) == (seen.wraps_understood, seen.checkpoints_understood)
    return f" Understood {wraps} and {checkpoints}{'' if whole else '; `fsdplint sites` shows the rest'}."


def _lines(results: Results, paint: Paint) -> Iterator[str]:
    if results.fixed:
        yield paint(f"Fixed {counted(results.fixed, 'finding')}.", "fix")
    severities = [diagnostic.severity for diagnostic in results.diagnostics]
    counts = [paint(counted(severities.count(name), name), name) for name in ("error", "warning") if name in severities]
    checked = f"Checked {counted(len(results.files), 'file')}"
    if results.skipped:
        checked += f", and skipped {results.skipped:,} with invalid Python (see `fsdplint sites`)"
    found = " and ".join(counts) or "no findings"
    yield f"{checked}: {found}{' left' if results.fixed else ''}.{_understood(results.coverage)}"
    if assumed := results.coverage.by_default:
        yield f"DDP is assumed for {assumed:,} of those, as nothing chooses a wrapper. Set `sharding` if you shard."
    safety = [diagnostic.repair.safe for diagnostic in results.diagnostics if diagnostic.repair]
    offers = {"--fix": safety.count(True), "--fix --unsafe-fixes": safety.count(False)}
    if safety:
        yield ", and ".join(f"{count} can be fixed with {flags}" for flags, count in offers.items() if count) + "."
    if results.in_baseline:
        yield f"Not shown: {counted(results.in_baseline, 'finding')} in the baseline."
    if results.fixed_in_version:
        yield f"Not shown: {counted(results.fixed_in_version, 'finding')} fixed in the library versions in use."
