"""The library versions that a project declares. The environment is never asked, so every machine agrees."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from fsdplint.configs import declarations
from fsdplint.configs.files import Files

Declared = dict[str, SpecifierSet]
# Packages that ship the same code under another name.
_SAME = {"pytorch-lightning": "lightning", "lightning-fabric": "lightning", "pytorch": "torch"}


class Versions:
    def __init__(self, files: Files, stated: Mapping[str, str]) -> None:
        self._files = files
        self._stated = _by_library((name, f"=={version}") for name, version in stated.items())
        self._parsed: dict[str, Declared] = {}
        self._by_folder: dict[str, Declared] = {}

    @functools.cached_property
    def _sources(self) -> dict[str, list[str]]:
        """Each folder's files, most binding first. A folder without code, such as `envs/`, speaks for its parent."""
        files = self._files
        found = [*files.of("versions"), *filter(self._is_conda, files.of("config"))]
        sources: dict[str, list[str]] = {}
        for file in sorted(found, key=lambda file: (file.count(os.sep), declarations.rank(file))):
            above = files.folders_up(os.path.dirname(file))
            owner = next((folder for folder in above if folder in files.code_folders), files.root)
            sources.setdefault(owner, []).append(file)
        return sources

    def _is_conda(self, file: str) -> bool:
        return not file.endswith(".json") and declarations.CONDA.search(self._files.text(file)) is not None

    def _declared(self, file: str) -> Declared:
        if file not in self._parsed:
            self._parsed[file] = _by_library(declarations.read(file, self._files))
        return self._parsed[file]

    def at(self, folder: str) -> Declared:
        """The nearest declaration of each library holds; a pin further off narrows a range that allows it."""
        if folder not in self._by_folder:
            found: Declared = {}
            for above in self._files.folders_up(folder):
                for file in self._sources.get(above, ()):
                    for name, allowed in self._declared(file).items():
                        pin, nearer = _pin(allowed), found.get(name)
                        if nearer is None or (pin and not _pin(nearer) and nearer.contains(pin, prereleases=True)):
                            found[name] = allowed
            self._by_folder[folder] = found | self._stated
        return self._by_folder[folder]


def _pin(allowed: SpecifierSet) -> Version | None:
    exact = [clause.version for clause in allowed if clause.operator == "==" and "*" not in clause.version]
    return Version(exact[0]) if exact else None


def _by_library(pairs: Iterable[tuple[str, str]]) -> Declared:
    found: dict[str, list[SpecifierSet]] = {}
    for name, text in pairs:
        try:
            allowed = SpecifierSet(text)
        except InvalidSpecifier:
            continue
        pin = _pin(allowed)
        if len(allowed):
            found.setdefault(canonicalize_name(name), []).append(SpecifierSet(f"=={pin.public}") if pin else allowed)
    declared = {name: _either(choices) for name, choices in found.items()}
    for other, name in _SAME.items():
        if other in declared:
            declared.setdefault(name, declared[other])
    return declared


def _either(choices: list[SpecifierSet]) -> SpecifierSet:
    """One file can pin a version per platform or extra: the range between them holds for all."""
    pins = sorted({pin for allowed in choices if (pin := _pin(allowed))})
    if len(pins) > 1:
        return SpecifierSet(f">={pins[0]},<={pins[-1]}")
    return SpecifierSet(f"=={pins[0]}") if pins else choices[0]
