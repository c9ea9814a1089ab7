"""The job's key-value store, as the ranks of one call use it."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch.distributed as dist
from torch.distributed import PrefixStore  # type: ignore[attr-defined]

from fsdplint_runtime import private

_PIECE = 4 << 20  # a value of over 8 MB breaks the client's connection for good
_KEYS_AT_ONCE = 64

R = TypeVar("R")


class StoreLost(Exception):
    """The store failed, or stopped answering."""


@dataclass(frozen=True)
class Channel:
    """A part of the job's store, in which calls take turns. It outlives the process group, and never uses it."""

    rank: int
    size: int
    store: Any  # None without a process group

    @classmethod
    def of_job(cls) -> Channel:
        if not (dist.is_available() and dist.is_initialized()):
            return cls(0, 1, None)
        return cls(dist.get_rank(), dist.get_world_size(), PrefixStore("fsdplint/guard", private.default_store()))

    def beside(self, name: str) -> Channel:
        """For calls that run at the same time as this channel's."""
        return replace(self, store=None if self.store is None else PrefixStore(name, self.store))


class RoundStore:
    """The keys of one round. The round's number lives in the store, so a rank that missed a call is not out of step."""

    def __init__(self, channel: Channel) -> None:
        self._job = channel.store
        self._own: set[str] = set()
        self._shared: set[str] = set()
        self.enter_round()

    def enter_round(self) -> None:
        """Move to the round that is open."""
        self._round = int(self._job.compare_set("round", "", "0"))
        self._store: Any = PrefixStore(str(self._round), self._job)  # torch's stubs lack some methods

    def close_round(self) -> None:
        """Whoever enters from now on starts the next round."""
        self._job.compare_set("round", str(self._round), str(self._round + 1))

    def put(self, values: Mapping[str, bytes]) -> None:
        for batch in _batches(list(values)):
            heads = []
            for key in batch:
                pieces = [values[key][start : start + _PIECE] for start in range(0, len(values[key]), _PIECE)]
                for index, piece in enumerate(pieces[1:], 1):
                    self._store.set(self._note(f"{key}+{index}", self._own), piece)
                heads.append(len(pieces).to_bytes(4, "big") + pieces[0])
            self._store.multi_set([self._note(key, self._own) for key in batch], heads)

    def get(self, keys: list[str]) -> list[Any]:
        values = []
        for batch in _batches(keys):
            for key, head in zip(batch, self._store.multi_get(batch), strict=True):
                rest = (self._store.get(f"{key}+{index}") for index in range(1, int.from_bytes(head[:4], "big")))
                values.append(pickle.loads(b"".join((head[4:], *rest))))
        return values

    def has(self, key: str) -> bool:
        return bool(self._store.check([key]))

    def settle(self, key: str, proposal: str) -> str:
        """The first proposal for a key stands, and every rank gets that one."""
        return str(self._store.compare_set(self._note(key, self._shared), "", proposal), "utf-8")

    def count(self, key: str, more: int) -> int:
        return int(self._store.add(self._note(key, self._shared), more))

    def sign(self, key: str, rank: int) -> None:
        self._store.append(self._note(key, self._shared), f"{rank} ")

    def signed(self, key: str) -> set[int]:
        return set(map(int, self._store.get(key).split()))

    def first_in_job(self, what: str) -> bool:
        return bool(self._job.add(f"once/{what}", 1) == 1)

    def erase_own(self) -> None:
        self._erase(self._own)

    def erase_shared(self) -> None:
        self._erase(self._shared)

    def _erase(self, keys: set[str]) -> None:
        for key in keys:
            self._job.delete_key(key)

    def _note(self, key: str, keys: set[str]) -> str:
        keys.add(f"{self._round}/{key}")
        return key


def _batches(keys: list[str]) -> Iterator[list[str]]:
    return (keys[start : start + _KEYS_AT_ONCE] for start in range(0, len(keys), _KEYS_AT_ONCE))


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
