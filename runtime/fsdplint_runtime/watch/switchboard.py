"""Keeps each library function tapped by exactly those of its probes that are armed."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING

from fsdplint_runtime.watch.imports import ImportHooks
from fsdplint_runtime.watch.probes import Probe, name_of
from fsdplint_runtime.watch.taps import Tap

if TYPE_CHECKING:
    from fsdplint_runtime.watch.session import Session


class Switchboard:
    def __init__(self, session: Session, probes: Iterable[Probe]) -> None:
        self._session = session
        self._probes: dict[str, list[Probe]] = {}
        for probe in probes:
            for target in probe.targets:
                self._probes.setdefault(target, []).append(probe)
        self._armed = {probe for probes in self._probes.values() for probe in probes if probe.armed}
        self._broken: set[Probe] = set()
        self._calls: Counter[Probe] = Counter()
        self._taps: dict[str, Tap] = {}

    def connect(self, hooks: ImportHooks) -> None:
        for target in self._probes:
            hooks.when_imported(target.partition(":")[0], functools.partial(self._tap, target))

    def disconnect(self) -> None:
        self._armed.clear()
        for target in self._taps:
            self._connect(target)
        self._taps.clear()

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
        if target not in self._taps:
            self._probes[target] = [probe]
            self._taps[target] = Tap(self._session, owner, method, f"{owner.__name__}.{method}")
        self.arm(probe)

    def count(self, probe: Probe) -> None:
        self._calls[probe] += 1
        if self._calls[probe] == probe.calls:
            self.disarm(probe)

    def turn_off(self, probe: Probe, fault: Exception) -> None:
        if probe not in self._broken:
            self._broken.add(probe)
            self._session.reporter.fault(probe.body.__name__, fault)
            self.disarm(probe)

    def disarm(self, probe: Probe) -> None:
        self._armed.discard(probe)
        self._refresh(probe)
        if probe.meets:
            self._session.stop_attending(probe.meets)

    def _refresh(self, probe: Probe) -> None:
        for target in list(self._taps):
            if probe in self._probes[target]:
                self._connect(target)

    def _connect(self, target: str) -> None:
        self._taps[target].set_probes(tuple(probe for probe in self._probes[target] if probe in self._armed))

    def _tap(self, target: str, module: ModuleType) -> None:
        *classes, attribute = target.partition(":")[2].split(".")
        try:
            owner = functools.reduce(getattr, classes, module)
            self._taps[target] = Tap(self._session, owner, attribute, name_of(target))
            self._connect(target)
        except AttributeError:
            pass  # this version of the library has no such call
        except Exception as error:  # it would surface in the job's import statement
            self._session.reporter.fault(target, error)
