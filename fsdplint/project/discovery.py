"""Lists the files of a project that fsdplint reads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from fsdplint.project.patterns import Patterns
from fsdplint.project.roots import SETTINGS_FILES, is_commons, is_within, settings_file
from fsdplint.project.settings import Settings
from fsdplint.project.text import decode

_KINDS = {
    ".py": "python",
    ".ipynb": "notebook",
    **dict.fromkeys((".yaml", ".yml", ".json"), "config"),
    **dict.fromkeys((".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".sub", ".pbs", ".job", ".mk"), "script"),
}
_NAMED = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", "justfile", "Justfile"), "script"),
    **dict.fromkeys(("pyproject.toml", "setup.cfg", "Pipfile", "pylock.toml", "pixi.toml"), "versions"),
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"), "versions"),
}
_REQUIREMENTS = re.compile(r"(?:requirements|constraints|\breqs)[^/\\]*(?:[/\\][^/\\]*)?\.(?:txt|in|lock)$", re.I)
_NEVER_SOURCE = re.compile(
    r"\.(git|hg|svn|tox|nox|venv|eggs|direnv|pixi|cache|hypothesis|hydra|ipynb_checkpoints|\w+_cache)"
    r"|__pycache__|__pypackages__|node_modules|(site|dist)-packages|lightning_logs|.*\.egg-info"
    r"|(offline-)?run-\d{8}_\d{6}-\w+"  # Weights & Biases keeps a copy of the code for each run
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def kind(path: str) -> str | None:
    """One of python, notebook, config, script and versions; None for a file that fsdplint does not read."""
    name = os.path.basename(path)
    suffix = name[name.rfind(".") :]
    if suffix in (".txt", ".in", ".lock") and _REQUIREMENTS.search(path):
        return "versions"
    return _NAMED.get(name) or _KINDS.get(suffix)


def discover(settings: Settings, extra_paths: Iterable[str] = ()) -> list[str]:
    """Absolute paths, sorted. `extra_paths` count even if git ignores them or they are not saved yet."""
    walk = _Walk(settings)
    named = [os.path.abspath(path) for path in extra_paths]
    # A loose script in the home folder may import its neighbours, but all else there is none of its business.
    is_loose = settings.file is None and settings.root not in named and is_commons(settings.root)
    walk.enter(settings.root, packages_only=is_loose)
    for path in named:
        if path in walk.files or path in walk.folders or is_excluded(settings, path):
            continue
        if os.path.isdir(path):
            walk.enter(path, forced=True)
        elif kind(path) and (os.path.isfile(path) or not os.path.exists(path)):
            walk.files.add(path)
    return sorted(walk.files)


def nested_roots(settings: Settings, top: str | None = None) -> list[str]:
    """The folders in this project, or under `top`, that have settings of their own and so are left out of it."""
    walk = _Walk(settings, folders_only=True)
    walk.enter(top or settings.root)
    return sorted(walk.nested)


def is_excluded(settings: Settings, path: str) -> bool:
    """Whether `exclude` covers `path`. That holds for named files too, so that a hook agrees with a full run."""
    return bool(settings.exclude) and Patterns(settings.root, settings.exclude).covers(
        path, is_folder=os.path.isdir(path)
    )


class _Walk:
    def __init__(self, settings: Settings, *, folders_only: bool = False) -> None:
        self.files: set[str] = set()
        self.folders: set[str] = set()
        self.nested: list[str] = []
        self._settings = settings
        self._folders_only = folders_only
        self._excluded = Patterns(settings.root, settings.exclude)

    def enter(self, top: str, *, forced: bool = False, packages_only: bool = False) -> None:
        inherited = () if forced or not self._settings.respect_gitignore else _ignores_from_above(top)
        pending = [(top, inherited)]
        while pending:
            folder, ignores = pending.pop()
            if folder == top or not packages_only or os.path.isfile(os.path.join(folder, "__init__.py")):
                pending.extend(self._visit(folder, ignores, is_top=folder == top))

    def _visit(
        self, folder: str, ignores: tuple[Patterns, ...], *, is_top: bool
    ) -> Iterator[tuple[str, tuple[Patterns, ...]]]:
        entries = _entries(folder)
        if not is_top and not self._belongs(folder, entries):
            return
        self.folders.add(folder)
        if ".gitignore" in entries and self._settings.respect_gitignore:
            ignores = (_read_ignores(folder, ".gitignore"), *ignores)
        for name, entry in entries.items():
            # Links to folders are not followed: they make loops, and often lead to huge data sets.
            if entry.is_dir(follow_symlinks=False):
                if not _NEVER_SOURCE.fullmatch(name) and not self._hidden(entry.path, ignores, is_folder=True):
                    yield entry.path, ignores
            elif not self._folders_only and _is_input(entry) and not self._hidden(entry.path, ignores, is_folder=False):
                self.files.add(entry.path)

    def _belongs(self, folder: str, entries: dict[str, os.DirEntry[str]]) -> bool:
        if any(marker in entries for marker in _ENVIRONMENT_MARKERS):
            return False
        if folder.endswith(os.path.join(os.sep + "build", "lib")) and "__init__.py" not in entries:
            return False  # setuptools' copy of the source
        if self._settings.nested_projects and any(name in entries for name in SETTINGS_FILES) and settings_file(folder):
            self.nested.append(folder)
            return False
        return True

    def _hidden(self, path: str, ignores: tuple[Patterns, ...], *, is_folder: bool) -> bool:
        if (
            self._excluded
            and is_within(path, self._settings.root)
            and self._excluded.verdict(path, is_folder=is_folder)
        ):
            return True
        for patterns in ignores:
            if (verdict := patterns.verdict(path, is_folder=is_folder)) is not None:
                return verdict
        return False


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        return {}


def _is_input(entry: os.DirEntry[str]) -> bool:
    # Emacs leaves `.#name` locks, and macOS `._name` forks, beside real files.
    if not kind(entry.path) or entry.name.startswith((".#", "._")):
        return False
    # A pipe would block the read. A broken link to code stays, so that it is reported as unchecked.
    return entry.is_file() if not entry.is_symlink() else os.path.isfile(entry.path) or _is_broken_code(entry.path)


def _is_broken_code(path: str) -> bool:
    return kind(path) == "python" and not os.path.exists(path)


def _read_ignores(folder: str, name: str) -> Patterns:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return Patterns(folder, decode(file.read(), "replace").splitlines())
    except OSError:
        return Patterns(folder, ())


def _ignores_from_above(root: str) -> tuple[Patterns, ...]:
    """The ignore files of the repository around `root`, nearest first."""
    found, folder = [], root
    while not os.path.exists(os.path.join(folder, ".git")):
        if os.path.dirname(folder) == folder:
            return ()
        folder = os.path.dirname(folder)
        found.append(_read_ignores(folder, ".gitignore"))
    found.append(_read_ignores(folder, os.path.join(".git", "info", "exclude")))
    # A project inside an ignored folder was asked for on purpose.
    return () if any(patterns.covers(root, is_folder=True) for patterns in found) else tuple(filter(None, found))
