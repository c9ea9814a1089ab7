"""What a check returns."""

from __future__ import annotations

import operator
from dataclasses import astuple, dataclass

from fsdplint.diagnostics import Diagnostic
from fsdplint_rules.places import Span


@dataclass(frozen=True)
class Coverage:
    """How many sites there are, and how many of them are understood."""

    wraps: int = 0
    wraps_understood: int = 0
    checkpoints: int = 0  # saves and loads
    checkpoints_understood: int = 0

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class Report:
    """Before selection and suppression, in the order of files and rows."""

    diagnostics: tuple[Diagnostic, ...] = ()
    fixed_in_version: tuple[Diagnostic, ...] = ()  # would be reported, but for the versions in use
    files: tuple[str, ...] = ()  # that were checked
    coverage: Coverage = Coverage()


@dataclass(frozen=True, order=True)
class Sighted:
    """A wrap, save or load, and what is known of it."""

    file: str
    span: Span
    kind: str
    text: str
    lost: str  # why it is not understood
