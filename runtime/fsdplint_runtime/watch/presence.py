"""Names the ranks that do not come to a gather, a save or a barrier.

Ranks meet in the store before such a call, because a collective that pairs with the wrong one may abort the process
before anything can be said. A thread publishes where this rank is stuck, and judges the waits that last.
"""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import torch.distributed as dist

from fsdplint_rules.places import Site
from fsdplint_runtime import private
from fsdplint_runtime.watch import absence, batches, frames
from fsdplint_runtime.watch.absence import Absence, Status
from fsdplint_runtime.watch.peers import LATE_START, Peers, digest
from fsdplint_runtime.watch.probes import Call
from fsdplint_runtime.watch.reporter import Options, Reporter, error_for
from fsdplint_runtime.watch.stalls import Sampler, Stall

_PATIENCE = 29.0  # seconds; the report comes at the next tick
_TICK = 0.5
_MOST_UNTOLD = 100  # meetings of one kind that are kept for a rank 0 that may never be watched
_EVERY_KIND = "*"
_RUNS = (".fit", ".validate", ".test", ".predict", ".train")  # a Trainer's, which hold all its other calls


@dataclass
class _Meeting:
    kind: str
    ranks: Sequence[int]
    status: Status
    sometimes: bool
    since: float
    news: object
    leads: bool = False  # the first to come does the asking
    over: bool = False
    verdict: Absence | None = None

    def key(self, part: str, back: int = 0) -> str:
        return f"meeting/{self.status.meeting}/{self.status.number - back}/{part}"


