"""Sorts the paths of a command line into the projects that they belong to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import click

from fsdplint.cli import terminal
from fsdplint.cli.options import Options
from fsdplint.project.discovery import kind, nested_roots
from fsdplint.project.roots import find_root
from fsdplint.project.settings import Settings, load_settings


@dataclass(frozen=True)
class Project:
    settings: Settings
    paths: list[str]  # absolute


def existing_paths(options: Options) -> list[str]:
    for path in options.paths:
        if not os.path.lexists(path):
            raise click.UsageError(f"{path!r} is no file or folder{_command_hint(path)}")
        if not os.path.isdir(path) and kind(os.path.abspath(path)) is None:
            terminal.complain(f"{path} is skipped: it is not a kind of file that fsdplint reads", "warning")
    return list(dict.fromkeys(map(os.path.abspath, options.paths or (os.curdir,))))


def projects(paths: Sequence[str], options: Options) -> list[Project]:
    """Outer projects come before those inside them."""
    found: dict[str, Project] = {}
    roots: dict[tuple[str, bool], str] = {}  # a hook names many files of one folder
    pending, seen = list(reversed(paths)), set(paths)
    while pending:
        path = pending.pop()
        is_folder = os.path.isdir(path)
        key = (path if is_folder else os.path.dirname(path), is_folder)
        root = roots[key] = roots.get(key) or find_root(path)
        if root not in found:
            found[root] = Project(options.over(load_settings(path, options.config)), [])
        found[root].paths.append(path)
        if is_folder:
            nested = set(nested_roots(found[root].settings, path)) - seen
            seen |= nested
            pending.extend(nested)
    return [found[root] for root in sorted(found)]


def _command_hint(word: str) -> str:
    import difflib

    context = click.get_current_context().find_root()
    commands = context.command.list_commands(context) if isinstance(context.command, click.Group) else []
    close = difflib.get_close_matches(word, commands, n=1, cutoff=0.75)
    return f"; did you mean `fsdplint {close[0]}`?" if close else ""
