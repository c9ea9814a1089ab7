"""What a file defines and calls, for the project's index."""

from __future__ import annotations

import re

from fsdplint.syntax import ir
from fsdplint.syntax.aliases import aliases
from fsdplint.syntax.lower import checked_layout
from fsdplint.syntax.mask import words_and_calls
from fsdplint.syntax.pieces import outside_functions
from fsdplint.syntax.scan import ORDINAL_BITS, Layout
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack

_SWITCH = re.compile(r"""(TORCH_FORCE_\w+)["']""")  # variables that change torch for the whole process
_Names = tuple[frozenset[str], frozenset[str]]  # the words of some code, and those of them that are called
_Function = tuple[str, str | None, _Names]  # with its class


def outline(source: Source) -> ir.Outline:
    """Raises `SourceError` for a file that cannot be checked."""
    return on_big_stack(lambda: _outline(source, checked_layout(source)))


def _outline(source: Source, layout: Layout) -> ir.Outline:
    (outer_words, outer_calls), functions = _scanned(layout) if layout.sure else _parsed(source)
    definitions = tuple(
        ir.Definition(name, owner, calls, _mentions(words - calls, outer_words))
        for name, owner, (words, calls) in functions
    )
    all_words = outer_words.union(*(words for _, _, (words, _) in functions), _SWITCH.findall(source.unix_text))
    all_calls = outer_calls.union(*(definition.calls for definition in definitions))
    return ir.Outline(definitions, outer_calls, all_words, aliases(layout.masked, all_calls))


def _mentions(uncalled: frozenset[str], outer_words: frozenset[str]) -> tuple[str, ...]:
    return tuple([word for word in uncalled if word[0].isupper() or word in outer_words])


def _scanned(layout: Layout) -> tuple[_Names, list[_Function]]:
    functions = [(cut.name, cut.owner, words_and_calls(layout.masked[cut.start : cut.end])) for cut in layout.cuts]
    return words_and_calls(outside_functions(layout)), functions


def _parsed(source: Source) -> tuple[_Names, list[_Function]]:
    import libcst as cst

    from fsdplint.syntax.parse import parse
    from fsdplint.syntax.statements import Skeleton, Statements

    functions: list[_Function] = []

    def define(key: int, owner: str | None, node: cst.FunctionDef) -> ir.Function:
        function = Statements(key << ORDINAL_BITS).define(node).function
        functions.append((function.name, owner, (function.words, function.calls)))
        return function

    walk = Skeleton(define)
    walk.block(parse(source.file, source.unix_text)[0].body)
    return (frozenset(walk.words), frozenset(walk.calls)), functions
