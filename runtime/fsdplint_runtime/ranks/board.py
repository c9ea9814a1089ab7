"""The job's key-value store, as the ranks of one call use it."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from torch.distributed import PrefixStore  # type: ignore[attr-defined]

from fsdplint_runtime import private

_PIECE = 4 << 20  # a value of over 8 MB breaks the client's connection for good

R = TypeVar("R")


class StoreLost(Exception):
    """The store failed, or stopped answering."""


class Board:
    """The keys of one round. The round's number lives in the store, so a rank that missed a call is not out of step."""

    def __init__(self) -> None:
        # Under torchrun the store, and so the keys of earlier workers, outlives a restart.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self._job = PrefixStore(f"fsdplint/guard/{attempt}", private.default_store())
        self._round = int(self._job.compare_set("round", "", "0"))
        self._store = PrefixStore(str(self._round), self._job)
        self._keys: set[str] = set()

    def close_round(self) -> None:
        """Whoever calls from now on starts the next round."""
        self._job.compare_set("round", str(self._round), str(self._round + 1))

    def put(self, key: str, data: bytes) -> None:
        pieces = [data[start : start + _PIECE] for start in range(0, len(data), _PIECE)]
        for index, piece in enumerate(pieces[1:], 1):
            self._store.set(self._used(f"{key}+{index}"), piece)  # type: ignore[arg-type]
        self._store.set(self._used(key), len(pieces).to_bytes(4, "big") + pieces[0])  # type: ignore[arg-type]

    def get(self, key: str) -> Any:
        first = self._store.get(self._used(key))
        rest = (self._store.get(self._used(f"{key}+{index}")) for index in range(1, int.from_bytes(first[:4], "big")))
        return pickle.loads(b"".join((first[4:], *rest)))

    def has(self, *keys: str) -> bool:
        return self._store.check(list(keys))

    def settle(self, key: str, proposal: str) -> str:
        """The first proposal for a key stands, and every rank gets that one."""
        return self._store.compare_set(self._used(key), "", proposal).decode()

    def count(self, key: str, more: int) -> int:
        return self._store.add(self._used(key), more)

    def erase(self) -> None:
        for key in self._keys:
            self._store.delete_key(key)

    def _used(self, key: str) -> str:
        self._keys.add(key)
        return key


def bounded(talk: Callable[[], R], seconds: float) -> R:
    """Run store calls in a thread: when the process that serves the store is frozen, they ignore their timeout."""
    results: list[R] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(talk())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, name="fsdplint-store", daemon=True)
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    if results:
        return results[0]
    if errors:
        raise StoreLost(str(errors[0]).partition("\n")[0]) from errors[0]
    raise StoreLost("it does not answer")
