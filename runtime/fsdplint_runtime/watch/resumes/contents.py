"""What a checkpoint holds, as plain data that keeps none of its tensors alive."""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.watch.resumes.samples import Sample, sample

Keys = tuple[str | int, ...]
COUNTS = re.compile(r"step|iter|epoch|update", re.IGNORECASE)
_OF_A_MODULE = re.compile(r"\.|extra_state$")
_DEEPEST, _WIDEST = 3, 64
_ENOUGH = 64  # of a state dict's tensors, to tell it from another


class Kind(enum.Enum):
    WEIGHTS = "weights"
    OPTIMIZER = "optimizer"
    SCHEDULER = "scheduler"
    SCALER = "gradient scaler"
    OTHER = "other"


@dataclass(frozen=True)
class Standing:
    """How far an optimizer has come."""

    rates: tuple[float, ...]
    count: int | None  # None if it keeps no count
    has_moments: bool

    @staticmethod
    def of(groups: Iterable[Any], state: Mapping[Any, Any]) -> Standing:
        rates = (scalar(group.get("lr")) for group in groups if isinstance(group, Mapping))
        moments = [each for each in state.values() if isinstance(each, Mapping) and each]
        count = scalar(moments[0].get("step")) if moments else None
        known = tuple(float(rate) for rate in rates if rate is not None)
        return Standing(known, None if count is None else int(count), bool(moments))


@dataclass(eq=False)
class Entry:
    keys: Keys
    kind: Kind
    identity: int = 0  # of the dict; another may have it once that is gone
    names: frozenset[str] = frozenset()  # of weights
    samples: frozenset[Sample] = frozenset()
    standing: Standing | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # of a scheduler
    is_plain: bool = False  # a number or a string
    taken: bool = False  # a live object got it

    def likeness(self, other: Entry) -> tuple[int, bool, int]:
        """A program may rename the keys, or cast the tensors, on the way to `load_state_dict`."""
        return len(self.samples & other.samples), self.identity == other.identity, len(self.names & other.names)


def kind_of(value: object) -> Kind:
    if not isinstance(value, dict):
        return Kind.OTHER
    if isinstance(value.get("param_groups"), list) and isinstance(value.get("state"), dict):
        return Kind.OPTIMIZER
    if "last_epoch" in value and "_last_lr" in value:
        return Kind.SCHEDULER
    if "scale" in value and "growth_factor" in value:
        return Kind.SCALER
    tensors = [each for each in value.values() if isinstance(each, Tensor)]
    nested = any(isinstance(each, dict) and not _OF_A_MODULE.search(str(key)) for key, each in value.items())
    are_weights = not nested and len(tensors) * 2 > len(value) and any(each.dtype.is_floating_point for each in tensors)
    return Kind.WEIGHTS if are_weights else Kind.OTHER


def entry(value: Any, keys: Keys = ()) -> Entry:
    found = Entry(keys, kind_of(value), id(value), is_plain=isinstance(value, str) or scalar(value) is not None)
    if found.kind is Kind.WEIGHTS:
        found.names = frozenset(map(str, value))
        spread = itertools.islice(value.values(), 0, None, len(value) // _ENOUGH + 1)
        found.samples = frozenset(filter(None, map(sample, spread)))
    elif found.kind is Kind.OPTIMIZER:
        found.standing = Standing.of(value["param_groups"], value["state"])
    elif found.kind is Kind.SCHEDULER:
        found.settings = settings_of(value)
    return found


def parts(value: object, keys: Keys = ()) -> list[tuple[Keys, Any]]:
    """The top-level entries, and those further down where a container holds states."""
    if not _is_record(value) or len(keys) >= _DEEPEST or kind_of(value) is not Kind.OTHER:
        return [(keys, value)]
    held = value.items() if isinstance(value, dict) else enumerate(value)  # type: ignore[arg-type]
    inner = [part for key, each in held if isinstance(key, str | int) for part in parts(each, (*keys, key))]
    return inner if not keys or any(kind_of(each) is not Kind.OTHER for _, each in inner) else [(keys, value)]


def _is_record(value: object) -> bool:
    """A long container is data, unless it is a dict that holds some object's state."""
    if isinstance(value, dict) and any(kind_of(each) is not Kind.OTHER for each in value.values()):
        return True
    return isinstance(value, dict | list | tuple) and len(value) <= _WIDEST


def numbers(payload: object) -> dict[Keys, int | float]:
    """Those at the top level, and the counters in a dict or a stateful object there."""
    found: dict[Keys, int | float | None] = {}
    for key, value in payload.items() if isinstance(payload, dict) and _is_record(payload) else ():
        found[key,] = scalar(value)
        inner = getattr(value, "__dict__", None) if hasattr(type(value), "load_state_dict") else value
        is_record = isinstance(inner, dict) and len(inner) <= _WIDEST and kind_of(inner) is Kind.OTHER
        if is_record and not hasattr(type(value), "step"):
            counters = ((name, each) for name, each in inner.items() if COUNTS.search(str(name)))  # type: ignore[union-attr]
            found |= {(key, name): scalar(each) for name, each in counters}
    return {keys: value for keys, value in found.items() if value is not None}


def settings_of(scheduler: Mapping[str, Any]) -> dict[str, Any]:
    """What a scheduler was built with."""
    plain = {name: value for name, value in scheduler.items() if type(value) in (int, float, str)}
    plain["base_lrs"] = [scalar(rate) for rate in scheduler.get("base_lrs", ())]
    return {name: value for name, value in plain.items() if name != "last_epoch" and not name.startswith("_")}


def scalar(value: object) -> int | float | None:
    if type(value) is Tensor and tensor_info.is_dense(value) and value.numel() == 1 and not value.is_meta:
        value = value.item()
    return value if isinstance(value, int | float) else None
