"""Keeps the garbage collector out of a check's way."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MOST_YOUNG = 1_000_000  # objects, which are about 150 MB


@contextmanager
def collector_paused() -> Iterator[None]:
    """A check makes millions of objects that live long, and the collector would walk them over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def collect_young() -> None:
    """Bounds the memory while the collector is paused. Call it when most new objects are dead."""
    if gc.get_count()[0] > _MOST_YOUNG:
        gc.collect(0)


def spare_young() -> None:
    """Makes all new objects old, at no cost. Call it when most of them will live on."""
    if gc.get_count()[0] > _MOST_YOUNG // 10 and not gc.get_freeze_count():
        gc.freeze()
        gc.unfreeze()
