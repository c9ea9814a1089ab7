"""Runs the job once, and answers its ranks until it ends, hangs or has shown enough."""

from __future__ import annotations

import contextlib
import os
import re
import selectors
import shutil
import socket
import time
from collections.abc import Callable, Sequence
from typing import Protocol

import psutil

from fsdplint.rehearsal.options import Options
from fsdplint.rehearsal.runs import Ending, Run
from fsdplint.rehearsal.sandbox import environment, keeper
from fsdplint.rehearsal.sandbox.confinement import Confinement
from fsdplint.rehearsal.sandbox.disk import Disk
from fsdplint.reports.summary import counted
from fsdplint_rules import rehearsal as messages

Progress = Callable[[str, str, bool], None]  # the run, its state, and whether that is its last

_TICK = 0.25
_MOST_OUTPUT = 1 << 20
# Seconds for which a state must last. A rank says within one that it has moved on, and `watch()` names a hang in three.
_RELEASE, _NAMED_HANG, _HANG, _AFTER_CRASH = 2, 2, 6, 2
_REFUSAL = re.compile(r"(/[^\s'\"\u2018\u2019:]+)['\"\u2019]?: (?:Read-only file system|Permission denied)")


class Observer(Protocol):
    def stepped(self, run: Run, job: keeper.Job) -> bool:
        """Called while every rank stands still after a step. True ends the run."""

    def operating(self, run: Run, operation: messages.Operation) -> None:
        """Called while a process is about to change a file."""


