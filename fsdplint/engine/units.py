"""Analyses the files worth analysing, each only if something that it read has changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fsdplint.engine import records
from fsdplint.engine.collector import collect_young, spare_young
from fsdplint.engine.faults import Problem, lost, problem_from
from fsdplint.engine.outcome import Outcome
from fsdplint.engine.program import Program
from fsdplint.engine.schedule import Schedule
from fsdplint.engine.sources import Sources
from fsdplint.engine.store import Store
from fsdplint.syntax.lower import Shelf
from fsdplint.syntax.stack import on_big_stack
from fsdplint_rules import conditions

# "reads": by file, its digest, the keys of the pieces read and their digest; "asked": questions to the index, with
# their answers; "outcome": as text.
Row = dict[str, Any]
_WORTH_A_PROCESS = 6
_NEEDS = ("libcst", "fsdplint.engine.verdicts")


@dataclass(frozen=True)
class Result:
    row: Row | Problem
    pieces: dict[str, Shelf]  # parsed on the way
    seen: dict[str, str]  # the digests of the files that were read


def analyse(program: Program, sources: Sources, file: str) -> Result:
    collect_young()
    sources.reads = {}
    row: Row | Problem
    try:
        outcome = program.analyse(file)
        row = {
            "reads": {
                read: [sources.contents.digest(read), sorted(keys), sources.digest(read, sorted(keys))]
                for read, keys in sources.reads.items()
            },
            "asked": dict(outcome.asked),
            "outcome": records.dumps(dataclasses.replace(outcome, asked=())),
        }
    except Exception as error:
        row = problem_from(error, file)
    conditions.forget()  # or they would outlive the next collection, and wait for a slower one
    return Result(row, sources.take_pieces(), {read: sources.contents.digest(read) for read in sources.reads})


class Units:
    def __init__(self, sources: Sources, store: Store) -> None:
        self._sources = sources
        self._store = store
        self._key = ""
        self._rows: dict[str, Row] = {}
        self._outcomes: dict[str, Outcome] = {}
        self._unsaved = False

    def update(
        self,
        key: str,
        program: Program,
        schedule: Schedule,
        elsewhere: Callable[[], Callable[[str], Result]],
        only: frozenset[str] | None,
    ) -> tuple[list[Outcome], list[Problem]]:
        """`key` changes with whatever else an outcome depends on."""
        if key != self._key:
            stored = self._store.load("units") or {}
            self._key, self._rows, self._outcomes = key, stored.get(key, {}), {}
        on_big_stack(lambda: self._drop_stale(program))
        units = sorted(program.units(only))
        stale = [unit for unit in units if unit not in self._rows]
        spare_young()
        results = schedule.run(stale, partial(analyse, program, self._sources), elsewhere, _WORTH_A_PROCESS, _NEEDS)
        problems = [problem for unit, result in results.items() if (problem := self._keep(unit, result))]
        # Always from the text, so that a run gives the same with and without the cache.
        for unit in (self._rows.keys() & units) - self._outcomes.keys():
            self._outcomes[unit] = records.loads(self._rows[unit]["outcome"])
        outcomes = [self._outcomes[unit] for unit in units if unit in self._rows]
        if self._sources.contents.moved:  # some may rest on two versions of a file
            self._rows = {}
        return outcomes, problems

    def save(self) -> None:
        if self._unsaved:
            self._store.save("units", {self._key: self._rows})
        self._unsaved = False

    def _drop_stale(self, program: Program) -> None:
        given: dict[str, str] = {}  # all rows held at one time, so they agree
        for row in self._rows.values():
            given.update(row["asked"])
        changed = {question for question, answer in given.items() if program.index.answer(question) != answer}
        rows = {unit: self._rows[unit] for unit in self._sources.files if unit in self._rows}
        self._rows = {
            unit: row
            for unit, row in rows.items()
            if row["asked"].keys().isdisjoint(changed) and self._reads_hold(row["reads"])
        }
        self._outcomes = {unit: outcome for unit, outcome in self._outcomes.items() if unit in self._rows}

    def _reads_hold(self, reads: dict[str, list[Any]]) -> bool:
        digest_of_file = self._sources.contents.digest
        for file, read in reads.items():
            if digest_of_file(file) != read[0]:
                if self._sources.digest(file, read[1]) != read[2]:
                    return False
                read[0], self._unsaved = digest_of_file(file), True
        return True

    def _keep(self, unit: str, result: Result | None) -> Problem | None:
        if result is None:
            return lost(unit)
        self._sources.keep_pieces(result.pieces)
        for file, digest in result.seen.items():
            self._sources.contents.saw(file, digest)
        if isinstance(result.row, Problem):
            return result.row
        self._rows[unit], self._unsaved = result.row, True
        return None
