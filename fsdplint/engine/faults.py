"""Why a file could not be checked."""

from __future__ import annotations

import os
from dataclasses import dataclass

from fsdplint.syntax.source import NotPython, SourceError
from fsdplint_rules.places import Span


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    reason: str
    row: int = 1
    column: int = 1
    lasting: bool = True  # it follows from the file's content, and so may be cached
    invalid: bool = False  # it is not Python; otherwise fsdplint is what fell short

    @property
    def span(self) -> Span:
        return Span(self.row, self.column, self.row, self.column)


def problem_from(error: Exception, file: str) -> Problem:
    """With FSDPLINT_DEBUG set, a fault of fsdplint's own is raised again."""
    if isinstance(error, SourceError):
        return Problem(error.file, error.reason, error.row, error.column, invalid=isinstance(error, NotPython))
    raise_if_debugging(error)
    trace, where = error.__traceback__, ""
    while trace:
        where = f", at {os.path.basename(trace.tb_frame.f_code.co_filename)}:{trace.tb_lineno}"
        trace = trace.tb_next
    return Problem(file, f"fsdplint failed on it ({type(error).__name__}: {error!s:.200}{where})", lasting=False)


def lost(file: str) -> Problem:
    return Problem(file, "the process that worked on it died, perhaps for lack of memory", lasting=False)


def raise_if_debugging(error: Exception) -> None:
    if os.environ.get("FSDPLINT_DEBUG"):
        raise error
