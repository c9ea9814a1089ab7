"""Findings with positions and edits: what reports, the fixer and the editor work on."""

from __future__ import annotations

import operator
from dataclasses import astuple, dataclass

from fsdplint_rules.places import Span


@dataclass(frozen=True)
class Edit:
    file: str  # absolute
    span: Span  # in the decoded text, which has no BOM
    content: str


@dataclass(frozen=True)
class Repair:
    message: str
    safe: bool
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Related:
    file: str
    span: Span
    message: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    name: str
    severity: str  # "error" or "warning"
    message: str
    file: str
    span: Span
    related: tuple[Related, ...] = ()
    repair: Repair | None = None


@dataclass(frozen=True)
class Coverage:
    """How many sites there are, and how many of them are understood."""

    wraps: int = 0
    wraps_understood: int = 0
    checkpoints: int = 0  # saves and loads
    checkpoints_understood: int = 0
    by_default: int = 0  # of all those that are understood, the ones for which DDP is assumed

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage(*map(operator.add, astuple(self), astuple(other)))
