"""What a program does. The linter derives these from source and the guard from live objects.

An event on a value that differs by flag is emitted once per alternative, each under its own `at.when`.
"""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts.things import (
    At,
)


@dataclass(frozen=True)
class Event:
    at: At
