"""How one rank calls the others to a meeting after a training step, without a collective and without waiting for them.

The ranks' hosts run ahead of each other, and one that waited here could hold up a collective that another has begun. So
one key in the store says up to which call things are decided, and whether that last call is a meeting. The first rank
to get further decides the next. A rank that wants a meeting puts it at the first call that nobody has passed.
"""

from __future__ import annotations

import contextlib
import functools
import math
import time

from fsdplint_runtime.coordination import polling
from fsdplint_runtime.coordination.store import Channel, StoreLost, bounded
from fsdplint_runtime.errors import CheckpointError

_RANKS_PER_CALL = 64  # a larger job may decide several calls at once, as its ranks queue at one server
_SHARE_OF_A_STEP = 0.005
_LINGER = 10.0


class Gate:
    def __init__(self, channel: Channel, timeout: float) -> None:
        self._channel, self._timeout = channel, timeout
        self._call, self._last = 0, time.monotonic()
        self._seen, self._decided, self._meets = "", 0, False

    def meets(self, wanted: bool, alert: bool = False) -> bool:
        """True on all ranks at the same call, and then they must meet. `alert` says that one may be wanted soon."""
        if self._channel.size == 1:
            return wanted
        self._call += 1
        now, before = time.monotonic(), self._last
        self._last = now
        while self._decided < self._call or (wanted and not self._meets):
            self._propose(1 if wanted or alert else self._calls_at_once(now - before), wanted)
        meets = self._meets and self._decided == self._call
        self._meets &= not meets
        return meets

    def _calls_at_once(self, step_seconds: float) -> int:
        size = self._channel.size
        needed = polling.pause(0, size) / _SHARE_OF_A_STEP / max(step_seconds, 1e-6)
        return min(math.ceil(needed), 1 + size // _RANKS_PER_CALL)

    def _propose(self, calls: int, meeting: bool) -> None:
        proposal = f"{self._decided + calls} {meeting:d}"
        ask = functools.partial(self._channel.store.compare_set, "gate", self._seen, proposal)
        try:
            self._seen = str(bounded(ask, self._timeout), "ascii")
        except StoreLost as error:
            raise CheckpointError(f"`after_step` failed: the job's store is out of reach ({error})") from error
        self._decided, self._meets = int(self._seen[:-2]), self._seen.endswith("1")

    def leave(self, linger: bool) -> None:
        """Rank 0 may serve the store, so it stays a little for ranks that have not made their last call."""
        store, size, start = self._channel.store, self._channel.size, time.monotonic()

        def talk() -> None:
            left = store.add("left", 1)
            while linger and self._channel.rank == 0 and left < size and time.monotonic() - start < _LINGER:
                time.sleep(polling.pause(0.01, size))
                left = store.add("left", 0)

        if size > 1:
            with contextlib.suppress(StoreLost):
                bounded(talk, 2 * _LINGER)
