"""Judges facts with the linter's rules, and tells the user each finding once."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from fsdplint_rules.facts import Event, Facts, Job
from fsdplint_rules.findings import Finding
from fsdplint_rules.judge import judge
from fsdplint_rules.places import Site
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.watch.frames import row_of

listeners: list[Callable[[Finding], None]] = []  # a rehearsal's, which must not depend on the job's logging


@dataclass
class Options:
    raises: bool
    timeout: float


class Reporter:
    def __init__(self, options: Options, claim: Callable[[str], bool], job: Callable[[], Job]) -> None:
        self._options, self._claim, self._job = options, claim, job
        self._told: set[str] = set()
        self.codes: set[str] = set()  # of the findings that this rank has seen
        self.faults: set[str] = set()
        judge(Facts(()), runtime=True)  # loads the rules now, so that no save pays for it

    def judge(self, events: Iterable[Event], codes: Collection[str]) -> list[Finding]:
        """A check gathers all the facts of some rules only. The others would take what is missing for absent."""
        verdict = judge(Facts(events, self._job()), runtime=True)
        return [finding for finding in verdict.findings if finding.code in codes]

    def deliver(self, findings: Sequence[Finding]) -> None:
        if findings and self._options.raises:
            self._note(findings)
            raise error_for(findings)
        self.log(findings)

    def log(self, findings: Sequence[Finding]) -> None:
        self._note(findings)
        for finding in findings:
            if self._is_news(f"{finding.code} {place(finding.site)} {finding.path}"):
                _logger().warning("%s", describe(finding))

    def tell(self, text: str) -> None:
        """What is no finding. Python's last resort shows only warnings, so it is handed the record itself."""
        logger = _logger()
        if logger.hasHandlers():
            logger.info("%s", text)
        elif logger.isEnabledFor(logging.INFO) and logging.lastResort:
            logging.lastResort.handle(logger.makeRecord(logger.name, logging.INFO, __file__, 0, "%s", (text,), None))

    def fault(self, check: str, error: Exception) -> None:
        # A store that has ended with rank 0 is no fault of a check, and no news to the job.
        if type(error).__name__ != "DistNetworkError":
            self.faults.add(check)
            if self._is_news(f"fault {check}"):
                log_fault(check, error)

    def _note(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self.codes.add(finding.code)
            for listener in listeners:
                listener(finding)

    def _is_news(self, key: str) -> bool:
        """True once, on one rank of the job."""
        if key in self._told:
            return False
        self._told.add(key)
        return self._claim(key)


def error_for(findings: Sequence[Finding]) -> CheckpointError:
    return CheckpointError("\n".join(map(describe, findings)), findings)


def describe(finding: Finding) -> str:
    notes = "".join(f"\n    {place(note.site)}: {note.message}" for note in finding.related)
    return f"{place(finding.site)}: fsdplint {finding.code} [{finding.name}] {finding.message}{notes}"


def place(site: Site | None) -> str:
    return f"{site.file}:{row_of(site)}" if site else "?"


def log_fault(check: str, fault: Exception) -> None:
    _logger().warning("fsdplint: the check %r failed and is now off; the job goes on", check, exc_info=fault)


def _logger() -> logging.Logger:
    logger = logging.getLogger("fsdplint")
    # Jobs often silence the root logger on ranks other than 0, and a finding is told by one rank only.
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    return logger
