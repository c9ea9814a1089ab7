"""Starts the job under a process that ends all of it when the driver says so, or dies.

Killing a process group would not do: torchrun's workers have sessions of their own.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import subprocess
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

import psutil

from fsdplint.rehearsal.sandbox.confinement import Confinement
from fsdplint.rehearsal.sandbox.disk import Disk

_NOT_STARTED = 126


class Job:
    """`line` carries the command's exit status, and closes when no process of the job is left."""

    def __init__(self, pid: int, line: socket.socket, output: int) -> None:
        self._pid, self.line, self.output = pid, line, output

    def processes(self) -> list[psutil.Process]:
        return psutil.Process(self._pid).children(recursive=True)


@contextlib.contextmanager
def started(
    command: Sequence[str], variables: Mapping[str, str], disk: Disk, confinement: Confinement
) -> Iterator[Job]:
    (ours, theirs), (reading, writing) = socket.socketpair(), os.pipe()
    if not (pid := os.fork()):
        ours.close()
        _keep(command, variables, disk, confinement, theirs, writing)
    try:
        theirs.close()
        os.close(writing)
        yield Job(pid, ours, reading)
    finally:
        ours.close()
        os.waitpid(pid, 0)
        os.close(reading)


def _keep(
    command: Sequence[str],
    variables: Mapping[str, str],
    disk: Disk,
    confinement: Confinement,
    line: socket.socket,
    output: int,
) -> NoReturn:
    try:
        os.setsid()  # Ctrl-C is for the driver
        for stream in (1, 2):
            os.dup2(output, stream)
        confinement.enter(disk)
        if confinement.own_pids and (first := os.fork()):
            line.close()
            os.waitpid(first, 0)
        else:
            confinement.settle()
            job = subprocess.Popen(
                ["env", *command] if "=" in command[0] else command,
                cwd=disk.twin(disk.folder),
                env=variables,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                preexec_fn=lambda: confinement.restrict(disk),
            )
            _guard(job.pid, line, confinement)
    except BaseException:
        os.write(output, traceback.format_exc().encode(errors="replace"))
        with contextlib.suppress(OSError):
            line.sendall(b"%d" % _NOT_STARTED)
    finally:
        os._exit(0)


def _guard(job: int, line: socket.socket, confinement: Confinement) -> None:
    known: set[psutil.Process] = set()  # outside Linux, an orphan is no longer a descendant
    try:
        while not select.select([line], [], [], 0.02 if confinement.writes else 0.1)[0]:
            if not confinement.writes:
                known.update(psutil.Process().children(recursive=True))
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == job:
                    line.sendall(b"%d" % os.waitstatus_to_exitcode(ended[1]))
    except OSError:  # no child is left, or no driver
        pass
    finally:
        # With pids of its own, the kernel kills all that is left when this process ends.
        while not confinement.own_pids and (known := known.union(psutil.Process().children(recursive=True))):
            for process in known:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(signal.SIGKILL)
            psutil.wait_procs(list(known), timeout=1)
            known = set()
