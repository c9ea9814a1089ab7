"""Runs the probes of one library function around each of its calls, and keeps their faults from the job."""

from __future__ import annotations

import functools
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any

from torch.compiler import is_dynamo_compiling

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.patches import Function, Patch
from fsdplint_runtime.watch.probes import Call, Probe, Steps

if TYPE_CHECKING:
    from fsdplint_runtime.watch.session import Session


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls: dict[Tap, Call] = {}  # those under way, outermost first
        self.checking = False


_thread = _Thread()


@contextmanager
def unwatched() -> Iterator[None]:
    """The calls that a check makes are not the job's."""
    before, _thread.checking = _thread.checking, True
    try:
        yield
    finally:
        _thread.checking = before


class Tap:
    """One function, replaced for as long as it has an armed probe."""

    def __init__(self, session: Session, owner: object, attribute: str, name: str) -> None:
        self._session, self._name = session, name
        self._patch = Patch(owner, attribute, self._wrap)
        self._lines: Counter[tuple[Probe, str, int]] = Counter()
        self.probes: tuple[Probe, ...] = ()

    def set_probes(self, probes: tuple[Probe, ...]) -> None:
        if probes and not self.probes:
            self._patch.apply()
        elif self.probes and not probes:
            self._patch.undo()
        self.probes = probes

    def _wrap(self, original: Function) -> Function:
        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            # Dynamo folds the first test to a constant, and so traces nothing but the original.
            if is_dynamo_compiling() or not self.probes or _thread.checking or self in _thread.calls:
                return original(*args, **kwargs)
            call = self._describe(args, kwargs, sys._getframe(1))
            if call is None:
                return original(*args, **kwargs)
            started: list[tuple[Probe, Steps]] = []
            _thread.calls[self] = call
            try:
                self._before(call, started)
                call.result = original(*call.args, **call.kwargs)
                return call.result
            except BaseException as error:  # DCP's errors are no `Exception`s
                call.error = error
                raise
            finally:
                del _thread.calls[self]
                self._after(call, started)

        return watched

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any], caller: FrameType) -> Call | None:
        while frames.module_of(caller).startswith(__package__) and caller.f_back:
            caller = caller.f_back
        user = caller
        for frame in frames.outwards(caller):
            if frames.is_guards(frame):  # it makes its own checks and takes its own roll call
                return None
            if frames.is_users(frame):
                user = frame
                break
        within = tuple(outer.name for outer in _thread.calls.values() if outer.user is user)
        return Call(self._name, args, kwargs, caller, user, within)

    def _before(self, call: Call, started: list[tuple[Probe, Steps]]) -> None:
        for probe in self.probes:
            if probe.calls_per_line is not None:
                line = (probe, call.user.f_code.co_filename, call.user.f_lineno)
                self._lines[line] += 1
                if self._lines[line] > probe.calls_per_line:
                    continue
            steps = probe.body(self._session, call)
            started.append((probe, steps))
            self._advance(probe, steps)

    def _after(self, call: Call, started: list[tuple[Probe, Steps]]) -> None:
        try:
            for probe, steps in reversed(started):
                if not isinstance(call.error, CheckpointError | KeyboardInterrupt | SystemExit):
                    self._advance(probe, steps)
                    self._session.switchboard.count(probe)
        finally:
            for _, steps in started:
                steps.close()
            call.error = None  # its traceback holds the frame that holds `call`, and with it the job's tensors

    def _advance(self, probe: Probe, steps: Steps) -> None:
        try:
            with unwatched():
                next(steps, None)
        except CheckpointError:
            raise
        except Exception as error:
            self._session.switchboard.turn_off(probe, error)
