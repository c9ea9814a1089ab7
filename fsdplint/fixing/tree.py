"""One file's syntax, with the text and place of each node. Offsets count in the text with LF line ends."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import libcst as cst

from fsdplint.fixing import text
from fsdplint.fixing.nodes import DEFINITIONS, Unfit, expect, require, string, walk
from fsdplint.syntax.locate import Located
from fsdplint.syntax.mask import mask
from fsdplint.syntax.scan import scan
from fsdplint.syntax.source import line_starts

Scope = cst.FunctionDef | cst.Lambda | cst.ClassDef | cst.Module
NOTEBOOK_MARK = "# <fsdplint:"


class Tree:
    """A statement, here, is a whole line or a compound statement: what an indented block lists."""

    def __init__(self, located: Located) -> None:
        self.located = located
        self.file = located.source.file
        self.text = located.source.unix_text
        self.new_imports: dict[str, str] = {}  # the names that a fix imports, with what they stand for
        self._line_starts = line_starts(self.text)

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        return self.located.parent(node)

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while (parent := self.parent(node)) is not None:
            yield parent
            node = parent

    def ascent(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each (child, parent) from the node up to its scope."""
        for parent in self.ancestors(node):
            yield node, parent
            # The name of a function is bound in the scope around it.
            if isinstance(parent, DEFINITIONS) and node is not getattr(parent, "name", None):
                return
            node = parent

    def holds(self, outer: cst.CSTNode, node: cst.CSTNode) -> bool:
        """Whether the node is `outer`, or lies in it within one scope."""
        return node is outer or any(parent is outer for _, parent in self.ascent(node))

    def scope(self, node: cst.CSTNode) -> Scope:
        *_, (_, found) = self.ascent(node)
        assert isinstance(found, Scope)
        return found

    def statements(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Those that hold the node in its scope, innermost first. An `elif` is a part of its `if`."""
        return [child for child, parent in self.ascent(node) if isinstance(parent, cst.IndentedBlock | cst.Module)]

    def statement(self, node: cst.CSTNode) -> cst.CSTNode:
        """The innermost, which must not be shared with other code, as in `a(); b()` or `if x: a()`."""
        for each in (node, *self.ancestors(node)):
            require(not isinstance(each, cst.SimpleStatementSuite | cst.Decorator | cst.Parameters))
            require(not isinstance(each, cst.SimpleStatementLine) or len(each.body) == 1)
            if isinstance(self.parent(each), cst.IndentedBlock | cst.Module):
                return each
        raise Unfit

    def small(self, node: cst.CSTNode) -> cst.BaseSmallStatement:
        holders = (node, *(parent for _, parent in self.ascent(node)))
        found = next((each for each in holders if isinstance(each, cst.BaseSmallStatement)), None)
        require(found)
        assert found is not None
        return found

    def block(self, statement: cst.CSTNode) -> list[cst.CSTNode]:
        parent = self.parent(statement)
        require(isinstance(parent, cst.IndentedBlock | cst.Module))
        return list(getattr(parent, "body", ()))

    def earlier(self, statement: cst.CSTNode) -> list[cst.CSTNode]:
        """The statements above it in its block."""
        block = self.block(statement)
        require(statement in block)
        return block[: block.index(statement)]

    def later(self, statement: cst.CSTNode) -> list[cst.CSTNode]:
        return self.block(statement)[len(self.earlier(statement)) + 1 :]

    def methods(self, owner: cst.ClassDef) -> list[cst.FunctionDef]:
        stubs = (each for each in owner.body.body if isinstance(each, cst.FunctionDef))
        return [expect(self.located.whole(stub), cst.FunctionDef) for stub in stubs]

    def functions_named(self, name: str) -> list[cst.FunctionDef]:
        return [expect(self.located.whole(stub), cst.FunctionDef) for stub in self._stubs if stub.name.value == name]

    def everything(self, scope: cst.CSTNode | None = None) -> Iterator[cst.CSTNode]:
        """All nodes of a scope or of the file, with its functions, which are parsed for this."""
        for node in walk(scope or self.located.module):
            whole = self.located.whole(node) if isinstance(node, cst.FunctionDef) else node
            yield from (node,) if whole is node else self.everything(whole)

    def parts_with(self, word: str) -> list[cst.CSTNode]:
        """The module, and of the functions that are only stubs in it, those whose text holds the word."""
        names = {name for name, code in self._functions if word in code}
        found = ((stub, self.located.whole(stub)) for stub in self._stubs if stub.name.value in names)
        return [self.located.module, *(whole for stub, whole in found if whole is not stub)]

    def start(self, node: cst.CSTNode) -> int:
        return self.bounds(node)[0]

    def end(self, node: cst.CSTNode) -> int:
        return self.bounds(node)[1]

    def bounds(self, node: cst.CSTNode) -> tuple[int, int]:
        """With its own parentheses and decorators."""
        if isinstance(node, cst.FunctionDef):
            node = self.located.whole(node)
        bracketed = isinstance(node, cst.BaseExpression) and node.lpar
        first = node.lpar[0] if bracketed else next(iter(getattr(node, "decorators", ())), node)  # type: ignore[attr-defined]
        last = node.rpar[-1] if bracketed else node  # type: ignore[attr-defined]
        start, end = self.located.span_of(first), self.located.span_of(last)
        return self._line_starts[start.row - 1] + start.column - 1, self._line_starts[
            end.end_row - 1
        ] + end.end_column - 1

    def source(self, node: cst.CSTNode) -> str:
        return self.text[slice(*self.bounds(node))]

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def line_end(self, offset: int) -> int:
        """Just past the line break."""
        return self.text.index("\n", offset) + 1

    def lines(self, statement: cst.CSTNode, *, remarks: bool = False) -> tuple[int, int]:
        """Its whole lines; with `remarks`, also the comment lines right above it."""
        start, end = self.bounds(statement)
        start = self.line_start(start)
        return self._remarks_above(start) if remarks else start, self.line_end(end)

    def indent(self, node: cst.CSTNode) -> str:
        """That of the line on which it starts."""
        start = self.start(node)
        return text.margin(self.text[self.line_start(start) : start])

    def body(self, owner: cst.If | cst.With | cst.FunctionDef | cst.Module) -> Sequence[cst.CSTNode]:
        """Without a docstring."""
        found = owner.body if isinstance(owner, cst.Module) else expect(owner.body, cst.IndentedBlock).body
        first = found[0].body[0] if found and isinstance(found[0], cst.SimpleStatementLine) else None
        documented = isinstance(first, cst.Expr) and string(first.value) is not None
        return found[1:] if documented and not isinstance(owner, cst.If | cst.With) else found

    @cached_property
    def outer_declarations(self) -> list[str]:
        """What follows each `global` and `nonlocal` on its line."""
        return re.findall(r"\b(?:global|nonlocal)\b(.*)", self.masked)

    @cached_property
    def masked(self) -> str:
        return mask(self.text)[0]

    @cached_property
    def unit(self) -> str:
        """One level of indentation."""
        filled = [line for line in self.masked.split("\n") if line.strip()]
        pairs = ((text.margin(a), text.margin(b)) for a, b in pairwise(filled) if a.rstrip().endswith(":"))
        steps = Counter(inner[len(outer) :] for outer, inner in pairs if inner.startswith(outer) and inner != outer)
        return steps.most_common(1)[0][0] if steps else "    "

    @cached_property
    def quote(self) -> str:
        openings = (self.text[each.start() : each.start() + 3] for each in re.finditer('"[^"]*"', self.masked))
        counts = Counter(each[0] for each in openings if each != each[0] * 3)
        return "'" if counts["'"] > counts['"'] else '"'

    @cached_property
    def _stubs(self) -> list[cst.FunctionDef]:
        return [each for each in walk(self.located.module) if isinstance(each, cst.FunctionDef)]

    @cached_property
    def _functions(self) -> list[tuple[str, str]]:
        """The name and text of each that is parsed on its own."""
        return [(cut.name, self.text[cut.start : cut.end]) for cut in scan(self.text).cuts]

    def _remarks_above(self, start: int) -> int:
        remark = re.compile(re.escape(text.margin(self.text[start : self.line_end(start)])) + "#")
        first = start
        while first:
            above = self.masked.rfind("\n", 0, first - 1) + 1
            if not remark.match(self.text, above) or NOTEBOOK_MARK in self.text[above:first]:
                return first
            first = above
        return start  # they head the file, and may name its interpreter or encoding
