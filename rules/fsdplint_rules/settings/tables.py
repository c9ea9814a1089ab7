"""The tables: one YAML file per reader of settings.

A key is named as inside the reader's `section`, without the `fsdp_` prefix. `top.x` is a key beside that section,
and `launcher.x` one of the launcher config that the script runs under.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

# From a key to a value, a list of values, or a mapping of tests: see `View.holds`.
When = Mapping[str, Any]
NEVER_ENDS = "9999"


@dataclass(frozen=True, kw_only=True)
class Row:
    since: str = "0"
    until: str = NEVER_ENDS  # the first release without it

    def covers(self, release: Version) -> bool:
        return Version(self.since) <= release < Version(self.until)

    def reaches(self, release: Version) -> bool:
        """It had begun by that release."""
        return Version(self.since) <= release


@dataclass(frozen=True, kw_only=True)
class Key(Row):
    name: str
    # "boolean" is parsed, while "truth" is only tested, so that the text "false" is true.
    type: str  # "boolean", "truth", "choice", "words", "integer", "names", "pattern" or "any"
    values: list[Any] = field(default_factory=list)
    default: object = None
    default_under_2: object = None
    any_case: bool = False
    numbered: bool = False  # 1 stands for the first of `values`
    lists: bool = False  # a list of names is accepted
    quoted: bool = True  # an integer may be written as text
    floats: bool = False  # an integer may be written as 100.0
    flag: bool = True  # the launcher has a flag of this name
    outside: str | None = None  # a key beside the section that says the same, and wins
    checked: When | bool = True  # when the value is looked at
    used: When | bool = True  # when it changes anything
    error: str | None = None  # what a wrong value raises


@dataclass(frozen=True, kw_only=True)
class Clause(Row):
    """A combination of settings that is reported. The first clause that holds for a key is the one."""

    at: str  # the key to blame, which must be written
    when: When
    message: str  # a key of the rule's messages
    also: list[str] = field(default_factory=list)  # keys to show beside it
    quote: str = ""  # the reader's own error
    warning: bool = False
    inactive: bool = False  # it holds also when this reader does not turn FSDP on
    fix: Mapping[str, Any] | None = None  # `set` a value, `rename` the key or `add` another; `safe`


@dataclass(frozen=True, kw_only=True)
class Table(Row):
    who: str
    library: str
    keys: tuple[Key, ...]
    section: str | None = None
    strict_outside: bool = False  # one of the section's keys raises when it is written beside the section
    active: list[When] | None = None  # FSDP is on when one of these holds
    foreign: Mapping[str, str | None] = field(default_factory=dict)
    harmless: Mapping[str, object] = field(default_factory=dict)  # dropped keys that ask for what happens anyway
    invalid: tuple[Clause, ...] = ()
    no_effect: tuple[Clause, ...] = ()
    conflicts: tuple[Clause, ...] = ()

    def key(self, name: str, release: Version) -> Key | None:
        return next((key for key in self.keys if key.name == name and key.covers(release)), None)

    @functools.cached_property
    def eras(self) -> list[Version]:
        """The releases at which the table changes, newest first."""
        rows = (self, *self.keys, *self.invalid, *self.no_effect, *self.conflicts)
        bounds = {"0", *(bound for row in rows for bound in (row.since, row.until))}
        return sorted(map(Version, bounds - {NEVER_ENDS}), reverse=True)

    def releases(self, versions: Mapping[str, SpecifierSet]) -> list[Version]:
        """The eras that the declared versions allow, newest first."""
        return _allowed(tuple(self.eras), versions.get(self.library, SpecifierSet())) or self.eras


@functools.cache
def _allowed(eras: tuple[Version, ...], declared: SpecifierSet) -> list[Version]:
    # A range meets an era only if it holds the era's start, or something at or just above one of its own bounds.
    probes = list(eras)
    for clause in declared:
        try:
            bound = Version(clause.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        probes += [bound, Version(f"{bound.major}.{bound.minor}.{bound.micro + 1}")]
    inside = [Version(probe.base_version) for probe in probes if declared.contains(probe, prereleases=True)]
    return sorted({next(era for era in eras if era <= probe) for probe in inside}, reverse=True)


@functools.cache
def table(reader: str) -> Table:
    text = Path(__file__).with_name(f"{reader}.yaml").read_text(encoding="utf-8")
    data = yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    data["keys"] = tuple(Key(**row) for row in data["keys"])
    for kind in ("invalid", "no_effect", "conflicts"):
        data[kind] = tuple(Clause(**row) for row in data.get(kind, ()))
    return Table(**data)
