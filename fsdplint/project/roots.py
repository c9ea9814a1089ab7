"""Finds the project that a path belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from fsdplint.project.text import decode

SETTINGS_FILES = (".fsdplint.yaml", ".fsdplint.yml", "pyproject.toml")
_MARKERS = (".git", ".hg", "pyproject.toml", "setup.py", "setup.cfg")
# Folders such as docs/ hold these too, so they count only where nothing better is found.
_WEAK_MARKERS = ("requirements.txt", "environment.yml", "environment.yaml", "Pipfile")
_OUR_TABLE = re.compile(
    r"""^[ \t]*
    (?: (?:\[+[ \t]*)?["']?tool["']?[ \t]*\. | \[[ \t]*tool[ \t]*\](?:.*\n(?![ \t]*\[))+? )
    [ \t]*["']?fsdplint(?![\w-])""",
    re.M | re.X,
)


def settings_file(folder: str) -> str | None:
    """The file in `folder` that holds fsdplint's settings."""
    for name in SETTINGS_FILES:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and (name != "pyproject.toml" or _has_our_table(path)):
            return path
    return None


def find_root(start: str, base: str | None = None) -> str:
    """The root of the project of `start`, for someone who works in `base` (by default the current folder)."""
    start, base = os.path.abspath(start), os.path.abspath(base or os.curdir)
    is_folder = os.path.isdir(start)
    folder = start if is_folder else os.path.dirname(start)
    above = list(_upwards(folder))
    for candidate in above:
        if settings_file(candidate):
            return candidate
    above = [candidate for candidate in above if not is_commons(candidate)]
    for markers in (_MARKERS, _WEAK_MARKERS):
        marked = [candidate for candidate in above if _holds(candidate, markers)]
        if marked:
            # From the top of a monorepo, one file must be judged as it is in a check of the whole.
            return base if base in marked else marked[0]
    if base in above and (not is_folder or _holds_python(base)):
        return base
    return _outside_packages(folder)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _has_our_table(path: str) -> bool:
    # No parse: a broken pyproject.toml that is not about us must not stop a check.
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return False
    return _OUR_TABLE.search(decode(data, "replace").replace("\r", "\n")) is not None


def _upwards(folder: str) -> Iterator[str]:
    """`folder` and its parents, as far as the top of its repository."""
    while True:
        yield folder
        parent = os.path.dirname(folder)
        if parent == folder or _holds(folder, (".git", ".hg")):
            return
        folder = parent


def is_commons(folder: str) -> bool:
    """Whether `folder` holds many unrelated things, so that a stray marker in it means nothing."""
    temporary = (os.environ.get(name) for name in ("TMPDIR", "TEMP"))
    return folder in (os.path.dirname(folder), os.path.expanduser("~"), "/tmp", "/private/tmp", *temporary)


def _holds(folder: str, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def _holds_python(folder: str) -> bool:
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return any(name == "src" or name.endswith(".py") or _is_package(os.path.join(folder, name)) for name in names)


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def _outside_packages(folder: str) -> str:
    """The folder from which the package around `folder` is imported."""
    while _is_package(folder) and not is_commons(os.path.dirname(folder)):
        if os.path.basename(os.path.dirname(folder)) in ("site-packages", "dist-packages"):
            break
        folder = os.path.dirname(folder)
    return folder
