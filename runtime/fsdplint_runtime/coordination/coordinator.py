"""The ranks of one call. They meet in the store, so a missing rank costs no collective and harms no process group."""

from __future__ import annotations

import contextlib
import json
import logging
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from fsdplint_runtime import private
from fsdplint_runtime.coordination import polling, sets
from fsdplint_runtime.coordination.failures import Failure, absence, joined, named, shown_cause
from fsdplint_runtime.coordination.messages import encoded
from fsdplint_runtime.coordination.store import Channel, RoundStore, StoreLost, bounded
from fsdplint_runtime.errors import CheckpointError

logger = logging.getLogger("fsdplint")

_NOTICE = 10.0  # seconds before a wait is logged
_GRACE = 10.0  # for store traffic, on top of any wait
_TO_FOLLOW = 2.0
_LEADER = 0
_AGAIN = {"again": True}

R = TypeVar("R")
A = TypeVar("A")


class Coordinator:
    """A call is a series of steps. In each, every rank works alone, and then all go on or all raise.

    No rank waits longer than `timeout` for another to reach a step. The first step is the rendezvous.

    Under torchrun the store outlives a restart, so the open round may hold the reports of workers that are dead, and no
    variable counts restarts alike on all nodes. Rank 0 therefore trusts only a round that it has opened itself: it ends
    the one that it finds, and those who wait there come again.
    """

    def __init__(self, call: str, timeout: float, channel: Channel | None = None) -> None:
        private.require_torch()
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._channel = channel or Channel.of_job()
        self.call, self.timeout = call, timeout
        self.rank, self.size = self._channel.rank, self._channel.size
        self.failed_together = False  # all ranks know that the call is over
        self._round_store: RoundStore | None = None
        self._step = -1
        self._present = self.size

    @property
    def leads(self) -> bool:
        return self.rank == _LEADER

    def __enter__(self) -> Coordinator:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._round_store is not None and (kind is None or self.failed_together):
            with contextlib.suppress(StoreLost):
                bounded(self._leave, 2 * _GRACE)

    def each(self, doing: str, work: Callable[[], R]) -> R:
        """Every rank works, and keeps its result."""
        kept: list[R] = []
        self.meet(doing, lambda: kept.append(work()), lambda _: None)
        return kept[0]

    def lead(self, doing: str, work: Callable[[], R]) -> R:
        """Rank 0 works, and every rank gets its result."""
        results: list[R] = self.meet(doing, lambda: [work()] if self.leads else [], lambda reports: reports[0])
        return results[0]

    def compare(self, doing: str, work: Callable[[], R]) -> tuple[R, R]:
        """Every rank works, and gets its own result and rank 0's."""
        kept: list[R] = []

        def report() -> list[R]:
            kept.append(work())
            return kept if self.leads else []

        first = self.meet(doing, report, lambda reports: reports[0][0])
        return kept[0], first

    def meet(self, doing: str, work: Callable[[], R], decide: Callable[[list[R]], A]) -> A:
        """Every rank works. Rank 0 decides from their results, and every rank gets the decision."""
        return self.deal(doing, work, lambda reports: [decide(reports)])

    def deal(self, doing: str, work: Callable[[], R], decide: Callable[[list[R]], Sequence[A]]) -> A:
        """As `meet`, with one answer for each rank."""
        self._step += 1
        self.failed_together = False  # the caller has caught the last step's error
        causes: list[BaseException] = []
        if self.size == 1:
            answer = self._answers([_attempt(work, causes)], decide, causes)[0]
        else:
            report = _attempt(lambda: encoded(work()), causes)
            try:
                answer = self._exchange(doing, report, decide, causes)
            except StoreLost as error:
                raise self._lost(error).error() from error
        if not isinstance(answer, Failure):
            return answer  # type: ignore[no-any-return]
        self.failed_together = True
        if causes and isinstance(causes[0], KeyboardInterrupt | SystemExit):
            raise causes[0]
        raise answer.error() from shown_cause(causes)

    def fail(self, error: CheckpointError) -> NoReturn:
        """Ends the call with an error that every rank knows of."""
        self.failed_together = True
        raise error

    def _answers(self, reports: list[Any], decide: Callable[[Any], Sequence[Any]], causes: list[BaseException]) -> Any:
        failures = {rank: report for rank, report in enumerate(reports) if isinstance(report, Failure)}
        if failures:
            return [joined(self.call, failures, self.size)]
        answers = _attempt(lambda: decide(reports), causes)
        return [joined(self.call, {0: answers}, 1)] if isinstance(answers, Failure) else answers

    def _exchange(
        self, doing: str, report: bytes | Failure, decide: Callable[[Any], Sequence[Any]], causes: list[BaseException]
    ) -> Any:
        patience = self.timeout + 2 * _GRACE
        data = encoded(report) if isinstance(report, Failure) else report
        verdict, reports = bounded(lambda: self._report(doing, data), patience)
        if verdict is None:
            answers = [encoded(answer) for answer in self._answers(reports, decide, causes)]
            verdict = bounded(lambda: self._publish(answers), patience)
        answer = bounded(lambda: self._collect(verdict), patience)
        if "late" not in verdict:
            return answer
        return self._late(doing, sets.unpack(verdict["late"]), report if isinstance(report, Failure) else None)

    @property
    def _store(self) -> RoundStore:
        if self._round_store is None:
            self._round_store = RoundStore(self._channel)
        return self._round_store

    def _key(self, name: object) -> str:
        return f"{self._step}/{name}"

    def _report(self, doing: str, data: bytes) -> tuple[dict[str, Any] | None, list[Any]]:
        """The verdict; or, on rank 0 when all have reported in time, their reports."""
        store, start = self._store, time.monotonic()
        self._hand_in(data)
        verdict = self._settle(_AGAIN) if self.leads and self._step == 0 else self._wait(doing, start)
        while verdict == _AGAIN:
            # Rank 0 may have come at the last moment, and the others need time to follow it.
            start = max(start, time.monotonic() - max(self.timeout - _TO_FOLLOW, 0))
            store.enter_round()
            self._hand_in(data)
            verdict = self._wait(doing, start)
        return verdict, [] if verdict else store.get([self._key(rank) for rank in range(self.size)])

    def _hand_in(self, data: bytes) -> None:
        self._store.put({self._key(self.rank): data})
        self._store.sign(self._key("ranks"), self.rank)
        self._store.count(self._key("count"), 1)

    def _wait(self, doing: str, start: float) -> dict[str, Any] | None:
        """Each rank asks about one key at a time. Only one, the first to grow impatient, asks who is missing."""
        store, notice, overdue = self._store, min(_NOTICE, self.timeout / 2), 0
        while not store.has(self._key("verdict")):
            if self.leads and store.count(self._key("count"), 0) >= self.size:
                return None
            waited = time.monotonic() - start
            if waited >= notice:
                notice = math.inf
                self._announce(doing, waited)
            if waited >= self.timeout + overdue * _GRACE:
                self._end_rendezvous()
                # When all have reported, rank 0 is deciding, and gets a little longer.
                if store.count(self._key(f"overdue/{overdue}"), 1) == 1 and ((late := self._missing()) or overdue):
                    return self._settle({"late": sets.pack(late or [_LEADER])})
                overdue += 1
            time.sleep(polling.pause(waited / 50, self.size))
        verdict: dict[str, Any] = json.loads(store.settle(self._key("verdict"), ""))
        return verdict

    def _missing(self) -> list[int]:
        return sorted(set(range(self.size)) - self._store.signed(self._key("ranks")))

    def _announce(self, doing: str, waited: float) -> None:
        task = f"to call `{self.call}`" if self._step == 0 else f"to finish {doing} in `{self.call}`"
        if self._store.first_in_job(task):
            text = "fsdplint: rank %d has waited %.0f s for %s %s, and gives up after %g s"
            logger.warning(text, self.rank, waited, named(self._missing() or [_LEADER]), task, self.timeout)

    def _publish(self, answers: list[bytes]) -> dict[str, Any]:
        self._store.put({self._key(f"answer/{index}"): answer for index, answer in enumerate(answers)})
        return self._settle({"answers": len(answers)})

    def _settle(self, proposal: Mapping[str, Any]) -> dict[str, Any]:
        """One verdict for all: otherwise a rank that comes at the deadline would go on while the others raise."""
        self._end_rendezvous()
        verdict: dict[str, Any] = json.loads(self._store.settle(self._key("verdict"), json.dumps(proposal)))
        return verdict

    def _end_rendezvous(self) -> None:
        """Before any word on its outcome, so that workers killed in between leave none in the round that is open."""
        if self._step == 0:
            self._store.close_round()

    def _collect(self, verdict: dict[str, Any]) -> Any:
        if "late" in verdict:
            return None
        return self._store.get([self._key(f"answer/{self.rank % verdict['answers']}")])[0]

    def _late(self, doing: str, late: list[int], own: Failure | None) -> Failure:
        self._present = self.size - len(late)
        if self._step == 0:
            failure = absence(self.call, late, f" within {self.timeout:g} s")
        else:
            text = f"{named(late)} did not finish {doing} within {self.timeout:g} s: it died, hangs or is slow"
            failure = Failure(f"`{self.call}` failed: {text}")
        if own is None:
            return failure
        return Failure(f"{failure.message}\nOn rank {self.rank}: {own.message}", failure.findings + own.findings)

    def _lost(self, error: StoreLost) -> Failure:
        if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" or self.leads:
            return Failure(f"`{self.call}` failed: the job's store is out of reach ({error})")
        detail = f"the store that it serves is out of reach ({error})"
        if self._step == 0:
            return absence(self.call, [_LEADER], f", and {detail}")
        return Failure(f"`{self.call}` failed: rank 0 died or is frozen: {detail}")

    def _leave(self) -> None:
        """Rank 0 may serve the store, so it stays until the others have read their last answer."""
        store, start = self._store, time.monotonic()
        whole = self._present == self.size  # otherwise a rank that is late may yet read the keys
        if whole and not self.leads:
            store.erase_own()
        left = store.count("left", 1)
        while self.leads and left < self._present and (waited := time.monotonic() - start) < _GRACE:
            time.sleep(polling.pause(waited / 50, self.size))
            left = store.count("left", 0)
        if whole and self.leads and left == self.size:
            store.erase_own()
            store.erase_shared()


def _attempt(work: Callable[[], R], causes: list[BaseException]) -> R | Failure:
    try:
        return work()
    except BaseException as error:  # DCP's own error is no `Exception`, and the others must hear of an interrupt too
        causes.append(error)
        return Failure.of(error)
