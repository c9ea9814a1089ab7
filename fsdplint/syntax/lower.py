"""From source to the tree of `ir`. A function is parsed when its code is first asked for."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fsdplint.syntax import ir
from fsdplint.syntax.codec import Codec, Form
from fsdplint.syntax.mask import without_remarks
from fsdplint.syntax.pieces import ORDINAL_BITS, SKELETON, Cut, Layout, function_piece, skeleton_piece
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import Source, SourceError
from fsdplint.syntax.stack import on_big_stack

if TYPE_CHECKING:
    import libcst as cst

Shelf = dict[int, list[str]]  # by key: a piece's digest, and its tree as JSON
_CLASSES: list[type] = [kind for kind in vars(ir).values() if isinstance(kind, type) and is_dataclass(kind)]


def lower(source: Source) -> ir.Module:
    """Raises `SourceError` for a file that cannot be checked."""
    return on_big_stack(lambda: Lowered(source, checked_layout(source)).module)


def checked_layout(source: Source) -> Layout:
    return listing(source)[1]


class Lowered:
    """One version of a valid file. Needs the big stack.

    `shelf` holds pieces from earlier versions and runs. `on_read` hears the key of a function whenever more than its
    name is read.
    """

    def __init__(
        self,
        source: Source,
        layout: Layout,
        shelf: Shelf | None = None,
        on_read: Callable[[int], None] = lambda key: None,
    ) -> None:
        self.source = source
        self.layout = layout
        self.on_read = on_read
        self._shelf = shelf if layout.is_cut else None
        self._cuts = {cut.key: cut for cut in layout.cuts}
        self._texts: dict[int, str] = {}
        self._digests: dict[int, str] = {}
        self._new: Shelf = {}
        if shelf:
            for key in shelf.keys() - self._cuts.keys() - {SKELETON}:
                del shelf[key]

    @cached_property
    def module(self) -> ir.Module:
        return ir.Module(self.source.file, self.piece(SKELETON), self.layout.rebound)

    def digest(self, key: int) -> str:
        """Changes whenever what the analysis sees of that piece does. Empty if the file has no such piece."""
        if key not in self._digests:
            if key != SKELETON and key not in self._cuts:
                return ""
            text = f"{sorted(self.layout.rebound) if key == SKELETON else key}\n{self._text(key)}"
            self._digests[key] = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
        return self._digests[key]

    def piece(self, key: int) -> Any:
        """The skeleton's block, or a function's code."""
        if self._shelf is None:
            return self._parse(key)
        digest, stored = self._shelf.get(key, ("", ""))
        if digest == self.digest(key):
            return self._codec.loads(stored)
        lowered = self._parse(key)
        self._new[key] = [self.digest(key), self._codec.dumps(lowered)]
        return lowered

    def take_new(self) -> Shelf:
        """The pieces that were parsed since the last call, for the shelf."""
        new, self._new = self._new, {}
        return new

    @cached_property
    def _codec(self) -> Codec:
        """A function that is parsed apart is stored as its key."""
        cut = Form("cut", lambda function: (function.key,), self._cut_function)
        return Codec(_CLASSES.index, _CLASSES.__getitem__, {"Function": _NESTED_FUNCTION, "_CutFunction": cut})

    def _text(self, key: int) -> str:
        text = self.source.unix_text
        if not self.layout.is_cut:
            return text
        if key not in self._texts:
            piece = skeleton_piece(text, self.layout) if key == SKELETON else function_piece(text, self._cuts[key])
            self._texts[key] = without_remarks(piece.text)
        return self._texts[key]

    def _parse(self, key: int) -> ir.Block | ir.Code:
        # LibCST is slow to import, and a run that finds its pieces on the shelf does without it.
        from fsdplint.syntax.parse import function_in, parse_valid
        from fsdplint.syntax.statements import Skeleton, Statements

        try:
            tree, _ = parse_valid(self.source.file, self._text(key))
        except SourceError:
            row, _ = self.source.position(self._cuts[key].start if key in self._cuts else 0)
            raise SourceError(self.source.file, "LibCST cannot parse the code that starts here", row) from None
        if key != SKELETON:
            return Statements(key << ORDINAL_BITS).define(function_in(tree)).function.code()
        return Skeleton(self._function).block(tree.body)

    def _function(self, key: int, owner: str | None, node: cst.FunctionDef) -> ir.Function:
        from fsdplint.syntax.statements import Statements

        if self.layout.is_cut:
            return self._cut_function(key)
        return Statements(key << ORDINAL_BITS).define(node).function

    def _cut_function(self, key: int) -> ir.Function:
        return _CutFunction(self, self._cuts[key])


_NESTED_FUNCTION = Form(
    "def",
    lambda function: (function.name, function.words, function.calls, function.code()),
    lambda name, words, calls, code: ir.Function(name, words, calls, lambda: code),
)


def _reported(name: str, compute: Callable[[_CutFunction], object]) -> Any:
    """A field that is computed on its first read, and whose every read is reported."""

    def read(function: _CutFunction) -> object:
        function.file.on_read(function.key)
        if name not in function.known:
            function.known[name] = compute(function)
        return function.known[name]

    return property(read)


class _CutFunction(ir.Function):
    __slots__ = ("_code", "cut", "file", "key", "known")

    words = _reported("words", lambda self: frozenset(self.cut.words.split()))
    calls = _reported("calls", lambda self: frozenset(self.cut.calls.split()))

    def __init__(self, file: Lowered, cut: Cut) -> None:
        self.name = cut.name
        self.code = self._read_code
        self.key = cut.key
        self.file: Lowered = file
        self.cut: Cut = cut
        self.known: dict[str, object] = {}
        self._code: ir.Code | None = None

    def _read_code(self) -> ir.Code:
        self.file.on_read(self.key)
        if self._code is None:
            self._code = on_big_stack(lambda: self.file.piece(self.key))
        return self._code
