"""What a file defines and calls, for the project's index."""

from __future__ import annotations

from fsdplint.syntax import ir
from fsdplint.syntax.lower import checked_layout
from fsdplint.syntax.mask import words_and_calls
from fsdplint.syntax.pieces import outside_functions
from fsdplint.syntax.scan import ORDINAL_BITS, Layout
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack


def outline(source: Source) -> ir.Outline:
    """Raises `SourceError` for a file that cannot be checked."""
    return on_big_stack(lambda: outline_of(source, checked_layout(source)))


def outline_of(source: Source, layout: Layout) -> ir.Outline:
    if not layout.sure:
        return _parsed_outline(source)
    outer_words, outer_calls = words_and_calls(outside_functions(layout))
    words, definitions = set(outer_words), []
    for cut in layout.cuts:
        inner_words, calls = words_and_calls(layout.masked[cut.start : cut.end])
        words |= inner_words
        definitions.append(ir.Definition(cut.name, cut.owner, calls))
    return ir.Outline(tuple(definitions), outer_calls, frozenset(words))


def _parsed_outline(source: Source) -> ir.Outline:
    import libcst as cst

    from fsdplint.syntax.parse import parse
    from fsdplint.syntax.statements import Skeleton, Statements

    words: set[str] = set()
    definitions = []

    def define(key: int, owner: str | None, node: cst.FunctionDef) -> ir.Function:
        function = Statements(key << ORDINAL_BITS).define(node).function
        words.update(function.words)
        definitions.append(ir.Definition(function.name, owner, function.calls))
        return function

    walk = Skeleton(define)
    walk.block(parse(source.file, source.unix_text)[0].body)
    return ir.Outline(tuple(definitions), frozenset(walk.calls), frozenset(words.union(walk.words)))
