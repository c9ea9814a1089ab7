"""The command line's options, and how they change a project's settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from fsdplint.project.roots import is_within
from fsdplint.project.settings import Settings, SettingsError, patterns, selectors, target_versions

_T = TypeVar("_T")


@dataclass(frozen=True)
class Options:
    paths: tuple[str, ...]
    output_format: str
    config: str | None
    exclude: tuple[str, ...]
    target_version: tuple[str, ...]
    sharding: str | None
    no_cache: bool
    jobs: int | None
    fix: bool = False
    unsafe_fixes: bool = False
    diff: bool = False
    select: tuple[str, ...] = ()
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    fail_on: str | None = None
    baseline: str | None = None
    update_baseline: bool = False
    output_file: str | None = None
    stdin_filename: str | None = None

    def over(self, settings: Settings) -> Settings:
        versions = _read("--target-version", target_versions, _items(self.target_version)) or {}
        excluded = tuple(pattern for text in _items(self.exclude) for pattern in _from_root(text, settings.root))
        return replace(
            self._with_selection(settings),
            exclude=(*settings.exclude, *(_read("--exclude", patterns, excluded) or ())),
            target_versions={**settings.target_versions, **versions},
            sharding=self.sharding or settings.sharding,
            fail_on=self.fail_on or settings.fail_on,
            baseline=os.path.abspath(self.baseline) if self.baseline else settings.baseline,
        )

    def _with_selection(self, settings: Settings) -> Settings:
        """What the command line says of a rule outweighs the settings, however specific those are."""
        added = _read("--extend-select", selectors, self.extend_select) or ()
        ignored = _read("--ignore", selectors, self.ignore) or ()
        if self.select:
            selected = _read("--select", selectors, self.select)
            if not selected:
                raise SettingsError("--select: it names no rule")
            return replace(settings, select=selected, extend_select=added, ignore=ignored)
        return replace(
            settings,
            select=settings.select and _outside(settings.select, ignored),
            extend_select=(*_outside(settings.extend_select, ignored), *added),
            ignore=(*_outside(settings.ignore, added), *ignored),
        )


def _read(option: str, reader: Callable[[object], _T], values: tuple[str, ...]) -> _T | None:
    try:
        return reader(values) if values else None
    except SettingsError as error:
        raise SettingsError(f"{option}: {error}") from None


def _items(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item.strip() for value in values for item in value.split(",") if item.strip())


def _outside(chosen: tuple[str, ...], prefixes: tuple[str, ...]) -> tuple[str, ...]:
    return () if "ALL" in prefixes else tuple(selector for selector in chosen if not selector.startswith(prefixes))


def _from_root(pattern: str, root: str) -> Iterator[str]:
    """A shell completes paths from the current folder, but patterns start from the project's root."""
    pattern = pattern.replace(os.sep, "/")
    path = os.path.abspath(pattern)
    is_path = "/" in pattern.rstrip("/") and not pattern.startswith(("**", "!")) and is_within(path, root)
    if is_path or path == root:
        yield "/" + ("*" if path == root else os.path.relpath(path, root).replace(os.sep, "/"))
    if not is_path or not is_within(os.getcwd(), root):
        yield pattern
