"""Gives findings their positions and edits. That costs a parse, so the results are kept."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fsdplint.diagnostics import Diagnostic, Related, Repair
from fsdplint.engine import records
from fsdplint.engine.contents import Contents, digest_of
from fsdplint.engine.faults import Problem, raise_if_debugging
from fsdplint.engine.outlines import read_source
from fsdplint.engine.store import Store
from fsdplint_rules import catalogue
from fsdplint_rules.findings import Finding
from fsdplint_rules.intents import Fix
from fsdplint_rules.places import Site, Span

if TYPE_CHECKING:
    from fsdplint.syntax.locate import Located

_TOP = Span(1, 1, 1, 1)
_FILES_KEPT = 48  # with their trees, which are large


def unchecked(problem: Problem) -> Diagnostic:
    rule = catalogue.load("unchecked_file")
    message = rule.messages["unchecked"].text.format(reason=problem.reason)
    return Diagnostic(rule.code, rule.name, "error", message, problem.file, problem.span)


class Placer:
    """Needs the big stack."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._contents = Contents()
        self._rows: dict[str, list[Any]] | None = None  # by finding: the digests of what was read, and the diagnostic
        self._reads: dict[str, str] = {}
        self._located: dict[str, tuple[str, Located]] = {}
        self._unsaved = False

    def update(self, contents: Contents, findings: list[Finding]) -> None:
        """`findings` are all that the project has now."""
        rows = self._store.load("placed") or {} if self._rows is None else self._rows
        self._contents = contents
        self._rows = {key: rows[key] for key in map(_key, findings) if key in rows}

    def diagnostic(self, finding: Finding, site: Site) -> Diagnostic:
        rows, key = self._rows if self._rows is not None else {}, _key(finding)
        if key not in rows or not self._contents.unchanged(rows[key][0]):
            self._reads = {}
            text = records.dumps(self._place(finding, site))
            rows[key], self._unsaved = [self._reads, text], True
        placed: Diagnostic = records.loads(rows[key][1])
        return placed

    def span(self, site: Site) -> Span:
        if site.span is not None or site.node < 0:
            return site.span or _TOP
        return self._locate(site.file).span(site.node)

    def save(self) -> None:
        if self._unsaved:
            self._store.save("placed", self._rows)
        self._unsaved = False

    def _place(self, finding: Finding, site: Site) -> Diagnostic:
        related = tuple(Related(note.site.file, self.span(note.site), note.message) for note in finding.related)
        repair = self._repair(finding.fix) if finding.fix else None
        head = (finding.code, finding.name, finding.severity, finding.message)
        return Diagnostic(*head, site.file, self.span(site), related, repair)

    def _repair(self, fix: Fix) -> Repair | None:
        from fsdplint.fixing.build import repair

        try:
            return repair(fix, self._locate, self._read)
        except Exception as error:  # the finding is worth more than its fix
            raise_if_debugging(error)
            return None

    def _read(self, file: str) -> bytes:
        try:
            return self._contents.read(file)
        finally:
            self._reads[file] = self._contents.digest(file)

    def _locate(self, file: str) -> Located:
        from fsdplint.syntax.locate import Located

        self._reads[file] = self._contents.digest(file)
        known = self._located.pop(file, None)
        if known is None or known[0] != self._reads[file]:
            located = Located(read_source(file, self._contents), known[1] if known else None)
            known = self._contents.digest(file), located
        self._located[file] = known
        if len(self._located) > _FILES_KEPT:
            del self._located[next(iter(self._located))]
        return known[1]


def _key(finding: Finding) -> str:
    return digest_of(records.dumps(finding))
