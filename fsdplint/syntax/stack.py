"""Room for deep recursion. LibCST's parser overflows an ordinary stack, which ends the process."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_STACK_BYTES = 256 << 20  # address space only: pages are committed as they are used
_RECURSION_LIMIT = 60_000

_lock = threading.Lock()
_here = threading.local()
_outer_limits: list[int] = []


def _in_big_frame(work: Callable[[], T]) -> T:
    return work()


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps a chunk each time that a call crosses the end of the
# last. A frame that is just over a power of two gets a chunk of twice its size, and all deeper frames fit in the rest.
_in_big_frame.__code__ = _in_big_frame.__code__.replace(co_stacksize=1 << 16)


def on_big_stack(work: Callable[[], T]) -> T:
    """Call `work` in a thread with a big stack, unless this is one."""
    if getattr(_here, "big", False):
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        _here.big = True
        with _lock:
            _outer_limits.append(sys.getrecursionlimit())
            sys.setrecursionlimit(max(_RECURSION_LIMIT, _outer_limits[-1]))
        try:
            results.append(_in_big_frame(work))
        except BaseException as error:
            errors.append(error)
        finally:
            # The limit is shared by all threads, and the others' stacks cannot bear this one.
            with _lock:
                sys.setrecursionlimit(_outer_limits.pop())

    thread = threading.Thread(target=run, name="fsdplint", daemon=True)
    with _lock:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]
