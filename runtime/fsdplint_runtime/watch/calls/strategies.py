"""What Lightning's Trainer and Fabric have in common."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

import torch.distributed as dist

from fsdplint_rules.facts import Framework, Handover, Layout, Path, Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.watch.calls.collectives import FABRICS, TRAINERS
from fsdplint_runtime.watch.probes import Call

_WRAPPERS = {"FSDPStrategy": Wrapper.FSDP1, "ModelParallelStrategy": Wrapper.FSDP2, "DDPStrategy": Wrapper.DDP}


def wrapper_of(strategy: object) -> Wrapper | None:
    return next(filter(None, (_WRAPPERS.get(kind.__name__) for kind in type(strategy).__mro__)), None)


def layout_of(strategy: object) -> Layout | None:
    """None for a subclass of the user's, which may save in any way."""
    if wrapper_of(strategy) not in (Wrapper.FSDP1, Wrapper.FSDP2):
        return Layout.FULL
    return Layout(private.frameworks.state_dict_type(strategy)) if is_stock(strategy) else None


def is_stock(value: object) -> bool:
    return package_of(type(value)) is not None


def package_of(kind: type) -> str | None:
    return next((package for package in (*FABRICS, *TRAINERS) if f"{kind.__module__}.".startswith(f"{package}.")), None)


def path_of(given: Any) -> Path | None:
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fsdecode(given)
    return Path(text if "://" in text else os.path.abspath(text))


def is_first_rank() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def handovers(call: Call, receiver: Framework, given: Iterable[tuple[str, object]]) -> Iterator[Handover]:
    """The objects of a call that failed, by role."""
    wanted = next(filter(None, map(package_of, type(call.receiver).__mro__)))
    for role, value in given:
        if package := next(filter(None, map(package_of, type(value).__mro__)), None):
            yield Handover(call.at, receiver, wanted, role, type(value).__name__, package)
