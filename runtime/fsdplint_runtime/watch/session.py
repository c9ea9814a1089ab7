"""Everything that one `watch()` holds."""

from __future__ import annotations

import atexit
import enum
import itertools
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import torch.distributed as dist

from fsdplint_rules.facts import Event
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live.inspection import job
from fsdplint_runtime.watch import backends, frames, source
from fsdplint_runtime.watch.imports import ImportHooks
from fsdplint_runtime.watch.memory import Memory
from fsdplint_runtime.watch.patching import Patcher, unwatched
from fsdplint_runtime.watch.peers import Peers
from fsdplint_runtime.watch.presence import Presence
from fsdplint_runtime.watch.probes import Call, Probe
from fsdplint_runtime.watch.reporter import Options, Reporter
from fsdplint_runtime.watch.stepping import NextSteps
from fsdplint_runtime.watch.tally import Tally

_groups = itertools.count()


class Moment(enum.Enum):
    """When a question that had to wait is asked."""

    STEP = enum.auto()
    END = enum.auto()


Question = Callable[[Moment], Sequence[Finding] | None]  # None to be asked again


class Session:
    def __init__(self, options: Options, probes: Iterable[Probe]) -> None:
        private.require_torch()
        self.options = options
        self.memory = Memory()
        self.reporter = Reporter(options, self._claim, job)
        self.patcher = Patcher(self, probes)
        self._wakers = [probe for probe in probes if probe.asks]
        followers = [probe for probe in probes if probe.follows]
        self.steps = NextSteps(self.reporter, lambda: self.patcher.arm(*followers))
        self.tally = Tally()
        self._rank: int | None = None  # in the last process group
        self._questions: dict[Hashable, Question] = {}
        self._peers: Peers | None = None
        self._presence: Presence | None = None
        self._pid = os.getpid()
        self._stopped = False

    def start(self, hooks: ImportHooks) -> None:
        self.patcher.connect(hooks)
        atexit.register(self._exit)
        self._end_with_process()
        self.join()

    def stop(self) -> None:
        atexit.unregister(self._exit)
        self._sum_up()
        self._stopped = True
        self.steps.unhook()
        self.patcher.disconnect()
        self._part(leaving=False)

    def join(self) -> None:
        """Meet the other ranks, if there is a process group that this rank has not joined yet."""
        if not dist.is_available() or not dist.is_initialized() or (self._peers and self._peers.current):
            return
        self._part(leaving=False)
        if os.getpid() != self._pid:  # a rank that was forked after `watch()`
            self._pid = os.getpid()
            self._end_with_process()
        group = dist.group.WORLD
        self._rank, self.tally.ranks = dist.get_rank(), dist.get_world_size()
        if group is not None and group.size() > 1 and backends.use_store():
            self._peers = Peers(group.rank(), group.size(), next(_groups))
            self._presence = Presence(self._peers, self.options, self.reporter)

    def end(self) -> None:
        """The process or its group is about to end."""
        if os.getpid() == self._pid and not self._stopped:
            with unwatched():
                self.reporter.log(self.answers(Moment.END))
            # The others must not take a rank that crashed for one that skipped their call.
            self._part(leaving=frames.fatal_error() is None, ending=True)

    @property
    def is_first_rank(self) -> bool:
        return self._rank == 0 if self._rank is not None else os.environ.get("RANK", "0") == "0"

    @property
    def peers(self) -> Peers | None:
        return self._peers if self._peers and self._peers.ready else None

    @property
    def presence(self) -> Presence | None:
        return self._presence if self.peers else None

    def meeting(self, call: Call, kind: str, group: dist.ProcessGroup | None = None) -> AbstractContextManager[bool]:
        """Wait for the ranks of a group, by default for all, to make a call of the same kind."""
        if group is not None and not isinstance(group, dist.ProcessGroup):  # this rank is no member
            return nullcontext(False)
        # The thread of a background save attends no meeting, and may outlive its group.
        on_main = threading.current_thread() is threading.main_thread()
        if not on_main or not self._presence or not self._peers or not self._peers.current:
            return nullcontext(False)
        return self.meeting_of(call, kind, dist.get_process_group_ranks(group or dist.group.WORLD))

    def meeting_of(self, call: Call, kind: str, ranks: Sequence[int]) -> AbstractContextManager[bool]:
        attends = len(ranks) > 1 and threading.current_thread() is threading.main_thread()
        if attends and self._presence and self._peers and self._peers.reachable:
            return self._presence.meeting(call, kind, sorted(ranks))
        return nullcontext(False)

    def stop_attending(self, kind: str) -> None:
        if self._presence:
            self._presence.close(kind)

    def report(self, events: Iterable[Event], *codes: str) -> None:
        self.reporter.deliver(self.reporter.judge(events, codes))

    def advise(self, events: Sequence[Event], *codes: str) -> None:
        """For facts that rest on a reading of what the job means to do. Their findings never raise."""
        if events:
            self.reporter.log(self.reporter.judge(events, codes))

    def report_failure(self, call: Call, key: Hashable, events: Iterable[Event], *codes: str) -> None:
        """Explain a call that raised, unless the job catches the error and then succeeds with `drop(key)`."""
        if self.options.raises or not source.handlers_of(call.chain):
            self.report(events, *codes)
        else:
            self.report_later(key, events, *codes)

    def report_later(self, key: Hashable, events: Iterable[Event], *codes: str) -> None:
        """Report when training goes on, or the job ends, unless `drop(key)` comes first."""
        if findings := self.reporter.judge(events, codes):
            self.ask_later(key, lambda _: findings)

    def ask_later(self, key: Hashable, question: Question) -> None:
        self._questions[key] = question
        self.patcher.arm(*self._wakers)

    def drop(self, key: Hashable) -> None:
        self._questions.pop(key, None)

    def answers(self, moment: Moment) -> list[Finding]:
        findings: list[Finding] = []
        for key, question in list(self._questions.items()):
            answer: Sequence[Finding] | None = ()
            try:
                with suppress(dist.DistError):
                    answer = question(moment)
            except Exception as error:
                self.reporter.fault(question.__qualname__.partition(".")[0], error)
            if answer is not None or moment is Moment.END:
                self.drop(key)
                findings += answer or ()
        return findings

    def _exit(self) -> None:
        self.end()
        self._sum_up()
        self._stopped = self._stopped or os.getpid() == self._pid

    def _sum_up(self) -> None:
        # A data loader's worker may run the script's first lines again.
        is_worker = self._rank is None and multiprocessing.parent_process() is not None
        if os.getpid() == self._pid and not self._stopped and self.is_first_rank and not is_worker:
            self.reporter.tell(self.tally.line(self.reporter.codes, len(self.reporter.faults)))

    def _claim(self, news: str) -> bool:
        with suppress(Exception):  # the news may be that the store cannot be used
            return not self._peers or self._peers.claim(news)
        return True

    def _part(self, leaving: bool, ending: bool = False) -> None:
        presence, peers, self._presence, self._peers = self._presence, self._peers, None, None
        if presence and peers:
            presence.stop(leaving)
            with suppress(dist.DistError):
                if ending:
                    peers.leave()
            peers.close()

    def _end_with_process(self) -> None:
        # A process that `multiprocessing` forked runs no `atexit` handlers.
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, self._exit, exitpriority=0)
