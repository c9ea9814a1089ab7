"""Whether a store that rank 0 serves is still there. Torch prints a stack trace at every use of one that has ended."""

from __future__ import annotations

import os
import socket
import threading
from typing import Any

_CONNECTING = 4.0  # seconds; Linux sends a lost SYN again after 1 s and after 3 s


class Lifeline:
    """An idle connection to the store, which the store's end closes. Looking at it sends nothing.

    A rank that wrongly took the store for gone would look absent to the others. So only proof counts: the connection
    was closed, and a new one is refused.
    """

    def __init__(self, server: tuple[str, int]) -> None:
        self._server = server
        self._lock = threading.Lock()
        self._line: socket.socket | None = None
        self._gone = False
        self._connect(again=False)

    @property
    def gone(self) -> bool:
        with self._lock:
            if self._line and _is_closed(self._line):
                self._line.close()
                self._connect(again=True)
            return self._gone

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()

    def _connect(self, again: bool) -> None:
        try:
            self._line = socket.create_connection(self._server, timeout=_CONNECTING)
            self._line.setblocking(False)
        except OSError as error:
            self._line, self._gone = None, again and isinstance(error, ConnectionRefusedError)


def server_in_rank_zero(store: Any) -> tuple[str, int] | None:
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    if hasattr(store, "port") and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return store.host, store.port
    return None


def _is_closed(line: socket.socket) -> bool:
    try:
        return not line.recv(1)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
