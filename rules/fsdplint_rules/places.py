"""Where in the user's files something is."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, order=True, slots=True)
class Span:
    """Rows and columns count from 1, columns in characters; the end is exclusive."""

    row: int
    column: int
    end_row: int
    end_column: int


@dataclass(frozen=True, slots=True)
class Site:
    """A piece of source: a syntax node, whose position is worked out only for a finding, or a known span."""

    file: str  # absolute
    node: int = -1
    span: Span | None = None
