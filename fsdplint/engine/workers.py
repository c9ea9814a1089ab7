"""Spreads files over worker processes.

A pool from the standard library would not do. Neighbouring files share most of what they import, so each worker must
keep to its own stretch of the list; and a worker that dies must cost only the file that it was working on.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from fsdplint.syntax.stack import on_big_stack

R = TypeVar("R")
_AHEAD = 2  # files handed to a worker at once, so that it never waits for this process


def spread(
    work: Callable[[str], R], start: Callable[[], Callable[[str], R]], files: Sequence[str], count: int
) -> Iterator[tuple[str, R | None]]:
    """Each file with its result, in any order; None if its worker died.

    A forked worker calls `work`, with all that this process has built for it. Any other calls `start`, which must be
    picklable, for a function of its own. Files are left out only if no process can be started.
    """
    shares = [deque(files[len(files) * i // count : len(files) * (i + 1) // count]) for i in range(count)]
    workers: dict[Any, _Worker] = {}

    def hire(share: deque[str]) -> None:
        with contextlib.suppress(OSError):
            worker = _Worker(work, start, share)
            workers[worker.pipe] = worker

    try:
        for share in shares:
            hire(share)
        while busy := [pipe for pipe, worker in workers.items() if worker.feed(shares)]:
            for pipe in wait(busy):
                worker = workers[pipe]
                file = worker.held.popleft()
                try:
                    result = worker.pipe.recv()
                except (EOFError, OSError):
                    result = None
                    workers.pop(pipe).stop()
                    worker.share.extendleft(worker.held)
                    if worker.started:
                        hire(worker.share)
                    else:
                        continue
                if result is _STARTED:
                    worker.started = True
                    worker.held.appendleft(file)
                else:
                    yield file, result
    finally:
        for worker in workers.values():
            worker.stop()


_STARTED = Ellipsis  # a worker's first message; it is the same object in every process


class _Worker:
    def __init__(
        self, work: Callable[[str], object], start: Callable[[], Callable[[str], object]], share: deque[str]
    ) -> None:
        self.share = share
        self.held: deque[str] = deque()
        self.started = False
        # A fork is much quicker, but it would copy the locks that other threads hold.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        context: Any = multiprocessing.get_context("fork" if can_fork else "spawn")
        start = (lambda: work) if can_fork else start
        self.pipe, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_serve, args=(start, theirs, self.pipe), daemon=True)
            self._process.start()

    def feed(self, shares: list[deque[str]]) -> bool:
        """Whether it has work. When its own share is done, it takes from the far end of the longest."""
        while len(self.held) < (_AHEAD if self.share else 1) and any(shares):
            self.held.append(self.share.popleft() if self.share else max(shares, key=len).pop())
            with contextlib.suppress(OSError):  # a death shows on reading
                self.pipe.send(self.held[-1])
        return bool(self.held)

    def stop(self) -> None:
        self.pipe.close()
        self._process.kill()
        self._process.join()


def _serve(start: Callable[[], Callable[[str], object]], pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # or the parent's death would go unnoticed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()

    def serve() -> None:
        work = start()
        gc.freeze()  # a collection would copy every page that it shares with its parent
        with contextlib.suppress(EOFError, ConnectionError):
            pipe.send(_STARTED)
            while True:
                pipe.send(work(pipe.recv()))

    on_big_stack(serve)
