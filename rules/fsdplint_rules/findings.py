"""What a rule returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from fsdplint_rules.facts import At
from fsdplint_rules.intents import Fix
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Note:
    site: Site
    message: str


@dataclass(frozen=True)
class Hit:
    """A rule's verdict. The catalogue turns it into a `Finding`, with the text from the rule's YAML."""

    message: str  # a key of the YAML's `messages`
    at: At  # its guards and call chain become notes, and its assumptions make the finding a warning
    values: Mapping[str, object] = field(default_factory=dict)  # for the message's placeholders
    site: Site | None = None  # the line to blame, when it is not `at.site`
    notes: tuple[tuple[Site | None, str], ...] = ()
    warning: bool = False
    path: str = ""  # the way to the culprit in a live payload
    fix: Fix | None = None
    cause: object = None  # hits with equal causes are one fault: the most specific rule reports it
    assumptions: tuple[str, ...] = ()  # besides those of `at`


@dataclass(frozen=True)
class Finding:
    code: str
    name: str
    severity: str  # "error" or "warning"
    message: str
    site: Site | None = None
    related: tuple[Note, ...] = ()
    path: str = ""
    fix: Fix | None = None
    entry: int = field(default=0, compare=False)  # as `At.entry`


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...] = ()
    fixed_in_version: tuple[Finding, ...] = ()  # would be reported, but for the versions in use
    unfinished: tuple[str, ...] = ()  # the rules that outgrew the bound on conditions
