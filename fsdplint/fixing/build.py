"""Turns what a rule intends into edits."""

from __future__ import annotations

from collections.abc import Callable

from fsdplint.diagnostics import Repair
from fsdplint.fixing.changes import read_file
from fsdplint.syntax.locate import Located
from fsdplint_rules.intents import Fix


def repair(fix: Fix, locate: Callable[[str], Located], read: Callable[[str], bytes] = read_file) -> Repair | None:
    """None where the source does not fit. `locate` gives a Python file's syntax, and `read` a config file's bytes."""
    return None
