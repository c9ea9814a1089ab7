"""A project's settings, from `[tool.fsdplint]` in pyproject.toml or from `.fsdplint.yaml`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from fsdplint.project.roots import find_root, settings_file
from fsdplint.project.text import decode, why_undecodable

SHARDINGS = ("ddp", "fsdp1", "fsdp2", "deepspeed")
SEVERITIES = ("error", "warning")
_LIBRARIES = (
    *("torch", "lightning", "pytorch-lightning", "lightning-fabric"),
    *("accelerate", "transformers", "peft", "deepspeed", "fairscale", "axolotl"),
)


class SettingsError(ValueError):
    """A setting or an option is wrong. The message names it."""


@dataclass(frozen=True)
class Settings:
    root: str  # absolute
    file: str | None = None  # where they were read
    select: tuple[str, ...] | None = None  # codes, their prefixes or "ALL"; None is every rule that is not opt-in
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()  # in the syntax of .gitignore, from the root
    respect_gitignore: bool = True
    fail_on: str = "error"
    baseline: str | None = None  # absolute
    sharding: str | None = None
    target_versions: Mapping[str, str] = field(default_factory=dict)
    models: Mapping[str, Any] = field(default_factory=dict)  # the user's library rows, as plain data
    check_tests: bool = False  # what pytest or unittest would collect is analysed too
    nested_projects: bool = True  # a folder with settings of its own is another project


def load_settings(
    start: str | os.PathLike[str], config: str | os.PathLike[str] | None = None, *, base: str | None = None
) -> Settings:
    """The settings of the project that holds `start`; `config` replaces its file, `base` the current folder."""
    root = find_root(os.fspath(start), base)
    file = os.path.abspath(config) if config else settings_file(root)
    if file is None:
        return Settings(root)
    try:
        values = _validate(_read(file))
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None
    if "baseline" in values:
        values["baseline"] = os.path.normpath(os.path.join(root, values["baseline"]))
    return Settings(root, file, nested_projects=not config, **values)


def selectors(value: object) -> tuple[str, ...]:
    """Rule names, codes and code prefixes, as codes and prefixes."""
    from fsdplint_rules import catalogue

    codes = {name: code for code, name in catalogue.names().items()}
    chosen = []
    for word in (word for text in _texts(value) for word in text.replace(",", " ").split()):
        if code := codes.get(word.lower().replace("_", "-")):
            chosen.append(code)
        elif word.upper() == "ALL" or any(code.startswith(word.upper()) for code in codes.values()):
            chosen.append(word.upper())
        else:
            raise SettingsError(unknown_rule(word))
    return tuple(chosen)


def unknown_rule(word: str) -> str:
    from fsdplint_rules import catalogue

    names = catalogue.names().values()
    return f"no rule is called {word!r}{_hint(word, names) or '.'} `fsdplint rules` lists them."


def target_versions(value: object) -> dict[str, str]:
    """Versions by package, from a table or from pins such as `lightning==2.0.8`."""
    from packaging.version import InvalidVersion, Version

    pairs = value.items() if isinstance(value, dict) else map(_pin, _texts(value))
    versions: dict[str, str] = {}
    for package, version in pairs:
        if not isinstance(version, str):
            raise SettingsError(f"put the version of {package} in quotes: as a number, 2.10 is 2.1")
        try:
            versions[_package(str(package))] = str(Version(version.strip().removeprefix("==")))
        except InvalidVersion:
            raise SettingsError(f"{version!r} is not one version of {package}, such as 2.0.8") from None
    return versions


def patterns(value: object) -> tuple[str, ...]:
    from fsdplint.project.patterns import Patterns

    found = tuple(re.sub(r"^\./", "/", text.strip()) for text in _texts(value))
    for pattern in found:
        if re.search(r"\\[\w.]", pattern):
            raise SettingsError(f"write {pattern!r} with forward slashes")
        if not Patterns.is_valid(pattern):
            raise SettingsError(f"{pattern!r} is not a pattern in the syntax of .gitignore")
    return found


def _read(file: str) -> object:
    try:
        with open(file, "rb") as stream:
            data = stream.read()
    except OSError as error:
        raise SettingsError(error.strerror) from None
    try:
        return _parse_toml(data, file) if file.lower().endswith(".toml") else _parse_yaml(data)
    except RecursionError:
        raise SettingsError("it is nested too deeply") from None


def _parse_toml(data: bytes, file: str) -> object:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        document = tomllib.loads(decode(data, "strict"))
    except UnicodeDecodeError as error:
        raise SettingsError(why_undecodable(error)) from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"not valid TOML: {error}") from None
    if "tool" in document or os.path.basename(file) == "pyproject.toml":
        return _table(document.get("tool", {})).get("fsdplint")
    return document


def _parse_yaml(data: bytes) -> object:
    from fsdplint.project.strict_yaml import parse

    try:
        return parse(data)
    except ValueError as error:
        raise SettingsError(f"not valid YAML: {error}") from None


def _validate(document: object) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in _table({} if document is None else document).items():
        name = key.replace("_", "-")
        if name not in _READERS:
            raise SettingsError(f"unknown setting {key!r}{_hint(name, _READERS) or '. Known: ' + ', '.join(_READERS)}")
        if name.replace("-", "_") in values:
            raise SettingsError(f"{name} is set twice")
        try:
            if value is not None:
                values[name.replace("-", "_")] = _READERS[name](value)
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None
    return values


def _hint(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=likeness)
    return f"; did you mean {close[0]!r}?" if close else ""


def _table(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SettingsError(f"expected a table of keys and values, found {value!r:.60}")
    return {str(key): item for key, item in value.items()}


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise SettingsError(f"expected text, found {value!r:.60}")
    return value


def _texts(value: object) -> list[str]:
    return [_text(item) for item in value] if isinstance(value, list | tuple) else [_text(value)]


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise SettingsError(f"expected true or false, found {value!r:.60}")
    return value


def _one_of(allowed: tuple[str, ...]) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = str(value).strip().lower()
        if word not in allowed:
            raise SettingsError(f"expected one of {', '.join(allowed)}, found {value!r:.60}")
        return word

    return read


def _package(text: str) -> str:
    """Any package may be pinned, but a slip in the name of one that matters would pass unseen."""
    name = re.sub(r"[-_.]+", "-", text.strip()).lower()
    if name not in _LIBRARIES and not name.startswith("torch") and (hint := _hint(name, _LIBRARIES, 0.8)):
        raise SettingsError(f"unknown library {text!r}{hint}")
    return name


def _pin(text: str) -> tuple[str, str]:
    package, equals, version = text.partition("==")
    if not equals or not package.strip():
        raise SettingsError(f"write {text!r} as PACKAGE==VERSION, such as lightning==2.0.8")
    return package.strip(), version


def _per_file(value: object) -> dict[str, tuple[str, ...]]:
    return {patterns(pattern)[0]: selectors(rules) for pattern, rules in _table(value).items()}


def _models(value: object) -> dict[str, Any]:
    from fsdplint_rules.library import ModelError, validated

    rows = dict(_rows(_table(value)))
    try:
        validated(rows)
    except ModelError as error:
        raise SettingsError(str(error)) from None
    return rows


def _rows(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML makes nested tables of a dotted name that has no quotes."""
    for name, fields in table.items():
        if isinstance(fields, dict) and fields and all(isinstance(item, dict) for item in fields.values()):
            yield from _rows(fields, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", fields


_READERS: Mapping[str, Callable[[object], object]] = {
    "select": selectors,
    "extend-select": selectors,
    "ignore": selectors,
    "per-file-ignores": _per_file,
    "exclude": patterns,
    "respect-gitignore": _flag,
    "fail-on": _one_of(SEVERITIES),
    "baseline": _text,
    "sharding": _one_of(SHARDINGS),
    "target-versions": target_versions,
    "models": _models,
    "check-tests": _flag,
}