class Presence:
    def __init__(self, peers: Peers, options: Options, reporter: Reporter) -> None:
        self._peers, self._options, self._reporter = peers, options, reporter
        self._attended: Counter[str] = Counter()
        self._met_at: set[tuple[Site, ...]] = set()
        self._meeting: _Meeting | None = None
        self._published = Status()
        self._closed: set[str] = set()
        self._led: dict[Status, bool] = {}
        self._waited_for_start = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="fsdplint-watch", daemon=True)
        self._thread.start()

    @contextmanager
    def meeting(self, call: Call, kind: str, ranks: Sequence[int]) -> Iterator[bool]:
        """Wait for `ranks` to make a call of this kind too. Yields whether they all did."""
        if self._meeting is not None or self._closed & {kind, _EVERY_KIND}:
            yield False
            return
        try:
            complete = False
            with suppress(dist.DistError):  # rank 0 has gone, and the store with it; the call itself will say so
                complete = self._attend(call, kind, ranks)
            yield complete
        finally:
            self._meeting = None

    def others_went_on(self) -> bool:
        """Whether some other rank is known to be past the point where this one is."""
        issued = private.groups.collectives_issued()
        statuses = self._statuses() if self._peers.everyone else []
        del statuses[self._peers.rank : self._peers.rank + 1]
        return any(s.left or s.issued > issued or s.number > self._attended[s.meeting] for s in statuses)

    def close(self, kind: str = _EVERY_KIND) -> None:
        """This rank attends no more such meetings, so none may wait for it there."""
        if kind not in self._closed:
            self._closed.add(kind)
            self._tell(lambda: self._peers.put(f"closed/{kind}", True))

    def stop(self, leaving: bool) -> None:
        self._stopping.set()
        self._thread.join(timeout=2)
        with suppress(dist.DistError):
            self._peers.wait_for(lambda: self._peers.introduced, 1)
        if leaving:
            self._publish(Status(left=True))
        else:
            self.close()

    @property
    def _patience(self) -> float:
        return min(_PATIENCE, self._options.timeout)

    def _attend(self, call: Call, kind: str, ranks: Sequence[int]) -> bool:
        peers, raises = self._peers, self._options.raises
        meeting = self._arrive(call, kind, ranks)
        if not self._waited_for_start:
            self._waited_for_start = True
            peers.wait_for(lambda: peers.everyone, LATE_START)
        self._meeting = meeting

        def settled() -> bool:
            meeting.over = meeting.over or peers.add(meeting.key("count"), 0) >= len(ranks)
            return meeting.over or meeting.verdict is not None or bool(self._closed & {kind, _EVERY_KIND})

        if peers.everyone:
            peers.wait_for(settled, self._options.timeout + 10 * _TICK if raises else self._patience)
        if meeting.verdict and raises:
            raise error_for(meeting.verdict.findings(self._reporter))
        if meeting.over and raises:
            call.news = peers.get(meeting.key("news"))
        # Barriers pair up across lines, and a Trainer makes all its calls from one line of the user's.
        if meeting.over and kind != "barrier" and not any(name.endswith(_RUNS) for name in call.within):
            self._met_at.add(call.chain)
        return meeting.over

    def _arrive(self, call: Call, kind: str, ranks: Sequence[int]) -> _Meeting:
        peers, site = self._peers, call.site
        series = kind if len(ranks) == peers.size else f"{kind}-{digest(ranks)}"
        urgent = kind != "barrier" or any("save" in name for name in call.within)
        name = next(name for name in (*call.within, call.name) if not name.endswith(_RUNS))
        status = Status(site.file, frames.row_of(site), name, private.groups.collectives_issued(), series, 0, urgent)
        news = call.news if self._options.raises else None
        while True:
            self._attended[series] += 1
            status = replace(status, number=self._attended[series])
            meeting = _Meeting(kind, ranks, status, call.chain in self._met_at, time.monotonic(), news)
            # The others have raised and left that meeting. If the job goes on, the next one is where they will be.
            if not (self._options.raises and peers.admitted and peers.has(meeting.key("verdict"))):
                break
        peers.tell(lambda: self._sign(meeting))
        if status.number > _MOST_UNTOLD and not peers.admitted:
            self.close(kind)
        return meeting

    def _sign(self, meeting: _Meeting) -> None:
        peers = self._peers
        if meeting.news:
            peers.first(meeting.key("news"), meeting.news)
        peers.append(meeting.key("ranks"), peers.rank)
        count = peers.add(meeting.key("count"))
        meeting.leads, meeting.over = count == 1, count >= len(meeting.ranks)
        if count == len(meeting.ranks):
            peers.delete(meeting.key("count", back=1))
            peers.delete(meeting.key("ranks", back=1))

    def _run(self) -> None:
        sampler = Sampler()
        try:
            self._peers.wait_for(lambda: self._stopping.is_set() or self._peers.introduced, LATE_START)
            while not self._stopping.wait(_TICK) and _EVERY_KIND not in self._closed:
                if self._peers.introduced and self._peers.reachable:
                    self._look(sampler)
        except Exception as error:
            # The group may be destroyed, or its store lost, between any two lines of this thread.
            if not isinstance(error, dist.DistError) and self._peers.current:
                self._reporter.fault("absent ranks", error)
            self.close()

    def _look(self, sampler: Sampler) -> None:
        meeting = self._meeting
        if meeting and not meeting.over and meeting.verdict is None:
            self._judge_meeting(meeting)
        elif stall := sampler.sample():
            self._judge_stall(stall)
        else:
            self._publish(Status())

    def _judge_meeting(self, meeting: _Meeting) -> None:
        peers = self._peers
        if time.monotonic() - meeting.since < _TICK or not peers.everyone:
            return
        if not meeting.status.place:
            meeting.status = replace(meeting.status, place=_place())
        self._publish(meeting.status)
        if told := peers.get(meeting.key("verdict")):
            meeting.verdict = Absence.from_json(told)
            return
        self._closed |= {kind for kind in (meeting.kind, _EVERY_KIND) if peers.has(f"closed/{kind}")}
        if meeting.leads and not self._closed & {meeting.kind, _EVERY_KIND}:
            self._lead(meeting)

    def _lead(self, meeting: _Meeting) -> None:
        peers = self._peers
        # Statuses first: a rank that comes and then moves on between the two readings must not look as if it went by.
        statuses = self._statuses()
        came = set(peers.appended(meeting.key("ranks")))
        others = {rank: statuses[rank] for rank in meeting.ranks if rank not in came}
        if not others or peers.rank not in came:
            meeting.over = True
            return
        found = absence.from_meeting(meeting.status, others, self._attended)
        waited = time.monotonic() - meeting.since
        if found is None or not self._is_due(found, waited):
            return
        found = replace(found, sometimes=meeting.sometimes)
        if self._options.raises and not found.certain and waited < self._options.timeout:
            self._reporter.log(found.findings(self._reporter))
            return
        if not self._options.raises:
            self._warn(found)
        peers.put(meeting.key("verdict"), found.to_json())
        meeting.verdict = found

    def _judge_stall(self, stall: Stall) -> None:
        peers = self._peers
        # Inside a save that all ranks have entered, some only write for longer than others.
        call = f"torch.distributed.{stall.collective}" if stall.collective and not self._meeting else ""
        mine = Status(stall.site.file, frames.row_of(stall.site), call, stall.issued, urgent="gather" in call)
        mine = replace(mine, communicates=stall.communicates, place=_place() if stall.communicates else "")
        self._publish(mine)
        if not call or not peers.everyone or peers.has(f"closed/{_EVERY_KIND}"):
            return
        if mine not in self._led:
            self._led = {mine: peers.add(f"stall/{call}/{stall.issued}") == 1}
        found = absence.from_collective(mine, self._statuses()) if self._led[mine] else None
        if found and self._is_due(found, time.monotonic() - stall.since):
            self._warn(found)

    def _is_due(self, found: Absence, waited: float) -> bool:
        return found.certain or waited >= (self._patience if found.waiting.urgent else self._options.timeout)

    def _warn(self, found: Absence) -> None:
        # Ranks that wait for each other have one fault between them, and are out of step from then on.
        if not found.certain or self._peers.add("deadlock") == 1:
            self._reporter.log(found.findings(self._reporter))
            if found.certain:
                self.close()

    def _statuses(self) -> list[Status]:
        return [Status(**data) for data in self._peers.get_all(f"status/{rank}" for rank in range(self._peers.size))]

    def _publish(self, status: Status) -> None:
        if status != self._published:
            self._published = status
            self._tell(lambda: self._peers.put(f"status/{self._peers.rank}", asdict(status)))

    def _tell(self, write: Callable[[], None]) -> None:
        with suppress(dist.DistError):
            if self._peers.reachable:
                self._peers.tell(write)


def _place() -> str:
    return str(batches.place_of_main_thread() or "")
