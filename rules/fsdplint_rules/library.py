"""What library calls do: validated rows, from qualified name to effect. The rows are in `libraries/*.yaml`."""

from __future__ import annotations

import fnmatch
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from fsdplint_rules.effects import EFFECTS, USER_EFFECTS
from fsdplint_rules.effects.effect import Effect

_ARGUMENT = re.compile(r"self|(\d*):?([A-Za-z_][\w|]*)?")
_NAME = re.compile(r"[^\W\d][\w*\[\]-]*(\.[\w*\[\]-]+)+")
_COMMON = ("effect", "args", "attribute", "anywhere", "bases", "versions")


class ModelError(ValueError):
    """A row is malformed. The text names the row and the key."""


@dataclass(frozen=True)
class Argument:
    position: int | None = None
    keywords: tuple[str, ...] = ()
    receiver: bool = False


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    effect: str
    args: Mapping[str, Argument] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    attribute: bool = False  # reading it has the effect
    anywhere: bool = False  # a member whose name means the same on an object of unknown class
    bases: tuple[str, ...] = ()
    versions: str = ""  # of its library, where it is not in all current ones
    hints: frozenset[str] = frozenset()  # a file that can call it holds one of these words; empty if any can

    @property
    def short(self) -> str:
        return self.name.rpartition(".")[2]


class Library:
    def __init__(self, documents: Iterable[Mapping[str, Any]], user: Iterable[Row] = ()) -> None:
        self.rows: dict[str, Row] = {}
        self.aliases: dict[str, str] = {}
        self.packages: set[str] = set()  # those that keep and change nothing they are given, unless a row says so
        self.environment: dict[str, str] = {}
        self.guesses: dict[str, str] = {}
        for document in documents:
            hints = frozenset(document.get("hints", ()))
            self.aliases.update(document.get("aliases", {}))
            self.packages.update(document.get("packages", ()))
            self.environment.update(document.get("environment", {}))
            self.guesses.update(document.get("guesses", {}))
            for names, fields in document["names"].items():
                self.rows.update((name, _row(name, fields, hints)) for name in _expand(names))
        self.user = {row.name: row for row in user}
        self.rows.update(self.user)
        self._patterns = [(re.compile(_pattern(name)), row) for name, row in self.rows.items() if "*" in name]
        self.anywhere = {row.short: row for row in reversed(self.rows.values()) if row.anywhere}
        of_torch = (row for row in self.rows.values() if row.name == f"torch.distributed.{row.short}")
        self.collectives = frozenset(row.short for row in of_torch if row.effect == "collective")
        # The libraries that have a row, by each name that they are imported under.
        self.modelled = {name.partition(".")[0] for name in (*self.rows, *self.aliases)} - sys.stdlib_module_names
        self._found: dict[str, Row | None] = {}
        self._lineages: dict[str, tuple[str, ...]] = {}

    def join(self, name: str, attribute: str) -> str:
        """The usual spelling of `name.attribute`."""
        joined = f"{name}.{attribute}" if name else attribute
        return self.aliases.get(joined, joined)

    def canonical(self, dotted: str) -> str:
        name = ""
        for part in dotted.split("."):
            name = self.join(name, part)
        return name

    def row(self, name: str) -> Row | None:
        if name not in self._found:
            matches = (row for pattern, row in self._patterns if pattern.fullmatch(name))
            self._found[name] = self.rows.get(name) or next(matches, None)
        return self._found[name]

    def lineage(self, kind: str) -> tuple[str, ...]:
        """A class and its bases."""
        if kind not in self._lineages:
            row = self.row(kind)
            bases = (base for base in (row.bases if row else ()) if base != kind)
            self._lineages[kind] = (kind, *(name for base in bases for name in self.lineage(base)))
        return self._lineages[kind]

    def member(self, kind: str, name: str) -> Row | None:
        for owner in self.lineage(kind):
            if row := self.rows.get(f"{owner}.{name}"):
                return row
        return None


def load_library(user_rows: Mapping[str, Mapping[str, object]] | None = None) -> Library:
    """The built-in models and a project's own rows, or `ModelError`."""
    return Library(_documents(), validated(user_rows or {}))


def validated(user_rows: Mapping[str, Mapping[str, object]]) -> list[Row]:
    return [_row(name, fields, frozenset(), USER_EFFECTS) for name, fields in user_rows.items()]


@cache
def _documents() -> tuple[Mapping[str, Any], ...]:
    import yaml  # a run that only checks its settings need not pay for this

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    files = sorted(Path(__file__).with_name("libraries").glob("*.yaml"))
    if not files:
        raise RuntimeError("the library models are missing from this installation of fsdplint")
    return tuple(yaml.load(file.read_bytes(), loader) for file in files)


def _expand(names: str) -> Iterator[str]:
    """`a.b c d` stands for `a.b`, `a.c` and `a.d`."""
    first, *others = names.split()
    yield first
    yield from (f"{first.rpartition('.')[0]}.{other}" for other in others)


def _pattern(name: str) -> str:
    # A star stays within one part of the name.
    return fnmatch.translate(name.replace("*", "\0")).replace("\0", r"\w*")


def _row(name: str, fields: object, hints: frozenset[str], allowed: Iterable[str] = EFFECTS) -> Row:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ModelError(f"`{name}` is not a qualified name such as `package.module.function`")
    if not isinstance(fields, Mapping):
        raise ModelError(f"`{name}` needs a table with an `effect`")
    kind = fields.get("effect")
    if not isinstance(kind, str) or kind not in allowed:
        raise ModelError(f"`{name}` has the effect `{kind}`; use one of {', '.join(sorted(allowed))}")
    effect = EFFECTS[kind]
    options = {key: value for key, value in fields.items() if key not in _COMMON}
    _check_options(name, effect, options)
    given = fields.get("args", {})
    if not isinstance(given, Mapping):
        raise ModelError(f"`args` of `{name}` must map roles to arguments")
    for role in given.keys() - effect.roles.keys():
        raise ModelError(f"`{name}` has the unknown role `{role}`; it may have {', '.join(effect.roles) or 'none'}")
    args = {role: _argument(name, str(spec)) for role, spec in {**effect.roles, **given}.items() if spec != ""}
    flags = bool(fields.get("attribute")), bool(fields.get("anywhere"))
    return Row(name, kind, args, options, *flags, tuple(fields.get("bases", ())), fields.get("versions", ""), hints)


def _check_options(name: str, effect: Effect, options: Mapping[str, object]) -> None:
    for key, value in options.items():
        if key not in effect.options:
            raise ModelError(f"`{name}` has the unknown key `{key}`")
        if (choices := effect.options[key]) and value not in choices:
            raise ModelError(f"`{key}` of `{name}` is `{value}`; use one of {', '.join(choices)}")
    for key in effect.required:
        if key not in options:
            raise ModelError(f"`{name}` needs the key `{key}`")


@cache
def _argument(name: str, spec: str) -> Argument:
    match = _ARGUMENT.fullmatch(spec)
    if match is None:
        raise ModelError(f"`{name}` has the argument `{spec}`; write a position, a keyword, or both as `0:obj`")
    if spec == "self":
        return Argument(receiver=True)
    return Argument(int(match[1]) if match[1] else None, tuple(match[2].split("|")) if match[2] else ())
