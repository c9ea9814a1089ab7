"""Settings as one release of one reader understands them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from fsdplint_rules.facts import Option
from fsdplint_rules.settings.tables import Clause, Key, When, table

PREFIX = "fsdp_"
UNKNOWN = object()
_NUMBER = re.compile(r"[0-9](_?[0-9]){0,30}")
_TRUTH = dict.fromkeys(("y", "yes", "t", "true", "on", "1"), True) | dict.fromkeys(
    ("n", "no", "f", "false", "off", "0"), False
)


def as_boolean(value: object) -> bool | None:
    """As Accelerate's `str_to_bool` reads it."""
    return _TRUTH.get(str(value).lower())


def words(value: object) -> list[str]:
    if isinstance(value, str):
        return value.split()
    return [str(item) for item in value] if isinstance(value, list | tuple) else []


def _meaning(key: Key, value: object) -> object:
    """One spelling for all that mean the same. What the reader would refuse is left as it is."""
    if key.type == "truth":
        return bool(value)
    if key.type == "boolean":
        truth = as_boolean(value)
        return str(value).upper() if truth is None else truth
    text = str(value)
    if key.type == "integer" and _NUMBER.fullmatch(text):
        return int(text)
    if key.type != "choice":
        return value
    if key.numbered and _NUMBER.fullmatch(text) and 1 <= int(text) <= len(key.values):
        return key.values[int(text) - 1]
    return next((choice for choice in key.values if str(choice) == (text.upper() if key.any_case else text)), value)


class View:
    def __init__(
        self,
        reader: str,
        options: Sequence[Option],
        versions: Mapping[str, SpecifierSet],
        *,
        release: Version | None = None,
        complete: bool = True,
        launcher: Sequence[Option] = (),
    ) -> None:
        self.table = table(reader)
        self.release = self.table.releases(versions)[0] if release is None else release
        self._launcher = (launcher, versions)
        self.options = options
        self._top = {option.key: option for option in options}
        self._top_complete = complete
        self.entries, self._complete = self._section(options)
        self._inner = {self.name(option): option for option in self.entries if self.reads(option)}

    def _section(self, options: Sequence[Option]) -> tuple[Sequence[Option], bool]:
        if self.table.section is None:
            return options, self._top_complete
        section = self._top.get(self.table.section)
        if section is None:
            return (), self._top_complete
        if section.children is None:
            return (), section.known and not section.value
        return section.children, section.complete

    @staticmethod
    def name(option: Option) -> str:
        return option.key.removeprefix(PREFIX)

    def key(self, name: str) -> Key | None:
        return self.table.key(name, self.release)

    def reads(self, option: Option) -> bool:
        """Whether the reader knows this entry of the section."""
        return self.table.section is None or self.key(self.name(option)) is not None

    def _owner(self, name: str) -> tuple[View, str]:
        if name.startswith("launcher."):
            return View("launcher", *self._launcher), name.removeprefix("launcher.")
        return self, name

    def option(self, name: str) -> Option | None:
        """Where a key is written. An empty value counts as none."""
        view, name = self._owner(name)
        if name.startswith("top."):
            found = view._top.get(name.removeprefix("top."))
        else:
            key = view.key(name)
            found = (view._top.get(key.outside) if key and key.outside else None) or view._inner.get(name)
        return None if found and found.known and found.value is None and found.children is None else found

    def raw(self, name: str) -> object:
        """The value as written, else the default, else `UNKNOWN`."""
        view, name = self._owner(name)
        option, key = view.option(name), view.key(name)
        if option is not None:
            if option.children is not None:
                return option.children if option.children or option.complete else UNKNOWN
            return option.value if option.known else UNKNOWN
        if key is None and name == "version":
            return 1
        if not (view._top_complete if name.startswith("top.") else view._complete):
            return UNKNOWN
        if key is None or key.default_under_2 is None:
            return key.default if key else None
        version = view.value("version")
        return UNKNOWN if version is UNKNOWN else key.default_under_2 if version == 2 else key.default

    def value(self, name: str) -> object:
        """The value in effect, in its one spelling."""
        view, name = self._owner(name)
        raw, key = view.raw(name), view.key(name)
        return raw if raw is UNKNOWN or raw is None or key is None else _meaning(key, raw)

    def with_entry(self, name: str, option: Option) -> object:
        """What `option` would mean under another name."""
        key = self.key(name)
        return _meaning(key, option.value) if key and option.known else UNKNOWN

    @property
    def active(self) -> bool:
        """This reader is known to turn FSDP on."""
        if self.table.active is None:
            return True
        return any(self.holds(when) for when in self.table.active)

    def holds(self, when: When | bool) -> bool:
        """Whether every test is known to pass. A test on an unknown value fails."""
        if isinstance(when, bool):
            return when
        return all(self._passes(name, test) for name, test in when.items())

    def _passes(self, name: str, test: Any) -> bool:
        value = self.value(name)
        if value is UNKNOWN:
            return False
        if not isinstance(test, dict):
            return _among(value, test if isinstance(test, list) else [test])
        return all(self._test(name, value, kind, wanted) for kind, wanted in test.items())

    def _test(self, name: str, value: object, kind: str, wanted: Any) -> bool:
        match kind:
            case "written":
                return (self.option(name) is not None) is wanted
            case "set":
                return bool(value) is wanted
            case "truthy":
                return bool(self.raw(name)) is wanted
            case "not":
                return not _among(value, wanted)
            case "word":
                return any(word in wanted for word in words(value))
            case "no_word":
                return not any(word in wanted for word in words(value))
            case "matches":
                return re.search(wanted, str(value)) is not None
        raise ValueError(f"the settings table of {self.table.who} has an unknown test: {kind}")

    def firing(self, clauses: Sequence[Clause]) -> list[tuple[Clause, Option]]:
        """The first clause that holds for each key."""
        found: dict[str, tuple[Clause, Option]] = {}
        active = self.active
        for clause in clauses:
            if clause.at in found or not clause.covers(self.release) or not (active or clause.inactive):
                continue
            if (option := self.option(clause.at)) and self.holds(clause.when):
                found[clause.at] = (clause, option)
        return list(found.values())


def _among(value: object, choices: list[object]) -> bool:
    # True == 1 in Python, but not in a table.
    return any(type(value) is type(choice) and value == choice for choice in choices)
