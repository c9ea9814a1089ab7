"""How often a waiting rank asks the store. A blocking wait would lock the connection, which torch shares."""

from __future__ import annotations

_RATE = 50_000  # requests a second, from all ranks together: one thread serves them


def pause(wanted: float, size: int) -> float:
    """The seconds to sleep, in a job of `size` ranks."""
    return max(min(wanted, 0.25), 0.0003, size / _RATE)
