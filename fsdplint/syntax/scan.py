"""Lists a file with one parse: its outline for the project's index, and the functions that it can be cut into."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any

from fsdplint.syntax import ir
from fsdplint.syntax.pieces import Cut, Keys, Layout
from fsdplint.syntax.source import MAX_BYTES, Source, SourceError
from fsdplint.syntax.stack import on_big_stack
from fsdplint.syntax.uses import Facts, Uses, alias, decorator_names
from fsdplint.syntax.validity import TOO_DEEP, TooDeep, statements

# Environment variables that give a rank, or change torch for the whole process.
_SWITCH = re.compile(r"""["'](TORCH_FORCE_\w+|[A-Z_]*(?:RANK|PROCID|LOCALID|NODEID))["']""")
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_Function = tuple[ast.FunctionDef | ast.AsyncFunctionDef, str | None, Uses]  # with its class


def listing(source: Source) -> tuple[ir.Outline, Layout]:
    """Raises `SourceError` for a file that cannot be checked."""
    if len(source.data) > MAX_BYTES:
        raise SourceError(source.file, f"its code is larger than {MAX_BYTES >> 20} MiB")
    try:
        return on_big_stack(lambda: _listing(source))
    except TooDeep as error:
        raise SourceError(source.file, TOO_DEEP, error.row) from None


@lru_cache(maxsize=8)
def scan(text: str) -> Layout:
    """For valid code that the project's listing does not hold, such as a file after a fix."""
    return listing(Source.of_text("", text))[1]


def _listing(source: Source) -> tuple[ir.Outline, Layout]:
    body, has_positions = statements(source)
    facts = Facts()
    outside = Uses(body, facts, enter_functions=False)
    functions: list[_Function] = []
    assignments: list[Any] = []
    for node, owner in _outside_functions(body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            functions.append((node, owner, Uses([node], facts)))
        elif owner is None and isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            assignments.append(node)
    imported = {name for name, _ in facts.imports}
    definitions = tuple([_definition(*function, imported) for function in functions])
    called = outside.calls.union(*[uses.calls for _, _, uses in functions])
    names, attributes = outside.names_and_attributes(imported)
    outline = ir.Outline(
        definitions=definitions,
        calls=frozenset(outside.calls),
        words=frozenset(outside.words.union(*[uses.words for _, _, uses in functions], _SWITCH.findall(source.text))),
        aliases=_aliases(facts, assignments, called),
        names=names,
        attributes=attributes,
        imports=tuple(dict.fromkeys(facts.imports)),
        classes=tuple(facts.classes),
        variables=_variables(assignments, imported),
        is_script=facts.is_script,
    )
    later = [uses.assigned_attributes for node, _, uses in functions if node.name != "__init__"]
    cuts = _cuts(source.unix_text, functions) if has_positions else None
    return outline, Layout(cuts or (), cuts is not None, frozenset(outside.assigned_attributes.union(*later)))


def _outside_functions(body: list[Any]) -> Iterator[tuple[ast.AST, str | None]]:
    """In the order of the text, each with its class."""
    pending: list[tuple[Any, str | None]] = [(node, None) for node in reversed(body)]
    while pending:
        node, owner = pending.pop()
        yield node, owner
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr | ast.Assign | ast.Expr):
            owner = node.name if isinstance(node, ast.ClassDef) else owner
            pending += reversed([(each, owner) for block in _BLOCKS for each in getattr(node, block, ())])


def _definition(node: Any, owner: str | None, uses: Uses, imported: set[str]) -> ir.Definition:
    names, attributes = uses.names_and_attributes(imported)
    return ir.Definition(node.name, owner, frozenset(uses.calls), names, attributes, decorator_names(node))


def _aliases(facts: Facts, assignments: list[Any], called: set[str]) -> tuple[tuple[str, str], ...]:
    """An assignment within a function or a class counts only if the file calls that name."""
    exported = {alias(node) for node in assignments if isinstance(node, ast.Assign)}
    pairs = facts.aliases + [pair for pair in facts.assigned_aliases if pair[0] in called or pair in exported]
    return tuple(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))


def _variables(assignments: list[Any], imported: set[str]) -> tuple[tuple[str, frozenset[str]], ...]:
    found: dict[str, frozenset[str]] = {}
    for node in assignments:
        names, _ = Uses([node.value], Facts()).names_and_attributes(imported)
        targets = list(node.targets) if isinstance(node, ast.Assign) else [node.target]
        for target in targets:  # it grows
            if isinstance(target, ast.Name):
                found[target.id] = names.union(found.get(target.id, ()))
            else:
                targets += [target.value] if isinstance(target, ast.Starred) else getattr(target, "elts", ())
    return tuple(found.items())


def _cuts(text: str, functions: list[_Function]) -> tuple[Cut, ...] | None:
    """None if some function is not a run of whole lines with a plain indent."""
    lines = text.split("\n")
    lengths = [0, *accumulate(map(len, lines))]
    cuts, keys = [], Keys()
    for node, owner, uses in functions:
        first, last = node.lineno - 1, node.end_lineno or node.lineno
        if node.decorator_list:
            first = node.decorator_list[0].lineno - 1
            while not lines[first].lstrip().startswith("@"):
                first -= 1
        indent = lines[first].removesuffix(lines[first].lstrip())
        # A form feed resets the indentation, and a backslash can hide it or carry the last line on.
        if "\f" in indent or lines[first - 1].strip() == "\\" or lines[last - 1].endswith("\\"):
            return None
        where = lengths[first] + first, lengths[last] + last, indent
        cuts.append(Cut(keys.next(owner, node.name), node.name, *where, " ".join(uses.words), " ".join(uses.calls)))
    return tuple(cuts)
