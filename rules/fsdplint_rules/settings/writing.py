"""Edits to one setting, in the syntax of the file that holds it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from fsdplint_rules.facts import Option
from fsdplint_rules.intents import AddEntry, Intent, Part, Replace, ReplaceSpan
from fsdplint_rules.places import Site, Span
from fsdplint_rules.settings.view import PREFIX


@dataclass(frozen=True)
class Written(Option):
    """A setting outside Python. `key_site` spans the bare key; `value_site` is set only if an edit there is sound."""

    syntax: str = "yaml"  # "yaml", "json" or "flag"
    start: Span | None = None  # the empty span where the entry begins, if another may be put there
    separator: str = ""  # what stands between two entries
    gap: str = ""  # what a new value needs before it: a block list starts right after the colon


def spelled_like(option: Option, name: str) -> str:
    return PREFIX + name if option.key.startswith(PREFIX) else name


def _literal(value: object, syntax: str) -> str:
    plain = r"[\w.,]+" if syntax == "flag" else r"\w+"
    if isinstance(value, str) and syntax != "json" and re.fullmatch(plain, value):
        return value
    return json.dumps(value)


def _python(site: Site | None, value: object) -> Intent | None:
    text = json.dumps(value) if isinstance(value, str) else repr(value)
    return Replace(Part(site, ("literal",)), text) if site and site.span is None and "{" not in text else None


def set_value(option: Option, value: object) -> Intent | None:
    if not isinstance(option, Written):
        return _python(option.value_site, value)
    return ReplaceSpan(option.value_site, option.gap + _literal(value, option.syntax)) if option.value_site else None


def rename(option: Option, key: str) -> Intent | None:
    if not isinstance(option, Written):
        # A keyword has no node of its own, and stands at its value.
        return _python(option.key_site, key) if option.key_site != option.value_site else None
    return ReplaceSpan(option.key_site, key) if option.key_site and option.start else None


def add_beside(option: Option, key: str, value: object) -> Intent | None:
    if not isinstance(option, Written):
        return AddEntry(option.value_site, key, json.dumps(value)) if option.value_site else None
    if option.start is None or option.key_site is None:
        return None
    form = {"yaml": "{}: {}", "json": '"{}": {}', "flag": "--{} {}"}[option.syntax]
    entry = form.format(key, _literal(value, option.syntax))
    return ReplaceSpan(Site(option.key_site.file, span=option.start), entry + option.separator)
