"""Notes the signals that announce a pre-emption. Several checkpointers may listen for one."""

from __future__ import annotations

import os
import signal
import threading
import traceback
from collections.abc import Iterable
from typing import Any

from fsdplint_runtime.errors import CheckpointError

USUAL = tuple(getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name))
_LOADERS = ("torch.utils.data.", "torchdata.")

_listeners: list[Listener] = []
_handlers_before: dict[signal.Signals, Any] = {}
_later_handlers: dict[int, Any] = {}


class Listener:
    def __init__(self, numbers: Iterable[int]) -> None:
        self.numbers = set(map(signal.Signals, [numbers] if isinstance(numbers, int) else numbers))
        self.heard: signal.Signals | None = None
        if self.numbers & {signal.SIGKILL, signal.SIGSTOP}:
            raise ValueError("SIGKILL and SIGSTOP cannot be caught")

    def start(self) -> None:
        if self.numbers and threading.current_thread() is not threading.main_thread():
            raise CheckpointError(
                "only the main thread can catch signals: make the Checkpointer there, or pass signals=()"
            )
        _listeners.append(self)
        for number in self.numbers - _handlers_before.keys():
            _take(number)

    def renew(self) -> None:
        """A library may install a handler after ours. Its own still runs, and is the one that stays in the end."""
        for number in self.numbers:
            if signal.getsignal(number) is not _note and threading.current_thread() is threading.main_thread():
                _take(number)
                _later_handlers[number] = _handlers_before[number]

    def stop(self) -> None:
        if self in _listeners:
            _listeners.remove(self)
        if threading.current_thread() is threading.main_thread():
            _put_back(_handlers_before.keys() - {number for each in _listeners for number in each.numbers})


def _take(number: signal.Signals) -> None:
    _handlers_before[number] = signal.signal(number, _note)
    signal.siginterrupt(number, False)  # native code may take an interrupted read for a lost peer


def _note(number: int, frame: object) -> None:
    for listener in _listeners:
        if number in listener.numbers:
            listener.heard = signal.Signals(number)
    if callable(later := _later_handlers.pop(number, None)):  # it may call the handler that it found, which is this
        try:
            later(number, frame)
        finally:
            _later_handlers[number] = later


def _put_back(numbers: Iterable[signal.Signals]) -> None:
    for number in numbers:
        before, _ = _handlers_before.pop(number), _later_handlers.pop(number, None)
        if signal.getsignal(number) is _note:
            signal.signal(number, signal.SIG_DFL if before is None else before)


def _in_forked_child() -> None:
    """A child has no use for our handler, with which `Pool.terminate` would wait for ever.

    Torchrun and Slurm signal a rank's children too. A data loader's worker would die, and the loader raise in the
    middle of the step. So a worker heeds these signals only from its rank, which ends it that way.
    """
    numbers = set(_handlers_before)
    _listeners.clear()
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if numbers and hasattr(signal, "sigwaitinfo") and any(str(module).startswith(_LOADERS) for module in modules):
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        threading.Thread(target=_heed, args=(os.getppid(), numbers), daemon=True).start()
    _put_back(numbers)


def _heed(parent: int, numbers: set[signal.Signals]) -> None:
    while signal.sigwaitinfo(numbers).si_pid != parent and os.getppid() == parent:
        pass
    os._exit(0)  # as torch's own handler does


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
