"""Replaces library functions with ones that run their armed probes around each call, and puts them back.

A probe's own fault turns that probe off, and never reaches the job.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any, Protocol

from torch.compiler import is_dynamo_compiling

from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.imports import ImportHooks
from fsdplint_runtime.watch.probes import Call, Probe, Steps, name_of
from fsdplint_runtime.watch.reporter import Reporter

Function = Callable[..., Any]


class _Session(Protocol):
    reporter: Reporter

    def stop_attending(self, kind: str) -> None: ...


class _Thread(threading.local):
    def __init__(self) -> None:
        self.calls: dict[_WatchedFunction, Call] = {}  # those under way, outermost first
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


class Patcher:
    """Keeps each library function wrapped by exactly those of its probes that are armed."""

    def __init__(self, session: _Session, probes: Iterable[Probe]) -> None:
        self.session = session
        self._probes: dict[str, list[Probe]] = {}
        for probe in probes:
            for target in probe.targets:
                self._probes.setdefault(target, []).append(probe)
        self._armed = {probe for probes in self._probes.values() for probe in probes if probe.armed}
        self._broken: set[Probe] = set()
        self._calls: Counter[Probe] = Counter()
        self._functions: dict[str, _WatchedFunction] = {}

    def connect(self, hooks: ImportHooks) -> None:
        for target in self._probes:
            hooks.when_imported(target.partition(":")[0], functools.partial(self._patch, target))

    def disconnect(self) -> None:
        self._armed.clear()
        for target in self._functions:
            self._connect(target)
        self._functions.clear()

    def arm(self, *probes: Probe) -> None:
        """Watch the next few calls, as when the job has built another optimizer."""
        for probe in set(probes) - self._broken:
            self._calls[probe] = 0
            self._armed.add(probe)
            self._refresh(probe)

    def extend(self, probe: Probe, kind: type, method: str) -> None:
        """Arm a probe, also on a class that is known only now."""
        owner = next(base for base in kind.__mro__ if method in vars(base))
        target = f"{id(owner)}.{method}"
        if target not in self._functions:
            self._probes[target] = [probe]
            self._functions[target] = _WatchedFunction(self, owner, method, f"{owner.__name__}.{method}")
        self.arm(probe)

    def count(self, probe: Probe) -> None:
        self._calls[probe] += 1
        if self._calls[probe] == probe.calls:
            self.disarm(probe)

    def turn_off(self, probe: Probe, fault: Exception) -> None:
        if probe not in self._broken:
            self._broken.add(probe)
            self.session.reporter.fault(probe.body.__name__, fault)
            self.disarm(probe)

    def disarm(self, probe: Probe) -> None:
        self._armed.discard(probe)
        self._refresh(probe)
        if probe.meets:
            self.session.stop_attending(probe.meets)

    def _refresh(self, probe: Probe) -> None:
        for target in list(self._functions):
            if probe in self._probes[target]:
                self._connect(target)

    def _connect(self, target: str) -> None:
        self._functions[target].set_probes(tuple(probe for probe in self._probes[target] if probe in self._armed))

    def _patch(self, target: str, module: ModuleType) -> None:
        *classes, attribute = target.partition(":")[2].split(".")
        try:
            owner = functools.reduce(getattr, classes, module)
            self._functions[target] = _WatchedFunction(self, owner, attribute, name_of(target))
            self._connect(target)
        except AttributeError:
            pass  # this version of the library has no such call
        except Exception as error:  # it would surface in the job's import statement
            self.session.reporter.fault(target, error)


class _WatchedFunction:
    """One function, replaced for as long as it has an armed probe."""

    def __init__(self, patcher: Patcher, owner: object, attribute: str, name: str) -> None:
        self._patcher, self._name = patcher, name
        self._patch = _Patch(owner, attribute, self._wrap)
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
        user, expects_guard = caller, any(probe.in_guard for probe in self.probes)
        for frame in frames.outwards(caller):
            if frames.is_guards(frame) and not expects_guard:  # it makes its own checks and has its own rendezvous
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
            steps = probe.body(self._patcher.session, call)
            started.append((probe, steps))
            self._advance(probe, steps)

    def _after(self, call: Call, started: list[tuple[Probe, Steps]]) -> None:
        try:
            for probe, steps in reversed(started):
                if not isinstance(call.error, CheckpointError | KeyboardInterrupt | SystemExit):
                    self._advance(probe, steps)
                    self._patcher.count(probe)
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
            self._patcher.turn_off(probe, error)


class _Patch:
    """Swaps one function or method for its replacement."""

    def __init__(self, owner: object, name: str, wrap: Callable[[Function], Function]) -> None:
        self._owner, self._name = owner, name
        self._inherited = name not in vars(owner)
        found = inspect.getattr_static(owner, name)
        self._original = found
        if self._inherited:
            self._replacement: Any = wrap(_from_base(owner, name, found))
        elif isinstance(found, staticmethod | classmethod):
            self._replacement = type(found)(wrap(found.__func__))
        else:
            self._replacement = wrap(found)

    def apply(self) -> None:
        self._swap(self._original, self._replacement)

    def undo(self) -> None:
        self._swap(self._replacement, self._original)

    def _swap(self, old: object, new: object) -> None:
        if isinstance(self._owner, ModuleType):
            _rebind(old, new)
        elif self._inherited and new is self._original:
            if vars(self._owner).get(self._name) is old:
                delattr(self._owner, self._name)
        # If another library has wrapped the name since, its wrapper stays.
        elif vars(self._owner).get(self._name, old) is old:
            setattr(self._owner, self._name, new)


def _from_base(owner: Any, name: str, found: Function) -> Function:
    """Look an inherited method up at each call: the base's may be patched too, and a mixin may come between."""

    def inherited(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(owner, self), name)(*args, **kwargs)

    inherited.__name__, inherited.__doc__ = name, found.__doc__
    inherited.__wrapped__ = found  # type: ignore[attr-defined]
    return inherited


def _rebind(old: object, new: object) -> None:
    """Change a function in every module, since `from torch import save` has made names of its own."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # `vars` would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            for name in [name for name, value in names.copy().items() if value is old]:
                names[name] = new
