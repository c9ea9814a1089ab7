"""Applies repairs in memory, and keeps those after which the code lints better."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fsdplint.diagnostics import Diagnostic, Edit
from fsdplint.fixing.changes import Change, read_file
from fsdplint.fixing.edits import edited

Overlay = Mapping[str, bytes]  # by absolute name, the bytes that stand in for a file's own
Check = Callable[[Overlay], Sequence[Diagnostic]]
Visible = Callable[[Sequence[Diagnostic], Overlay], Sequence[Diagnostic]]


@dataclass(frozen=True)
class Fixed:
    changes: tuple[Change, ...]
    applied: tuple[Diagnostic, ...]  # each as it was reported when its turn came
    remaining: tuple[Diagnostic, ...]  # the visible ones, placed in the changed files; a refused repair is taken off

    @property
    def overlay(self) -> dict[str, bytes]:
        return {change.file: change.after for change in self.changes}


def fix_all(
    check: Check,
    *,
    unsafe: bool = False,
    visible: Visible = lambda diagnostics, overlay: diagnostics,
    read: Callable[[str], bytes] = read_file,
    editable: Callable[[str], bool] = lambda file: True,
) -> Fixed:
    """Repair what is visible until nothing more can be. Nothing is written.

    `check` returns every finding, selected or not: a repair is refused if its own finding stays or any other appears.
    """
    run = _Run(check, read)
    while True:
        shown = visible(run.found, run.overlay)
        offers = [each for each in shown if _offered(each, unsafe, editable) and each not in run.refused]
        if not offers:
            break
        run.attempt(_batch(offers, run.suspects))
    changes = (Change(file, run.originals[file], data) for file, data in sorted(run.overlay.items()))
    remaining = (replace(each, repair=None) if each in run.refused else each for each in shown)
    return Fixed(tuple(changes), tuple(run.applied), tuple(remaining))


def offered(check: Check, shown: Sequence[Diagnostic], read: Callable[[str], bytes] = read_file) -> list[Diagnostic]:
    """`shown`, with each repair taken off that `fix_all` would refuse. All are tried on the text as it is."""
    if not any(each.repair for each in shown):
        return list(shown)
    run, passed = _Run(check, read), set[Diagnostic]()
    for safe in (True, False):  # `--fix` cannot count on an unsafe repair to clear up after a safe one
        pending = [each for each in shown if each.repair and each.repair.safe == safe]
        while pending:
            batch = _batch(pending, set())
            passed.update(run.sift(batch))
            pending = [each for each in pending if each not in batch]
    return [each if each in passed else replace(each, repair=None) for each in shown]


class _Run:
    """Every accepted step leaves fewer findings, so a run ends, and a second one finds nothing to do."""

    def __init__(self, check: Check, read: Callable[[str], bytes]) -> None:
        self._check = check
        self._read = read
        self.originals: dict[str, bytes] = {}
        self.overlay: dict[str, bytes] = {}
        self.found = check({})
        self.applied: list[Diagnostic] = []
        self.refused: set[Diagnostic] = set()  # in the text as it is now
        self.suspects: set[object] = set()  # refused in some text, so tried last and alone

    def attempt(self, batch: Sequence[Diagnostic]) -> bool:
        if self._accept(batch):
            return True
        if len(batch) > 1:
            middle = len(batch) // 2
            return self.attempt(batch[:middle]) or self.attempt(batch[middle:])
        self.refused.add(batch[0])
        self.suspects.add(_likeness(batch[0]))
        return False

    def sift(self, batch: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Those that would be accepted. None is applied."""
        if self._try(batch):
            return list(batch)
        middle = len(batch) // 2
        return self.sift(batch[:middle]) + self.sift(batch[middle:]) if middle else []

    def _accept(self, batch: Sequence[Diagnostic]) -> bool:
        if not (tried := self._try(batch)):
            return False
        repairs = {each.repair for each in batch}
        self.applied += [each for each in self.found if each.repair in repairs]
        (self.overlay, self.found), self.refused = tried, set()
        return True

    def _try(self, batch: Sequence[Diagnostic]) -> tuple[dict[str, bytes], Sequence[Diagnostic]] | None:
        try:
            overlay = {**self.overlay, **self._edited(batch)}
        except (OSError, ValueError):
            return None
        found = self._check(overlay)
        return None if _tally(found) - (_tally(self.found) - _tally(batch)) else (overlay, found)

    def _edited(self, batch: Sequence[Diagnostic]) -> dict[str, bytes]:
        by_file: dict[str, list[Edit]] = defaultdict(list)
        for edit in (edit for each in batch for edit in _edits(each)):
            by_file[edit.file].append(edit)
        for file in by_file.keys() - self.originals.keys():
            self.originals[file] = self._read(file)
        current = {**self.originals, **self.overlay}
        return {file: edited(file, current[file], edits) for file, edits in by_file.items()}


def _offered(diagnostic: Diagnostic, unsafe: bool, editable: Callable[[str], bool]) -> bool:
    repair = diagnostic.repair
    return repair is not None and (repair.safe or unsafe) and all(editable(edit.file) for edit in repair.edits)


def _is_safe(diagnostic: Diagnostic) -> bool:
    return diagnostic.repair is not None and diagnostic.repair.safe


def _batch(offers: Sequence[Diagnostic], suspects: set[object]) -> list[Diagnostic]:
    """Repairs that cannot disturb each other. Safe ones go first, as they may settle the others' findings too."""
    batch: list[Diagnostic] = []
    taken: dict[str, list[Edit]] = defaultdict(list)
    for offer in sorted(offers, key=lambda each: not _is_safe(each)):
        edits = _edits(offer)
        if _likeness(offer) not in suspects and all(_apart(a, b) for a in edits for b in taken[a.file]):
            batch.append(offer)
            for edit in edits:
                taken[edit.file].append(edit)
    return batch or [offers[0]]


def _apart(first: Edit, second: Edit) -> bool:
    """New or moved statements may take names or imports that another repair takes too, so they go one at a time."""
    within_a_line = all(
        edit.span.row == edit.span.end_row and "\n" not in edit.content and "\r" not in edit.content
        for edit in (first, second)
    )
    return within_a_line and first.span.row != second.span.row


def _edits(diagnostic: Diagnostic) -> tuple[Edit, ...]:
    return diagnostic.repair.edits if diagnostic.repair else ()


def _likeness(diagnostic: Diagnostic) -> object:
    return diagnostic.file, diagnostic.code, tuple(edit.content for edit in _edits(diagnostic))


def _tally(diagnostics: Iterable[Diagnostic]) -> Counter[tuple[str, str, str]]:
    return Counter((each.file, each.code, each.severity) for each in diagnostics)
