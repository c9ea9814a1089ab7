"""Every use of LibCST's private names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident

import libcst
from libcst._nodes.internal import CodegenState
from packaging.version import Version

_UNTESTED = Version("1.11")  # from here on, nodes are validated as usual; `pyproject.toml` keeps out version 2
_trusting: set[int] = set()  # the threads that are in `unvalidated`


@contextmanager
def unvalidated() -> Iterator[None]:
    """For code that is known to be valid. LibCST's own checks of each node are a third of its time."""
    _trusting.add(get_ident())
    try:
        yield
    finally:
        _trusting.discard(get_ident())


def _validate(node: libcst.CSTNode) -> None:
    if get_ident() not in _trusting:
        node._validate()


if Version(libcst.LIBCST_VERSION) < _UNTESTED:
    libcst.CSTNode.__post_init__ = _validate  # type: ignore[method-assign, assignment]


class Printer(CodegenState):
    """Notes the range of tokens that each node prints. `PositionProvider` gives the same, at twice the cost."""

    def __init__(self, module: libcst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.tokens_of: dict[libcst.CSTNode, tuple[int, int]] = {}
        self._starts: list[int] = []
        module._codegen(self)

    def before_codegen(self, node: libcst.CSTNode) -> None:
        self._starts.append(len(self.tokens))

    def after_codegen(self, node: libcst.CSTNode) -> None:
        self.tokens_of.setdefault(node, (self._starts.pop(), len(self.tokens)))

    @contextmanager
    def record_syntactic_position(
        self, node: libcst.CSTNode, *, start_node: libcst.CSTNode | None = None, end_node: libcst.CSTNode | None = None
    ) -> Iterator[None]:
        """Around the part of a node that is not white space or its parentheses."""
        start = len(self.tokens)
        yield
        self.tokens_of[node] = (
            start if start_node is None else self.tokens_of[start_node][0],
            len(self.tokens) if end_node is None else self.tokens_of[end_node][1],
        )
