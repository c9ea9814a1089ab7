"""The rules' texts. Each YAML file under `checks/` is the one source of a rule's code, messages and explanation."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

CHECKS = os.path.join(os.path.dirname(__file__), "checks")

_GROUPS = {
    "0": "The linter itself",
    "1": "What is saved",
    "2": "Ranks",
    "3": "Resuming",
    "4": "Wrapping",
    "5": "Settings",
    "6": "Library limits",
}
_RUNS = {
    "static": "`fsdplint check`",
    "guard": "the runtime guard",
    "watch": "`watch()`",
    "inspect": "`fsdplint inspect`",
}
_FIXES = ("none", "safe", "unsafe", "mixed")
_TEXTS = ("code", "name", "summary", "what", "why", "bad", "good", "fix", "fix_safety", "when_to_ignore", "versions")
_KEYS = {*_TEXTS, "messages", "runs", "outranks", "opt_in", "language"}
_REQUIRED = {*_TEXTS, "messages", "runs"}


class CatalogueError(ValueError):
    """A rule's YAML file is malformed."""


@dataclass(frozen=True)
class Message:
    text: str  # a `str.format` template
    affects: Mapping[str, str] = field(default_factory=dict)  # by library, the versions in which it is true
    warn_if_allowed: bool = False  # warn when the project uses a newer version but does not rule these out
    live_only: bool = False  # for a risk that source would settle, but that live objects cannot


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    summary: str
    messages: Mapping[str, Message]
    what: str
    why: str
    bad: str
    good: str
    fix: str  # "none", "safe", "unsafe" or "mixed"
    fix_safety: str
    when_to_ignore: str
    versions: str
    runs: tuple[str, ...]  # of "static", "guard", "watch" and "inspect"
    outranks: tuple[str, ...] = ()  # less specific rules, which stay quiet about a cause that this one reports
    opt_in: bool = False
    language: str = "python"  # of the examples

    @property
    def group(self) -> str:
        return _GROUPS[self.code[4]]

    def markdown(self) -> str:
        """The rule's page, for `explain`, the docs, SARIF and the editor."""
        sections = {
            "What it finds": self.what,
            "Why it matters": self.why,
            "Bad": f"```{self.language}\n{self.bad}\n```",
            "Good": f"```{self.language}\n{self.good}\n```",
            "Fix safety": self.fix_safety,
            "When to ignore it": self.when_to_ignore,
            "Versions": self.versions,
        }
        checked_by = ", ".join(_RUNS[place] for place in self.runs)
        head = f"# {self.code} {self.name}\n\n{self.summary}\n\nChecked by: {checked_by}."
        if self.opt_in:
            head += " Off unless selected."
        return "\n\n".join([head, *(f"## {title}\n\n{text}" for title, text in sections.items())]) + "\n"


def stems(suffix: str) -> list[str]:
    """The names of the files under `checks/` that have this suffix."""
    names = os.listdir(CHECKS)
    return sorted(name.removesuffix(suffix) for name in names if name.endswith(suffix) and name[0] not in "_.")


@functools.cache
def names() -> Mapping[str, str]:
    """Each rule's name by its code. It parses no YAML, for callers that must start quickly."""
    found: dict[str, str] = {}
    for stem in stems(".yaml"):
        with open(os.path.join(CHECKS, f"{stem}.yaml"), "rb") as file:
            first = re.fullmatch(rb"code: (FSDP\d{3})\s*", file.readline())
        if first is None:
            raise CatalogueError(f"{stem}.yaml: the first line must be `code: FSDPnnn`")
        code = first[1].decode()
        if code in found:
            raise CatalogueError(f"{stem}.yaml: {code} is taken by {found[code]}")
        found[code] = stem.replace("_", "-")
    return dict(sorted(found.items()))


def rules() -> tuple[Rule, ...]:
    """Every rule, by code."""
    return tuple(load(name.replace("-", "_")) for name in names().values())


def find(code_or_name: str) -> Rule | None:
    name = names().get(code_or_name.upper(), code_or_name.lower())
    return load(name.replace("-", "_")) if name in names().values() else None


@functools.cache
def load(stem: str) -> Rule:
    import yaml  # a run with no findings never needs it

    with open(os.path.join(CHECKS, f"{stem}.yaml"), "rb") as file:
        try:
            return parse(yaml.load(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), stem)
        except (yaml.YAMLError, CatalogueError) as error:
            raise CatalogueError(f"{stem}.yaml: {error}") from None


def parse(data: Any, stem: str) -> Rule:
    """Validate the content of a rule's file."""
    _require_keys(data, _KEYS, _REQUIRED)
    for key in _TEXTS:
        _require(isinstance(data[key], str) and data[key].strip(), f"`{key}` must be text")
    _require(re.fullmatch(r"FSDP[0-6]\d\d", data["code"]), "`code` must look like FSDP101")
    _require(data["name"] == stem.replace("_", "-"), "`name` must be the file's name, with hyphens")
    _require(data["fix"] in _FIXES, f"`fix` must be one of {', '.join(_FIXES)}")
    runs, outranks = data["runs"], data.get("outranks", [])
    _require(isinstance(runs, list) and runs and all(run in _RUNS for run in runs), f"`runs` takes {', '.join(_RUNS)}")
    _require(isinstance(outranks, list), "`outranks` must be a list of codes")
    _require(isinstance(data["messages"], dict), "`messages` must be a mapping")
    return Rule(
        **{key: data[key].strip() for key in _TEXTS},
        messages={key: _message(entry) for key, entry in data["messages"].items()},
        runs=tuple(runs),
        outranks=tuple(outranks),
        opt_in=bool(data.get("opt_in")),
        language=data.get("language", "python"),
    )


def _message(entry: Any) -> Message:
    if isinstance(entry, str):
        return Message(entry.strip())
    _require_keys(entry, {"text", "affects", "warn_if_allowed", "live_only"}, {"text"})
    affects = entry.get("affects", {})
    _require(isinstance(entry["text"], str), "a message's `text` must be text")
    _require(
        isinstance(affects, dict) and all(isinstance(versions, str) for versions in affects.values()),
        "`affects` must map libraries to version ranges",
    )
    return Message(entry["text"].strip(), affects, bool(entry.get("warn_if_allowed")), bool(entry.get("live_only")))


def _require_keys(data: Any, allowed: set[str], required: set[str]) -> None:
    _require(isinstance(data, dict), f"expected a mapping, got {data!r}")
    _require(data.keys() <= allowed, f"unknown keys: {', '.join(sorted(map(str, data.keys() - allowed)))}")
    _require(required <= data.keys(), f"missing keys: {', '.join(sorted(required - data.keys()))}")


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise CatalogueError(complaint)
