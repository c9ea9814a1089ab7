"""How watched ranks hear of each other: through the job's store, and never through a collective."""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch.distributed as dist

from fsdplint_runtime import private
from fsdplint_runtime.coordination import polling
from fsdplint_runtime.watch.generation import Generation
from fsdplint_runtime.watch.lifeline import Lifeline, server_in_rank_zero

LATE_START = 5.0  # how long, once, ranks wait for the others' `watch()`


class Peers:
    """One rank's view of one default process group. It keeps neither the group nor its store alive.

    `number` counts the groups and the `watch()` calls of this process: the store may outlive both. Keys can be used
    once this rank is `admitted`.
    """

    def __init__(self, rank: int, size: int, number: int) -> None:
        self.rank, self.size = rank, size
        self._group = weakref.ref(dist.group.WORLD)
        self._pid = os.getpid()
        self._root, self._prefix = f"fsdplint/watch/{number}", ""
        self._generation = Generation(self._store, self._root, rank)
        self._server = server_in_rank_zero(self._store)
        self._lifeline = Lifeline(self._server) if self._server and rank else None
        self._since = time.monotonic()
        self._lock = threading.RLock()
        self._untold: list[Callable[[], None]] = []
        self._everyone = False
        self._admit()

    @property
    def current(self) -> bool:
        """False once the group is destroyed, and in a forked data loader worker."""
        group = self._group()
        return os.getpid() == self._pid and group is not None and dist.group.WORLD is group

    @property
    def reachable(self) -> bool:
        return self.current and not (self._lifeline and self._lifeline.gone)

    @property
    def admitted(self) -> bool:
        """Whether this rank knows which keys are those of the workers that run now."""
        with self._lock:
            if not self._prefix:
                self._admit()
            return bool(self._prefix)

    @property
    def ready(self) -> bool:
        """Reachable and admitted. In the first seconds, it waits for that."""
        with suppress(dist.DistError):
            patience = self._since + LATE_START - time.monotonic()
            return self.wait_for(lambda: not self.reachable or self.admitted, patience) and self.reachable
        return False

    @property
    def everyone(self) -> bool:
        """Whether all ranks are watched. One that is not would look absent. Rank 0 admits the others as it asks."""
        with self._lock:
            if not self._everyone and self.admitted:
                if not self.rank:
                    self._generation.find(self._store)
                self._everyone = self.add("watching", 0) >= self.size
            return self._everyone

    @property
    def introduced(self) -> bool:
        """Whether this rank has done its part in admitting ranks, or can do no more."""
        return not self.reachable or (self.admitted if self.rank else self.everyone)

    @property
    def _store(self) -> Any:
        return private.default_store()

    def _admit(self) -> None:
        if generation := self._generation.find(self._store):
            self._prefix = f"{self._root}/{generation}/"
            self.put(f"status/{self.rank}", {})
            while self._untold:
                self._untold.pop(0)()
            self.add("watching")

    def tell(self, write: Callable[[], None]) -> None:
        """Write now; or, in order, before this rank counts as watched."""
        with self._lock:
            if self._prefix:
                write()
            else:
                self._untold.append(write)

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
        if not self.ready:
            return True
        key = f"claim/{digest(what)}"
        if self.rank:
            self.wait_for(lambda: not self.reachable or self.has(key), 0.5)
        return not self.reachable or self.add(key) == 1

    def leave(self) -> None:
        """Rank 0 serves the store a moment longer, for ranks that are still in their last watched call."""
        if self._server and self.reachable and self.admitted:
            self.add("left")
            if not self.rank:
                self.wait_for(lambda: self.add("left", 0) >= self.size, 1)

    def close(self) -> None:
        if self._lifeline:
            self._lifeline.close()

    def wait_for(self, condition: Callable[[], object], seconds: float) -> bool:
        """Ask ever less often, so that many waiting ranks do not flood the store."""
        start = time.monotonic()
        while not condition():
            waited = time.monotonic() - start
            if waited >= seconds:
                return False
            time.sleep(min(polling.pause(waited / 10, self.size), seconds - waited))
        return True


def digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()
