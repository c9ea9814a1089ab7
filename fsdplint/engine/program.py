"""The analysis of a project, one file at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fsdplint.engine.outcome import Outcome
from fsdplint.index.queries import Index, Sources
from fsdplint.index.reach import Solution

if TYPE_CHECKING:
    from fsdplint.configs import Evidence
    from fsdplint_rules.library import Library


class Program:
    def __init__(
        self,
        sources: Sources,
        library: Library,
        evidence: Evidence,
        previous: Program | None = None,
        *,
        tests: bool = False,
        solution: Solution | None = None,
    ) -> None:
        self.sources = sources
        self.library = library
        self.evidence = evidence
        self.tests = tests  # walks start in tests too
        self.index: Index = Index(sources, library, previous.index if previous else None, solution)

    def units(self, among: Iterable[str] | None = None) -> list[str]:
        """The files from which a call that a rule cares about may be reached."""
        files = self.sources.files if among is None else among
        return [file for file in files if self.index.is_unit(file, tests=self.tests)]

    def analyse(self, file: str) -> Outcome:
        # Imported late: a run that finds everything in the cache needs none of it.
        from fsdplint.engine.verdicts import analyse

        return analyse(self, file)