class Runner:
    def __init__(self, options: Options, disk: Disk, confinement: Confinement, progress: Progress) -> None:
        self.options, self.disk, self.confinement, self.progress = options, disk, confinement, progress
        self.memory = int(psutil.virtual_memory().available * 0.8)
        self.spare_disk = min(shutil.disk_usage(disk.scratch).free // 4, 2 << 30)
        self.runs: list[Run] = []
        self._shared = environment.prepare(disk)
        if confinement.namespaces:
            os.mkdir(disk.originals)
        else:
            os.symlink(os.sep, disk.originals)

    def run(self, title: str, command: Sequence[str], seed: int, observer: Observer) -> Run:
        options, disk, run = self.options, self.disk, Run(title)
        self.runs.append(run)
        address = os.path.join(disk.scratch, f"{len(self.runs)}.socket")
        folders = disk.temporary, os.path.join(disk.writable, "bytecode")
        plan = messages.Plan(address, options.ranks, seed, _free_port(), [*options.stubs], self.memory, *folders)
        variables, command = environment.variables(plan, disk, self._shared), list(map(disk.redirect, command))
        with contextlib.ExitStack() as stack:
            # Made first, so that the job is killed before its ranks lose their connections.
            connections = stack.enter_context(contextlib.ExitStack())
            listener = connections.enter_context(socket.create_server(address, family=socket.AF_UNIX))
            job = stack.enter_context(keeper.started(command, variables, disk, self.confinement))
            run.ending = _Conversation(self, run, job, listener, observer, connections).hold()
        self.progress(title, counted(run.number(run.count), "step"), True)
        return run


class _Conversation:
    def __init__(
        self,
        runner: Runner,
        run: Run,
        job: keeper.Job,
        listener: socket.socket,
        observer: Observer,
        stack: contextlib.ExitStack,
    ) -> None:
        self._runner, self._run, self._job, self._observer, self._stack = runner, run, job, observer, stack
        self._selector = stack.enter_context(selectors.DefaultSelector())
        self._selector.register(listener, selectors.EVENT_READ, lambda: self._accept(listener))
        self._selector.register(job.output, selectors.EVENT_READ, self._read_output)
        self._selector.register(job.line, selectors.EVENT_READ, self._read_status)
        self._output = bytearray()
        self._ranks: dict[socket.socket, int] = {}  # the connections of the main threads
        self._held: dict[int, socket.socket] = {}
        self._gone: set[int] = set()
        self._in_step = True  # until a rank proves to need one that is held
        self._observed = 0
        self._all_ended = self._enough = False
        self._since: dict[str, float] = {}
        self._start = self._next_look = time.monotonic()
        self._used, self._busy = 0.0, True

    def hold(self) -> Ending:
        while True:
            events = self._selector.select(_TICK)
            for key, _ in events:
                key.data()
            self._release()
            if ending := self._ending():
                break
        self._enough = True
        deadline = time.monotonic() + 1
        while (events := self._selector.select(0)) and time.monotonic() < deadline:
            for key, _ in events:
                key.data()
        self._run.output = self._runner.disk.users(self._output.decode(errors="replace"))
        for path in _REFUSAL.findall(self._output.decode(errors="replace")):  # from a shell script
            self._note_write(path)
        return ending

    def _ending(self) -> Ending | None:
        run, options = self._run, self._runner.options
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 1
            self._look_at_processes()
            self._runner.progress(run.title, f"step {run.number(run.count)}" if run.count else "starting", False)
        if run.unfit or self._enough:
            return Ending.UNFIT if run.unfit else Ending.STOPPED
        # A script may leave the job to run in the background.
        has_exited = self._all_ended or run.status or (run.status == 0 and run.steps and not self._ranks)
        if has_exited:
            hides_crash = run.crashes and run.steps and any(crash.rank in self._gone for crash in run.crashes)
            return Ending.CRASHED if run.status or hides_crash or (run.crashes and not run.steps) else Ending.FINISHED
        waiting = {rank for rank, stall in run.stalls.items() if stall.communicates}
        stuck = bool(waiting) and len(waiting | self._gone) >= run.ranks
        if self._lasts("crash", bool(run.crashes) and (stuck or not self._busy), _AFTER_CRASH):
            return Ending.CRASHED
        is_named = any(finding.code in ("FSDP201", "FSDP202") for finding in run.watched)
        if self._lasts("hang", stuck, _NAMED_HANG if is_named else _HANG):
            return Ending.HUNG
        if self._lasts("idle", not self._busy, max(options.patience, 15)):
            return Ending.IDLE
        return Ending.TIMED_OUT if time.monotonic() - self._start > options.timeout else None

    def _lasts(self, name: str, holds: bool, seconds: float) -> bool:
        if not holds:
            self._since.pop(name, None)
        return holds and time.monotonic() - self._since.setdefault(name, time.monotonic()) >= seconds

    def _look_at_processes(self) -> None:
        used = memory = 0.0
        for process in self._job.processes():
            with contextlib.suppress(psutil.Error):
                used += sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
        self._busy, self._used = abs(used - self._used) > 0.1, used
        # Forked workers share their pages, so the sum alone says too much.
        if memory > self._runner.memory and psutil.virtual_memory().available < self._runner.memory / 4:
            self._run.unfit = messages.Unfit("size", f"it has taken {self._runner.memory / 2**30:.0f} GiB of memory")
        if shutil.disk_usage(self._runner.disk.scratch).free < self._runner.spare_disk:
            self._run.unfit = messages.Unfit(
                "size", f"it is about to fill {os.path.dirname(self._runner.disk.scratch)}"
            )

    def _release(self) -> None:
        run = self._run
        absent = set(range(run.ranks)) - self._held.keys()
        waiting = {rank for rank, stall in run.stalls.items() if stall.communicates}
        if self._lasts("held", bool(self._held and absent) and absent <= waiting | self._gone, _RELEASE):
            self._in_step = False
        if not self._held or (absent and self._in_step):
            return
        if run.count > self._observed and not self._enough:
            self._observed, run.first_step_at = run.count, run.first_step_at or time.monotonic()
            self._enough = self._observer.stepped(run, self._job)
        held, self._held = self._held, {}
        for connection in () if self._enough else held.values():
            _answer(connection)

    def _accept(self, listener: socket.socket) -> None:
        connection, pending = listener.accept()[0], bytearray()
        self._stack.callback(connection.close)
        self._selector.register(connection, selectors.EVENT_READ, lambda: self._read(connection, pending))

    def _read(self, connection: socket.socket, pending: bytearray) -> None:
        data = b""
        with contextlib.suppress(ConnectionError):
            data = connection.recv(1 << 20)
        if not data:
            self._selector.unregister(connection)
            connection.close()
            if (rank := self._ranks.pop(connection, None)) is not None and rank not in self._ranks.values():
                self._gone.add(rank)
                self._run.stalls.pop(rank, None)
        *lines, pending[:] = (pending + data).split(b"\n")
        for line in lines:
            self._receive(messages.decode(bytes(line)), connection)

    def _receive(self, message: messages.Message, connection: socket.socket) -> None:
        run = self._run
        match message:
            case messages.Started(rank=rank, ranks=ranks):
                run.ranks = max(run.ranks, 1 if ranks is None else ranks)
                if ranks is not None:
                    self._ranks[connection] = rank
                    self._gone.discard(rank)
            case messages.Step(rank=rank):
                run.ranks = message.ranks
                run.steps.setdefault(rank, []).append(message)
                run.stalls.pop(rank, None)
                self._ranks[connection], self._held[rank] = rank, connection
            case messages.Update(rank=rank):
                run.steps[rank][-1].updates.append(message)
            case messages.Operation():
                self._note_write(message.path)
                if not self._enough:
                    self._observer.operating(run, message)
                    _answer(connection)
            case messages.Stall(rank=rank):
                run.stalls[rank] = message
                if not message.site:
                    del run.stalls[rank]
            case messages.Crash():
                run.crashes.append(message)
            case messages.Watched():
                run.watched += [] if message in run.watched else [message]
            case messages.Blocked(host=host):
                run.blocked.append(host)
            case messages.Changed(note=note):
                run.changes.append(note)
            case messages.Unfit():
                run.unfit = run.unfit or message

    def _note_write(self, path: str) -> None:
        confinement = self._runner.confinement
        if path and confinement.writes and (real := self._runner.disk.refused(path, bool(confinement.namespaces))):
            self._run.refused.append(real)

    def _read_output(self) -> None:
        if data := os.read(self._job.output, 1 << 16):
            self._output += data
            del self._output[:-_MOST_OUTPUT]
        else:
            self._selector.unregister(self._job.output)

    def _read_status(self) -> None:
        if data := self._job.line.recv(16):
            self._run.status = int(data)
        else:
            self._all_ended = True
            self._selector.unregister(self._job.line)


def _answer(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):  # it has just died
        connection.sendall(b"\n")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])
