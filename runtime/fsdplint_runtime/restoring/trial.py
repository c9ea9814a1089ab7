"""Tries an object's `load_state_dict` on a copy, for `preflight`. The job must not be able to tell."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from torch.optim import Optimizer
from torch.utils.data import DataLoader

from fsdplint_runtime import private
from fsdplint_runtime.live import shards
from fsdplint_runtime.live.payload import Found, Role, search, with_inner_optimizers
from fsdplint_runtime.restoring.objects import ObjectLoad

# The built-in modules through which Python reaches files, processes and the network.
_SYSTEM = frozenset({"posix", "nt", "io", "_io", "_socket", "_posixsubprocess", "_sqlite3"})


class _ReachedOutside(BaseException):
    """Not an `Exception`, so that the loader's own handlers let it through."""


def try_on_a_copy(load: ObjectLoad) -> None:
    held = search(load.target)
    if any(map(_is_entangled, held)) or sys.getprofile() is not None:
        return
    memo = {id(each.value): _stand_in(each.value) for each in held if each.role is Role.OPTIMIZER}
    memo |= {id(each.value): each.value for each in held if each.role is Role.DATASET}
    try:
        twin = copy.deepcopy(load.target, memo)
    except Exception:  # it holds a lock or a file, which says nothing about its state
        return
    with contextlib.suppress(_ReachedOutside), _confined():
        load.apply(twin)


def _is_entangled(held: Found) -> bool:
    """Too large to copy, or a copy would still lead to live objects, as an optimizer that wraps another does."""
    value = private.wrappers.unwrap(held.value)[0]
    if held.role is Role.OPTIMIZER:
        return private.modules.has_own_loader(value) or len(with_inner_optimizers(value)) > 1
    return held.role is Role.MODULE or shards.is_distributed(held.value) or isinstance(value, DataLoader)


def _stand_in(reference: Optimizer) -> Optimizer:
    """An optimizer for a scheduler to write its rates to."""
    optimizer = private.wrappers.unwrap(reference)[0]
    twin: Optimizer = object.__new__(type(optimizer))
    groups = [
        {key: value if key == "params" else copy.deepcopy(value) for key, value in group.items()}
        for group in optimizer.param_groups
    ]
    vars(twin).update(
        vars(optimizer), param_groups=groups, state=copy.copy(optimizer.state), defaults=dict(optimizer.defaults)
    )
    return twin


@contextlib.contextmanager
def _confined() -> Iterator[None]:
    """Ends the trial before a call that reaches beyond the copy.

    A logger that cuts its file back to the saved step would cut it to step 0, since `preflight` comes before `load`.
    And a rank that ends its trial there would leave the others waiting in the barrier that follows.
    """

    def stop(frame: FrameType, event: str, callee: Any) -> None:
        system = event == "c_call" and callee.__module__ in _SYSTEM
        if system or str(frame.f_globals.get("__name__")).startswith("torch.distributed."):
            raise _ReachedOutside

    sys.setprofile(stop)
    try:
        yield
    finally:
        sys.setprofile(None)
