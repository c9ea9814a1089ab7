"""Whether each Python file of a project is valid, and what it defines and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from sys import intern
from typing import Any

from fsdplint.engine.contents import Contents
from fsdplint.engine.faults import Problem, lost, problem_from
from fsdplint.engine.schedule import Schedule
from fsdplint.syntax import ir
from fsdplint.syntax.pieces import Cut, Layout
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import NotPython, Source, SourceError

# The file's digest, then its outline and layout, or the fields of a Problem; one of the two is None.
Row = list[Any]
_WORTH_A_PROCESS = 100
_NONE: frozenset[str] = frozenset()


def read_source(file: str, contents: Contents) -> Source:
    """For a notebook, its code cells. Raises `SourceError`."""
    try:
        data = contents.read(file)
    except OSError as error:
        reason = str(error.strerror)
        raise SourceError(file, reason if reason.startswith("it") else f"it cannot be read ({reason})") from None
    if not file.endswith(".ipynb"):
        return Source(file, data)
    from fsdplint.project.notebooks import Notebook, NotebookError

    try:
        return Source.of_text(file, Notebook(data).text)
    except NotebookError as error:
        raise NotPython(file, str(error)) from None


class Outlines:
    """`rows` is plain data, for the cache and for workers."""

    def __init__(self, rows: dict[str, Row] | None = None) -> None:
        self.rows = rows or {}
        self.changed = False
        self._built: dict[str, ir.Outline] = {}

    def update(self, files: Sequence[str], contents: Contents, schedule: Schedule) -> None:
        self.rows = {file: row for file in files if (row := self.rows.get(file)) and _holds(row, contents.digest(file))}
        self._built = {file: built for file, built in self._built.items() if file in self.rows}
        stale = [file for file in files if file not in self.rows]
        for file in stale:
            contents.read_or_none(file)  # here, so that workers see the same bytes
        for file, row in schedule.run(stale, _reader(contents), partial(_reader, contents), _WORTH_A_PROCESS).items():
            self.rows[file] = row or _refusal(contents.digest(file), lost(file))
            contents.saw(file, self.rows[file][0])
            self.changed = True

    def get(self, file: str) -> ir.Outline | None:
        if file not in self._built:
            if not self.is_valid(file):
                return None
            self._built[file] = _unpacked(*self.rows[file][1][0])
        return self._built[file]

    def layout(self, file: str) -> Layout:
        """Of a valid file."""
        (definitions, *_), (cuts, is_cut, rebound) = self.rows[file][1]
        return Layout(tuple(map(_cut, definitions, cuts)), is_cut, _names(rebound))

    def is_valid(self, file: str) -> bool:
        return file in self.rows and self.rows[file][1] is not None

    def problems(self) -> list[Problem]:
        return [Problem(file, *row[2]) for file, row in self.rows.items() if row[2]]


def _holds(row: Row, digest: str) -> bool:
    return row[0] == digest and (row[2] is None or Problem("", *row[2]).lasting)


def _reader(contents: Contents) -> Callable[[str], Row]:
    def read(file: str) -> Row:
        try:
            outline, layout = listing(read_source(file, contents))
        except Exception as error:
            return _refusal(contents.digest(file), problem_from(error, file))
        cuts = list(map(_packed_cut, outline.definitions, layout.cuts))
        return [contents.digest(file), [_packed(outline), [cuts, layout.is_cut, " ".join(layout.rebound)]], None]

    return read


def _refusal(digest: str, problem: Problem) -> Row:
    return [digest, None, [problem.reason, problem.row, problem.column, problem.lasting, problem.invalid]]


def _packed(found: ir.Outline) -> list[Any]:
    """Words are joined, as JSON reads one long string much faster than many short ones."""
    join = " ".join
    return [
        [
            [each.name, each.owner, *map(join, (each.calls, each.names, each.attributes, each.decorators))]
            for each in found.definitions
        ],
        [[each.name, join(each.bases), join(each.decorators)] for each in found.classes],
        [[name, join(names)] for name, names in found.variables],
        found.is_script,
        *map(join, (found.calls, found.words, found.names, found.attributes)),
        *(join(map("=".join, pairs)) for pairs in (found.aliases, found.imports)),
    ]


def _packed_cut(definition: ir.Definition, cut: Cut) -> list[Any]:
    """Without what the definition holds already."""
    other_words = set(cut.words.split()).difference(definition.calls, definition.names, definition.attributes)
    return [cut.key, cut.start, cut.end, cut.indent, " ".join(other_words)]


def _cut(definition: list[Any], packed: list[Any]) -> Cut:
    (name, _, calls, names, attributes, _), (key, start, end, indent, other_words) = definition, packed
    return Cut(key, name, start, end, indent, f"{other_words} {calls} {names} {attributes}", calls)


def _unpacked(
    definitions: list[Any], classes: list[Any], variables: list[Any], is_script: bool, *joined: str
) -> ir.Outline:
    calls, words, names, attributes, aliases, imports = joined
    return ir.Outline(
        definitions=tuple([_definition(*each) for each in definitions]),
        calls=_names(calls),
        words=_names(words),
        aliases=_pairs(aliases),
        names=_names(names),
        attributes=_names(attributes),
        imports=_pairs(imports),
        classes=tuple([ir.ClassOutline(name, _listed(bases), _listed(marks)) for name, bases, marks in classes]),
        variables=tuple([(name, _names(loaded)) for name, loaded in variables]),
        is_script=is_script,
    )


def _definition(
    name: str, owner: str | None, calls: str, names: str, attributes: str, decorators: str
) -> ir.Definition:
    return ir.Definition(name, owner, _names(calls), _names(names), _names(attributes), _listed(decorators))


def _names(joined: str) -> frozenset[str]:
    return frozenset(map(intern, joined.split())) if joined else _NONE


def _listed(joined: str) -> tuple[str, ...]:
    return tuple(joined.split())


def _pairs(joined: str) -> tuple[tuple[str, str], ...]:
    return tuple([pair.partition("=")[::2] for pair in joined.split()])
