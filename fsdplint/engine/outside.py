"""What files other than Python say. They are parsed again only if one of them changed, or the analysis asks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fsdplint.engine import records
from fsdplint.engine.contents import Contents, digest_of
from fsdplint.engine.faults import Problem, problem_from
from fsdplint.engine.store import Store
from fsdplint.project.settings import Settings
from fsdplint_rules.findings import Verdict

if TYPE_CHECKING:
    from fsdplint.configs import Evidence


class Outside:
    """Stands in for `Evidence`, which it builds on first use. `reads` has the digest of each file that that read."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.reads: dict[str, str] = {}
        self._settings = settings
        self._store = store
        self._files: Sequence[str] = ()
        self._key = ""
        self._contents = Contents()
        self._built: Evidence | None = None
        self._summary: dict[str, Any] = {}
        self._unsaved = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._evidence(), name)

    def update(self, files: Sequence[str], contents: Contents) -> None:
        self._files, self._contents = files, contents
        self._key = digest_of(repr((files, self._settings.sharding, self._settings.target_versions)))
        self._summary = self._summary or self._store.load("outside") or {}
        if self._summary.get("key") == self._key and contents.unchanged(self._summary["reads"]):
            self.reads = self._summary["reads"]
        else:
            self._built, self._summary, self.reads = None, {}, {}

    def summarise(self) -> tuple[str, list[Verdict], list[Problem]]:
        """The evidence's fingerprint, the findings in config files, and the files that could not be read."""
        if not self._summary:
            evidence = self._evidence()
            found = records.dumps((evidence.fingerprint, *_judge_configs(evidence)))
            self._summary, self._unsaved = {"key": self._key, "reads": self.reads, "found": found}, True
        summary: tuple[str, list[Verdict], list[Problem]] = records.loads(self._summary["found"])
        return summary

    def save(self) -> None:
        if self._unsaved:
            self._store.save("outside", self._summary)
        self._unsaved = False

    def _evidence(self) -> Evidence:
        if self._built is None:
            from fsdplint.configs import Evidence

            settings = self._settings
            self._built = Evidence(
                settings.root,
                self._files,
                self._read,
                sharding=settings.sharding,
                target_versions=settings.target_versions,
            )
        return self._built

    def _read(self, file: str) -> bytes | None:
        data = self._contents.read_or_none(file)
        self.reads[file] = self._contents.digest(file)
        return data


def _judge_configs(evidence: Evidence) -> tuple[list[Verdict], list[Problem]]:
    from fsdplint_rules.facts import Event, Facts, Job
    from fsdplint_rules.judge import judge

    by_file: dict[str, list[Event]] = {}
    for event in evidence.events():
        if event.at.site:
            by_file.setdefault(event.at.site.file, []).append(event)
    verdicts, problems = [], [Problem(file, reason) for file, reason in evidence.problems]
    for file, events in by_file.items():
        try:
            verdicts.append(judge(Facts(events, Job(versions=evidence.versions_for(file)))))
        except Exception as error:
            problems.append(problem_from(error, file))
    return verdicts, problems
