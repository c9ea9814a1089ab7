"""One project's linter, kept between keystrokes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from fsdplint.diagnostics import Diagnostic
from fsdplint.engine import Checker
from fsdplint.fixing.apply import Fixed, Overlay, fix_all
from fsdplint.project.discovery import discover, is_excluded, kind
from fsdplint.project.documents import Documents
from fsdplint.project.roots import SETTINGS_FILES
from fsdplint.project.settings import Settings
from fsdplint.reports.baseline import Baseline
from fsdplint.reports.selection import visible


class Project:
    """Raises SettingsError for a baseline that cannot be read."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._baseline = Baseline.read(settings.baseline) if settings.baseline else None
        # The server has threads, and forking workers beside them is not safe.
        self._checker = Checker(settings, jobs=1)

    def check(self, files: Sequence[str], overlay: Overlay, *, fixes: bool = False) -> Sequence[Diagnostic]:
        """Every finding that lies in `files` or leads through them, selected or not."""
        return self._checker.check(files, overlay, fixes=fixes).diagnostics

    def shown(self, found: Iterable[Diagnostic], files: Sequence[str], overlay: Overlay) -> list[Diagnostic]:
        documents = Documents(overlay)
        audited = [file for file in files if not is_excluded(self.settings, file)]
        selected = visible(found, self.settings, documents, audited)
        return self._baseline.new(selected, documents) if self._baseline else selected

    def fix(self, files: Sequence[str], overlay: Overlay, target: Diagnostic | str) -> Fixed:
        """Tries, in memory, the repair of one finding or all safe repairs in one file."""

        def chosen(found: Sequence[Diagnostic], fixed: Mapping[str, bytes]) -> list[Diagnostic]:
            if isinstance(target, Diagnostic):
                return [] if fixed else [target]
            return [each for each in self.shown(found, files, {**overlay, **fixed}) if each.file == target]

        return fix_all(
            # As on the command line, a new finding counts in whichever file it is.
            lambda fixed: self.check([self.settings.root, *files], {**overlay, **fixed}, fixes=isinstance(target, str)),
            unsafe=isinstance(target, Diagnostic),
            visible=chosen,
            read=Documents(overlay).data,
            editable=lambda file: kind(file) != "notebook" and not is_excluded(self.settings, file),
        )

    def inputs(self) -> list[str]:
        """The files on disk that its findings depend on."""
        return [*discover(self.settings), *settings_inputs(self.settings)]


def settings_inputs(settings: Settings) -> list[str]:
    files = [os.path.join(settings.root, name) for name in (*SETTINGS_FILES, ".gitignore")]
    return [*files, settings.baseline] if settings.baseline else files


def stamps(files: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Differs whenever one of the files has changed, come or gone."""
    found: dict[str, tuple[int, ...]] = {}
    for file in files:
        try:
            status = os.stat(file)
        except OSError:
            continue
        found[file] = status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return found
