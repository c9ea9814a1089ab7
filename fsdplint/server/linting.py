"""Lints the open buffers. Everything here runs on one worker thread, and knows nothing of the protocol."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fsdplint.diagnostics import Diagnostic
from fsdplint.fixing.apply import Fixed
from fsdplint.project.documents import Documents
from fsdplint.project.roots import find_root, is_within
from fsdplint.project.settings import Settings, SettingsError, load_settings
from fsdplint.server.buffers import Buffer
from fsdplint.server.projects import Project, settings_inputs, stamps

_log = logging.getLogger(__name__)


@dataclass
class Snapshot:
    """The findings for one state of the editor."""

    buffers: Mapping[str, Buffer] = field(default_factory=dict)  # by file
    analysed: dict[str, Buffer] = field(default_factory=dict)  # the last text that parsed stands in for a broken one
    findings: dict[str, list[Diagnostic]] = field(default_factory=dict)  # by file, open or not
    complaints: list[str] = field(default_factory=list)  # bad settings, and faults of the linter
    groups: list[tuple[Project, list[str]]] = field(default_factory=list)  # with the open files of each
    _fixes: dict[Diagnostic | str, Fixed] = field(default_factory=dict)
    _repairable: dict[str, list[Diagnostic]] = field(default_factory=dict)

    @property
    def overlay(self) -> dict[str, bytes]:
        return {file: buffer.data for file, buffer in self.analysed.items()}

    def is_stale(self, file: str) -> bool:
        return file in self.buffers and self.analysed[file].text != self.buffers[file].text

    def with_repairs(self, file: str) -> list[Diagnostic]:
        """The findings in an open file. Repairs are slow to build, so they wait until the editor asks for actions."""
        if file not in self._repairable:
            groups = [group for group in self.groups if file in group[1] and self.findings.get(file)]
            self._repairable[file] = [
                each
                for project, files in groups
                for each in project.shown(project.check(files, self.overlay, fixes=True), files, self.overlay)
                if each.file == file
            ]
        return self._repairable[file]

    def fix(self, file: str, diagnostic: Diagnostic | None = None) -> Fixed:
        """The result of one repair, or of all safe ones in the open `file`. Editors ask at every cursor move."""
        target = diagnostic or file
        if target not in self._fixes:
            project, files = next(group for group in self.groups if file in group[1])
            self._fixes[target] = project.fix(files, self.overlay, target)
        return self._fixes[target]


class Linter:
    def __init__(self) -> None:
        self._projects: dict[str, tuple[Project, object, str | None]] = {}  # with the settings' stamps, and complaint
        self._last_good: dict[str, Buffer] = {}

    def lint(self, buffers: Mapping[str, Buffer], folders: Sequence[str]) -> Snapshot:
        self._last_good = {
            file: good
            for file, buffer in buffers.items()
            if (good := self._last_good.get(file) if buffer.is_broken else buffer)
        }
        snapshot = Snapshot(buffers, {**buffers, **self._last_good})
        by_root: dict[str, list[str]] = defaultdict(list)
        for file in sorted(buffers):
            by_root[find_root(file, _base(file, folders))].append(file)
        for root, files in by_root.items():
            try:
                project = self._project(root, files[0], _base(files[0], folders), snapshot)
                self._lint_project(project, files, snapshot)
            except Exception as error:  # a fault of the linter must not end the server, or stop other projects
                _log.exception("could not check %s", root)
                snapshot.complaints.append(f"internal fault while checking {root}: {error!r}")
                self._projects.pop(root, None)
        return snapshot

    def _lint_project(self, project: Project, files: list[str], snapshot: Snapshot) -> None:
        found = project.check(files, snapshot.overlay)
        snapshot.groups.append((project, files))
        for diagnostic in project.shown(found, files, snapshot.overlay):
            snapshot.findings.setdefault(diagnostic.file, []).append(diagnostic)

    def _project(self, root: str, start: str, base: str, snapshot: Snapshot) -> Project:
        """Bad settings leave the last good ones in force, or the defaults."""
        project, stamp, complaint = self._projects.get(root) or (None, None, None)
        if project is None or complaint or stamp != stamps(settings_inputs(project.settings)):
            try:
                settings = load_settings(start, base=base)
                stamp = stamps(settings_inputs(settings))
                project, complaint = Project(settings), None
            except SettingsError as error:
                project, complaint = project or Project(Settings(root)), str(error)
            self._projects[root] = project, stamp, complaint
        snapshot.complaints += [complaint] if complaint else []
        return project


def disk_state(snapshot: Snapshot) -> object:
    return stamps(file for project, _ in snapshot.groups for file in project.inputs())


def saved_text(file: str) -> str:
    document = Documents().get(file)
    return document.text if document else ""


def _base(file: str, folders: Sequence[str]) -> str:
    """The folder that someone who checked `file` from a terminal would be in."""
    return max((folder for folder in folders if is_within(file, folder)), key=len, default=os.path.dirname(file))
