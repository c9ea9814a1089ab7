"""Findings with positions and edits: what reports, the fixer and the editor work on."""

from __future__ import annotations

from dataclasses import dataclass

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
