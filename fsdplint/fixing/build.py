"""Turns what a rule intends into edits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from fsdplint.diagnostics import Edit, Repair
from fsdplint.fixing import (
    expressions,
    hoistable,
    hoisting,
    hyperparameters,
    moving,
    parts,
    preconditions,
    ranks,
    setting_up,
    statements,
)
from fsdplint.fixing.changes import read_file
from fsdplint.fixing.draft import Draft, line_break
from fsdplint.fixing.hoistable import Lift
from fsdplint.fixing.nodes import Unfit, expect, require
from fsdplint.fixing.tree import Tree
from fsdplint.project.documents import Document
from fsdplint.syntax.locate import Located
from fsdplint.syntax.stack import on_big_stack
from fsdplint_rules import intents
from fsdplint_rules.intents import Fix, Intent, Route
from fsdplint_rules.places import Span

_MOST_DOUBTS = 3  # in one message


def repair(fix: Fix, locate: Callable[[str], Located], read: Callable[[str], bytes] = read_file) -> Repair | None:
    """None where the source does not fit. `locate` gives a Python file's syntax, and `read` a config file's bytes."""
    builder = _Builder(functools.cache(lambda file: Tree(locate(file))), read, fix.routes)
    try:
        doubts, edits = on_big_stack(lambda: builder.build(builder.choose((), fix.intents)))
    except Unfit:
        return None
    message = "; ".join([fix.message, *list(dict.fromkeys((*fix.doubts, *doubts)))[:_MOST_DOUBTS]])
    return Repair(message, fix.safe and not doubts, edits) if edits else None


class _Builder:
    def __init__(self, tree_of: Callable[[str], Tree], read: Callable[[str], bytes], routes: Sequence[Route]) -> None:
        self._routes = routes
        self._tree_of = tree_of
        self._read = read

    def choose(self, chosen: tuple[Intent, ...], wanted: Sequence[Intent]) -> tuple[Intent, ...]:
        """Adds the intents to those chosen, with each `FirstOf` settled."""
        for intent in wanted:
            chosen = self._first(chosen, intent) if isinstance(intent, intents.FirstOf) else (*chosen, intent)
        return chosen

    def build(self, chosen: Sequence[Intent]) -> tuple[list[str], tuple[Edit, ...]]:
        """What else may change, and the edits."""
        draft = Draft(self._tree_of)
        lifted: list[Lift] = []
        for intent in dict.fromkeys(chosen):
            if type(intent) in _BUILDERS:
                lifted += _BUILDERS[type(intent)](draft, intent) or ()
        expressions.drop_entries(draft, [each for each in chosen if isinstance(each, intents.DropEntry)])
        hoisting.hoist(draft, lifted)
        edits = sorted((*draft.edits(), *self._config_edits(chosen)), key=lambda edit: (edit.file, edit.span))
        for first, second in pairwise(edits):
            end, start = (first.span.end_row, first.span.end_column), (second.span.row, second.span.column)
            require(first.file != second.file or end <= start)
        return list(preconditions.doubts(draft, chosen, self._routes)), tuple(edits)

    def _first(self, chosen: tuple[Intent, ...], choice: intents.FirstOf) -> tuple[Intent, ...]:
        for way in choice.ways:
            try:
                extended = self.choose(chosen, way)
                self.build(extended)
            except Unfit:
                continue
            return extended
        raise Unfit

    def _config_edits(self, chosen: Sequence[Intent]) -> Iterator[Edit]:
        for intent in dict.fromkeys(each for each in chosen if isinstance(each, intents.ReplaceSpan)):
            file, span = intent.site.file, expect(intent.site.span, Span)
            try:
                lines = Document(file, self._read(file)).lines
            except (OSError, ValueError):
                raise Unfit from None
            yield Edit(file, span, intent.text.replace("\r\n", "\n").replace("\n", line_break(lines, span.row)))


def _require(draft: Draft, intent: intents.Require) -> None:
    if not intent.otherwise:
        parts.resolve(draft, intent.part)


def _hoist(draft: Draft, intent: intents.Hoist) -> list[Lift]:
    tree, call = draft.find(intent.call)
    operands = [each for site in intent.guards for each in ranks.rank_operands(draft, site)]
    return [hoistable.for_call(draft, tree, call, operands)]


_BUILDERS: dict[type, Callable[[Draft, Any], list[Lift] | None]] = {
    intents.Require: _require,
    intents.Replace: expressions.replace,
    intents.SetKeyword: expressions.set_keyword,
    intents.AddEntry: expressions.add_entry,
    intents.Insert: statements.insert,
    intents.Enclose: statements.enclose,
    intents.AssignBack: statements.assign_back,
    intents.BuildOnce: statements.build_once,
    intents.Reimport: statements.reimport,
    intents.Hoist: _hoist,
    intents.MoveAfter: moving.move_after,
    intents.MoveBefore: moving.move_before,
    intents.SetUpApart: setting_up.apart,
    intents.SetUpTogether: setting_up.together,
    intents.Resupply: hyperparameters.resupply,
    intents.Unrecord: hyperparameters.unrecord,
}
