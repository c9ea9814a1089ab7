"""From a node's number back to its syntax and position. Only the piece that holds it is parsed."""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import cached_property
from itertools import accumulate

import libcst

from fsdplint.syntax import ir
from fsdplint.syntax.parse import children, function_in, parse_valid
from fsdplint.syntax.pieces import ORDINAL_BITS, SKELETON, Piece, function_piece, skeleton_piece
from fsdplint.syntax.private import Printer
from fsdplint.syntax.scan import scan
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack
from fsdplint.syntax.statements import Skeleton, Statements
from fsdplint_rules.places import Span


class Located:
    """The syntax of a valid file. The trees have LF line ends, whatever the file has: take text from `source`.

    `earlier`, of another version of the file, lends the trees of the pieces that have not changed.
    """

    def __init__(self, source: Source, earlier: Located | None = None) -> None:
        self.source = source
        self._layout = scan(source.unix_text)
        self._cuts = {cut.key: cut for cut in self._layout.cuts}
        self._trees: dict[_Tree, Piece] = {}
        self._lent = {piece.text: tree for tree, piece in earlier._trees.items()} if earlier else {}
        self._homes: dict[int, _Tree] = {}  # by the key of their piece
        self._nodes: dict[int, list[libcst.CSTNode]] = {}
        self._stubs: dict[int, libcst.FunctionDef] = {}
        self._roots: dict[libcst.CSTNode, int] = {}

    @cached_property
    def module(self) -> libcst.Module:
        """The file, in which a top-level function or a method may be a stub, `def name():pass`; see `whole`."""
        module = self._parse(SKELETON, skeleton_piece(self.source.unix_text, self._layout))
        walk = Skeleton(self._keep_stub)
        on_big_stack(lambda: walk.block(module.body))
        self._nodes[SKELETON] = walk.nodes
        return module

    @cached_property
    def mixes_indents(self) -> bool:
        """Whether some indent does not extend the one around it, so that lines cannot be shifted by their text."""
        text = self.source.unix_text
        return "\t" in text and on_big_stack(lambda: parse_valid(self.source.file, text))[1].count("\t") != text.count(
            "\t"
        )

    def whole(self, node: libcst.CSTNode) -> libcst.CSTNode:
        """The function that a stub in `module` stands for; any other node itself."""
        return next((self._numbered(key)[0] for key, stub in self._stubs.items() if stub is node), node)

    def cst(self, node_id: int) -> libcst.CSTNode:
        key, ordinal = divmod(node_id, 1 << ORDINAL_BITS)
        return self._numbered(key)[ordinal]

    def span(self, node_id: int) -> Span:
        node, key = self.cst(node_id), node_id >> ORDINAL_BITS
        return self._span(node, self._homes[key if key in self._cuts else SKELETON])

    def parent(self, node: libcst.CSTNode) -> libcst.CSTNode | None:
        """None for the module. The parent of a function lists its stub."""
        if node in self._roots:
            _ = self.module
            node = self._stubs[self._roots[node]]
        return next((tree.parents[node] for tree in self._trees if node in tree.parents), None)

    def span_of(self, node: libcst.CSTNode) -> Span:
        """Without the node's own parentheses."""
        node = self.whole(node)
        tree = next(tree for tree in self._trees if node is tree.module or node in tree.parents)
        return self._span(node, tree)

    def _span(self, node: libcst.CSTNode, tree: _Tree) -> Span:
        start, end = map(self._trees[tree].offset_in_file, tree.offsets(node))
        return Span(*self.source.position(start), *self.source.position(end))

    def _numbered(self, key: int) -> list[libcst.CSTNode]:
        if key in self._nodes:
            return self._nodes[key]
        if key in self._cuts:
            function = function_in(self._parse(key, function_piece(self.source.unix_text, self._cuts[key])))
            self._roots[function] = key
        else:
            _ = self.module
            if key == SKELETON:
                return self._nodes[key]
            function = self._stubs[key]  # the file was parsed whole
        walk = Statements(key << ORDINAL_BITS)
        on_big_stack(lambda: walk.define(function))
        return self._nodes.setdefault(key, walk.nodes)

    def _parse(self, key: int, piece: Piece) -> libcst.Module:
        tree = self._lent.pop(piece.text, None) or _Tree(
            *on_big_stack(lambda: parse_valid(self.source.file, piece.text))
        )
        self._trees[tree], self._homes[key] = piece, tree
        return tree.module

    def _keep_stub(self, key: int, owner: str | None, node: libcst.FunctionDef) -> ir.Function:
        self._stubs[key] = node
        code = ir.Code(0, (), (), None, (), yields=False)
        return ir.Function(node.name.value, frozenset(), frozenset(), lambda: code)


class _Tree:
    def __init__(self, module: libcst.Module, text: str) -> None:
        self.module = module
        self._text = text

    @cached_property
    def parents(self) -> dict[libcst.CSTNode, libcst.CSTNode]:
        parents: dict[libcst.CSTNode, libcst.CSTNode] = {}
        pending: list[libcst.CSTNode] = [self.module]
        while pending:
            node = pending.pop()
            for child in children(node):
                parents[child] = node
                pending.append(child)
        return parents

    def offsets(self, node: libcst.CSTNode) -> tuple[int, int]:
        """Where the node starts and ends in the piece."""
        first, last = self._printer.tokens_of[node]
        return self._offset(first, is_end=False), self._offset(last, is_end=True)

    @cached_property
    def _printer(self) -> Printer:
        return on_big_stack(lambda: Printer(self.module))

    @cached_property
    def _printed(self) -> str:
        return "".join(self._printer.tokens)

    @cached_property
    def _token_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self._printer.tokens))]

    @cached_property
    def _ink(self) -> tuple[list[int], list[int]]:
        printed, written = ([mark.start() for mark in re.finditer(r"[^\s\\]", t)] for t in (self._printed, self._text))
        return printed, written

    def _offset(self, token: int, *, is_end: bool) -> int:
        offset = self._token_starts[min(token, len(self._token_starts) - 1)]
        if self._printed != self._text:
            # Positions are those of the tree printed again, which loses some white space (`except E :`, form feeds).
            printed, written = self._ink
            index = max(min(bisect_left(printed, offset) - is_end, len(written) - 1), 0)
            offset = written[index] + is_end if written else 0
        return offset
