"""The version check, and instance tests that import nothing.

Classes are looked up in `sys.modules`: an object cannot be an instance of a class that nobody imported, and the guard
then imports no library that the job does not.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from packaging.version import Version

from fsdplint_runtime.errors import CheckpointError

OLDEST_TORCH, NEWEST_TORCH = "2.6", "2.14"
P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def require_torch() -> None:
    if Version(torch.__version__).release[:2] < Version(OLDEST_TORCH).release:
        raise CheckpointError(f"fsdplint.runtime needs torch {OLDEST_TORCH} or later; this is {torch.__version__}")


def versioned(function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        require_torch()
        try:
            return function(*args, **kwargs)
        except (AttributeError, ImportError) as error:
            raise CheckpointError(
                f"fsdplint.runtime knows the internals of torch {OLDEST_TORCH} to {NEWEST_TORCH}, and those of "
                f"{torch.__version__} differ: {error}"
            ) from error

    return checked


@functools.lru_cache(maxsize=4096)
def _lineage(kind: type) -> frozenset[int]:
    return frozenset(map(id, kind.__mro__))


def is_a(value: object, qualified: str) -> bool:
    """Whether `value` is an instance of "module:Class"."""
    module, _, name = qualified.partition(":")
    return id(getattr(sys.modules.get(module), name, None)) in _lineage(type(value))  # type: ignore[arg-type]
