"""What a check returns."""

from __future__ import annotations

from dataclasses import dataclass, field

from fsdplint.diagnostics import Coverage, Diagnostic
from fsdplint_rules.places import Span

SKIPPED = "skipped"  # a `Sighted.kind`


@dataclass(frozen=True)
class Report:
    """Before selection and suppression, in the order of files and rows."""

    diagnostics: tuple[Diagnostic, ...] = ()
    fixed_in_version: tuple[Diagnostic, ...] = ()  # would be reported, but for the versions in use; no fixes
    files: tuple[str, ...] = ()  # that were checked
    coverage: Coverage = field(default_factory=Coverage)
    skipped: tuple[str, ...] = ()  # files that are not Python, and have nothing to do with training


@dataclass(frozen=True, order=True)
class Sighted:
    """A wrap, save or load, and what is known of it; or a file that was skipped, and why."""

    file: str
    span: Span
    kind: str
    text: str
    lost: str  # why it is not understood
