"""The way into the engine. When nothing has changed it answers from the cache, and imports none of the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from fsdplint.engine import records
from fsdplint.engine.collector import collector_paused
from fsdplint.engine.contents import Contents, Stamps, digest_of
from fsdplint.engine.results import SKIPPED, Report, Sighted
from fsdplint.engine.schedule import Progress, Schedule
from fsdplint.engine.scope import Scope
from fsdplint.engine.store import Store
from fsdplint.project.discovery import discover
from fsdplint.project.roots import is_within
from fsdplint.project.settings import Settings
from fsdplint.syntax.stack import on_big_stack

if TYPE_CHECKING:
    from fsdplint.engine.pipeline import Pipeline

Paths = Iterable[str | os.PathLike[str]]
Overlay = Mapping[str, bytes]  # by absolute path, what stands in for the disk

_ATTEMPTS = 3  # while files change under a check


class Checker:
    """Checks one project, again and again, on one thread at a time.

    `cache` says whether to keep results on disk, or in which folder. `jobs` is a number of processes; by default, as
    many as pay off.
    """

    def __init__(
        self, settings: Settings, cache: bool | str | os.PathLike[str] = True, jobs: int | None = None
    ) -> None:
        self.settings = settings
        self._jobs = jobs
        self._store = Store(_cache_folder(cache, settings.root), settings.root)
        self._stamps: Stamps = self._store.load("stamps") or {}
        self._pipeline: Pipeline | None = None
        self._state: str | None = None  # stands for all that the last check of the files on disk read

    def check(
        self, paths: Paths, overlay: Overlay | None = None, progress: Progress | None = None, *, fixes: bool = True
    ) -> Report:
        """Those findings of the whole project that lie under `paths`, or that name such a file as related.

        Without `fixes`, none has a repair. In a long function, that can cost more than the analysis.
        """
        # Unsaved text changes with each key, and is not worth writing down. The rest of the project is, once.
        scope, saving = Scope(paths), not overlay or self._pipeline is None
        self._state = self._state if overlay else None
        with collector_paused():
            files = self._discover(scope, overlay)
            key = self._report_key(scope, files, fixes)
            for _ in range(_ATTEMPTS):
                contents = Contents(overlay, self._stamps)
                if not overlay and (stored := self._stored_report(key, contents)):
                    return stored
                report = on_big_stack(partial(self._update(files, contents, progress, scope).report, scope, fixes))
                self._keep_stamps(contents, saving=saving)
                if not contents.moved:
                    break
            if saving:
                self._save(key, report, contents, whole=not overlay)
            return report

    def remembered(self, question: str, work: Callable[[], list[bool]]) -> list[bool]:
        """An answer that follows from the files as they were last checked on disk. It is kept until one changes."""
        if self._state is None:
            return work()
        key, stored = digest_of(self._state + question), self._store.load("answer")
        if not stored or stored["key"] != key:
            stored = {"key": key, "answer": work()}
            self._store.save("answer", stored)
        return list(stored["answer"])

    def sites(self, paths: Paths, overlay: Overlay | None = None, progress: Progress | None = None) -> list[Sighted]:
        """Every wrap, save and load under `paths`, and then each file that was skipped."""
        scope, contents = Scope(paths), Contents(overlay, self._stamps)
        with collector_paused():
            pipeline = self._update(self._discover(scope, overlay), contents, progress, scope)
            pipeline.save()
            return on_big_stack(pipeline.sites) + [
                Sighted(each.file, each.span, SKIPPED, each.reason, "") for each in pipeline.skipped
            ]

    def _discover(self, scope: Scope, overlay: Overlay | None) -> list[str]:
        unsaved = [file for file in overlay or () if is_within(file, self.settings.root) and not os.path.exists(file)]
        return discover(self.settings, [*sorted(scope.paths), *unsaved])

    def _report_key(self, scope: Scope, files: list[str], fixes: bool) -> str:
        settings = self.settings
        return digest_of(
            repr(
                (
                    sorted(scope.paths),
                    files,
                    fixes,
                    settings.sharding,
                    settings.target_versions,
                    settings.models,
                    settings.check_tests,
                    (settings.select, settings.extend_select, settings.ignore),
                )
            )
        )

    def _stored_report(self, key: str, contents: Contents) -> Report | None:
        stored = self._store.load("report")
        if not stored or stored["key"] != key or not contents.unchanged(stored["reads"]):
            return None
        self._keep_stamps(contents, saving=True)
        self._state = _state(key, stored["reads"])
        report: Report = records.loads(stored["report"])
        return report

    def _update(self, files: list[str], contents: Contents, progress: Progress | None, scope: Scope) -> Pipeline:
        from fsdplint.engine.pipeline import Pipeline

        self._pipeline = self._pipeline or Pipeline(self.settings, self._store)
        self._pipeline.update(files, contents, Schedule(self._jobs, progress), scope)
        return self._pipeline

    def _keep_stamps(self, contents: Contents, *, saving: bool) -> None:
        if saving and contents.stamps != self._stamps:
            self._store.save("stamps", contents.stamps)
        self._stamps = contents.stamps

    def _save(self, key: str, report: Report, contents: Contents, *, whole: bool) -> None:
        if self._store and self._pipeline and not contents.moved:
            self._pipeline.save()
            if whole and all(problem.lasting for problem in self._pipeline.problems):
                self._store.save("report", {"key": key, "reads": contents.seen, "report": records.dumps(report)})
                self._state = _state(key, contents.seen)


def _state(key: str, reads: Mapping[str, str]) -> str:
    return digest_of(repr((key, sorted(reads.items()))))


def _cache_folder(cache: bool | str | os.PathLike[str], root: str) -> str | None:
    if cache is True:
        cache = os.environ.get("FSDPLINT_CACHE_DIR") or os.path.join(root, ".fsdplint_cache")
    return os.path.abspath(cache) if cache else None
