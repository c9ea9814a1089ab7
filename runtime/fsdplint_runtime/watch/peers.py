"""How watched ranks hear of each other: through the job's store, and never through a collective."""

from __future__ import annotations

import hashlib
import itertools
import json
import os
import socket
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch.distributed as dist

from fsdplint_runtime import private

_sessions = itertools.count()


class Peers:
    """One rank's view of one default process group. It keeps neither the group nor its store alive."""

    def __init__(self, group: dist.ProcessGroup) -> None:
        self.rank, self.size = group.rank(), group.size()
        self._group = weakref.ref(group)
        self._pid = os.getpid()
        # torchrun's store outlives both a process group and a restart of the workers.
        self._prefix = f"fsdplint/watch/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_sessions)}/"
        self._server = _server_in_rank_zero(self._store)
        self._everyone = False
        self.put(f"status/{self.rank}", {})
        self.add("watching")

    @property
    def current(self) -> bool:
        """False once the group is destroyed, and in a forked data loader worker."""
        group = self._group()
        return os.getpid() == self._pid and group is not None and dist.group.WORLD is group

    @property
    def reachable(self) -> bool:
        """A store that rank 0 serves ends with it, and torch prints a stack trace at every use after that."""
        if not self.current:
            return False
        if self._server and self.rank:
            try:
                socket.create_connection(self._server, timeout=1).close()
            except OSError:
                return False
        return True

    @property
    def everyone(self) -> bool:
        """Whether all ranks are watched. One that is not would look absent."""
        self._everyone = self._everyone or self.add("watching", 0) >= self.size
        return self._everyone

    @property
    def _store(self) -> Any:
        return private.default_store()

    def add(self, key: str, amount: int = 1) -> int:
        return int(self._store.add(self._prefix + key, amount))

    def put(self, key: str, value: object) -> None:
        self._store.set(self._prefix + key, json.dumps(value))

    def first(self, key: str, value: object) -> Any:
        """Offer a value, and get that of whichever rank offered first."""
        return json.loads(self._store.compare_set(self._prefix + key, "", json.dumps(value)))

    def has(self, key: str) -> bool:
        return bool(self._store.check([self._prefix + key]))

    def get(self, key: str) -> Any:
        return json.loads(self._store.get(self._prefix + key)) if self.has(key) else None

    def get_all(self, keys: Iterable[str]) -> list[Any]:
        return [json.loads(value) for value in self._store.multi_get([self._prefix + key for key in keys])]

    def append(self, key: str, value: object) -> None:
        self._store.append(self._prefix + key, json.dumps(value) + "\n")

    def appended(self, key: str) -> list[Any]:
        lines = self._store.get(self._prefix + key).splitlines() if self.has(key) else []
        return [json.loads(line) for line in lines]

    def delete(self, key: str) -> None:
        self._store.delete_key(self._prefix + key)

    def claim(self, what: str) -> bool:
        """True on one rank only: on rank 0 if it asks in time, as launchers often show no other rank's output."""
        key = f"claim/{digest(what)}"
        if self.rank:
            wait_for(lambda: not self.reachable or self.has(key), 0.5)
        return not self.reachable or self.add(key) == 1

    def leave(self) -> None:
        """Rank 0 serves the store a moment longer, for ranks that are still in their last watched call."""
        if self._server and self.reachable:
            self.add("left")
            if not self.rank:
                wait_for(lambda: self.add("left", 0) >= self.size, 1)


def wait_for(condition: Callable[[], object], seconds: float) -> bool:
    """Ask ever less often, so that many waiting ranks do not flood the store, yet none oversleeps by over a tenth."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited >= seconds:
            return False
        time.sleep(min(0.0002 + waited / 10, 0.25, seconds - waited))
    return True


def digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()


def _server_in_rank_zero(store: Any) -> tuple[str, int] | None:
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    if hasattr(store, "port") and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return store.host, store.port
    return None
