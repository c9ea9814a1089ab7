"""The formats in which a project names its dependencies, each read as pairs of a name and a version specifier."""

from __future__ import annotations

import configparser
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from fsdplint.configs.files import Files
from fsdplint.configs.options import child, constant
from fsdplint_rules.facts import Option

Pairs = Iterator[tuple[str, str]]
CONDA = re.compile(r"(?:^|[\r\n])dependencies *:")
_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_LOCKED = re.compile(r'\[\[packages?\]\]\s+name = "([^"]+)"\s+version = "([^"]+)"')
_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?\s*\(?((?:\s*,?\s*[<>=!~]=?=?\s*[\w.*+!]+)+)")
_INCLUDE = re.compile(r"\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_CONDA_SPEC = re.compile(r"(?:.*::)?([\w.-]+)(?:\s*=\s*|\s+)(\d[\w.]*?)\.?\*?(?:[= ].*)?")
_POETRY = re.compile(r"([\^~]?)\s*(\d+(?:\.\d+)*)([\w.*+]*)")


def rank(file: str) -> int:
    """Lower is more binding."""
    name = os.path.basename(file)
    if name in _LOCKS or name.endswith(".lock"):
        return 0
    return 1 if name == "requirements.txt" else 3 if name.endswith((".txt", ".in")) else 2


def read(file: str, files: Files) -> Pairs:
    """A file that is broken, or of another shape, declares what was read before the fault."""
    name, text = os.path.basename(file), files.text(file)
    try:
        if name in _LOCKS:
            yield from ((package, f"=={version}") for package, version in _LOCKED.findall(text))
        elif name == "Pipfile.lock":
            yield from _table(json.loads(text)["default"])
        elif name.endswith(".toml") or name == "Pipfile":
            yield from _toml(text)
        elif name == "setup.cfg":
            yield from _setup_cfg(text)
        elif name.endswith((".yaml", ".yml")):
            yield from _conda(constant(child(files.document(file), "dependencies")))
        else:
            yield from _requirements_file(file, files, set())
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, configparser.Error):
        return


def _requirements(lines: Iterable[object]) -> Pairs:
    for line in lines:
        if isinstance(line, str) and (match := _REQUIREMENT.match(line)):
            yield match[1], match[2]


def _requirements_file(file: str, files: Files, seen: set[str]) -> Pairs:
    seen.add(file)
    lines = files.text(file).splitlines()
    yield from _requirements(lines)
    for match in filter(None, map(_INCLUDE.match, lines)):
        included = os.path.normpath(os.path.join(os.path.dirname(file), match[1]))
        if included in files and included not in seen:
            yield from _requirements_file(included, files, seen)


def _toml(text: str) -> Pairs:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    document = tomllib.loads(text)
    project, tool = document.get("project", {}), document.get("tool", {})
    yield from _requirements(project.get("dependencies", ()))
    for group in (*project.get("optional-dependencies", {}).values(), *document.get("dependency-groups", {}).values()):
        yield from _requirements(group)
    poetry = tool.get("poetry", {})
    for owner in (poetry, *poetry.get("group", {}).values(), tool.get("pixi", {}), document):
        for key in ("dependencies", "pypi-dependencies", "packages"):
            if isinstance(owner.get(key), dict):
                yield from _table(owner[key])


def _table(dependencies: dict[str, Any]) -> Pairs:
    """As Poetry, Pipenv and pixi write them."""
    for name, entry in dependencies.items():
        for choice in entry if isinstance(entry, list) else [entry]:
            constraint = choice.get("version") if isinstance(choice, dict) else choice
            if isinstance(constraint, str):
                yield name, ",".join(_poetry_clause(clause.strip()) for clause in constraint.split(","))


def _poetry_clause(clause: str) -> str:
    match = _POETRY.fullmatch(clause)
    if match is None:
        return clause
    if not match[1]:
        return f"=={clause}"
    numbers = [int(number) for number in match[2].split(".")]
    leading = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
    free = leading if match[1] == "^" else min(1, len(numbers) - 1)
    return f">={match[2]},<{'.'.join(map(str, [*numbers[:free], numbers[free] + 1]))}"


def _setup_cfg(text: str) -> Pairs:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string("\n".join(text.splitlines()))
    yield from _requirements(parser.get("options", "install_requires", fallback="").splitlines())
    if parser.has_section("options.extras_require"):
        for extra in parser["options.extras_require"].values():
            yield from _requirements(extra.splitlines())


def _conda(dependencies: object) -> Pairs:
    for entry in dependencies if isinstance(dependencies, tuple) else ():
        if isinstance(entry, Option):
            pip = constant(child(entry, "pip"))
            yield from _requirements(pip if isinstance(pip, tuple) else ())
        elif match := _CONDA_SPEC.fullmatch(str(entry)):
            # To conda, `=2.1` means any 2.1.x.
            yield match[1], f"=={match[2]}" if match[2].count(".") > 1 else f"=={match[2]}.*"
        else:
            yield from _requirements([str(entry).rpartition("::")[2]])
