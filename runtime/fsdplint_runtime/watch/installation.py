"""Starts a session as soon as the job has imported torch."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

from fsdplint_runtime.watch.imports import ImportHooks
from fsdplint_runtime.watch.reporter import Options, log_fault

if TYPE_CHECKING:
    from fsdplint_runtime.watch.session import Session


class _Installation:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._hooks = ImportHooks()
        self._session: Session | None = None
        self._hooks.when_imported("torch", self._start)

    def _start(self, _: ModuleType) -> None:
        try:
            from fsdplint_runtime.watch.calls import PROBES
            from fsdplint_runtime.watch.session import Session

            self._session = Session(self.options, PROBES)
            self._session.start(self._hooks)
        except Exception as error:  # it would surface in the job's `import torch`
            log_fault("watch()", error)
            self.remove()

    def remove(self) -> None:
        self._hooks.remove()
        session, self._session = self._session, None
        if session:
            session.stop()


_installed: list[_Installation] = []


def install(raises: bool, timeout: float) -> Callable[[], None] | None:
    """Return what undoes it; or, when it is there already, change its options and return None."""
    if _installed:
        _installed[0].options.raises, _installed[0].options.timeout = raises, timeout
        return None
    _installed.append(_Installation(Options(raises, timeout)))
    return lambda: _installed.pop().remove()
