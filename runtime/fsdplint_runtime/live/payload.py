"""Finds the values of a payload that a rule may have something to say about."""

from __future__ import annotations

import contextlib
import enum
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, Dataset

from fsdplint_runtime import private
from fsdplint_runtime.live.paths import Keys, subscript
from fsdplint_runtime.serialization import arrays, atoms, containers, statefuls

_DEEPEST_ATTRIBUTE = 6
_NOT_SEARCHED = (type, types.ModuleType, types.FunctionType, enum.Enum, Dataset, Tensor)


class Role(enum.Enum):
    MODULE = enum.auto()
    OPTIMIZER = enum.auto()
    SCHEDULER = enum.auto()
    STATEFUL = enum.auto()
    OPTIMIZER_STATE = enum.auto()  # a dict in the form of `Optimizer.state_dict()`
    TENSORS = enum.auto()  # a tensor, or a container that directly holds some
    DATASET = enum.auto()  # held by an object
    OTHER = enum.auto()  # anything that is not plain data


@dataclass(frozen=True)
class ValuePath:
    path: str
    keys: Keys = ()
    objects: int = 0  # how many objects that are no containers lie on the way: only pickle looks into those

    def under(self, key: Any, attribute: bool = False) -> ValuePath:
        return replace(self, path=self.path + (f".{key}" if attribute else subscript(key)), keys=(*self.keys, key))


@dataclass(frozen=True)
class Found:
    role: Role
    value: Any
    place: ValuePath


def search(payload: object, name: str = "state") -> list[Found]:
    return list(_Search().visit(payload, ValuePath(name)))


def loose_tensors(found: Iterable[Found]) -> Iterator[tuple[str, Tensor]]:
    """Those that lie in the payload's own containers, each with its path."""
    for each in found:
        if each.role is Role.TENSORS and not each.place.objects:
            if isinstance(each.value, Tensor):
                yield each.place.path, each.value
            else:
                held = containers.entries(each.value)
                yield from ((each.place.under(key).path, value) for key, value in held if isinstance(value, Tensor))


def attributes_of(value: object) -> dict[str, Any]:
    """Those in `__slots__` too."""
    found = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def with_inner_optimizers(reference: Any) -> list[Optimizer]:
    """An optimizer, and those that it holds at any depth, as Lookahead, SAM or a container of several does."""
    family = [private.wrappers.unwrap(reference)[0]]
    for optimizer in family:
        own = {name: held for name, held in vars(optimizer).items() if name not in ("state", "param_groups")}
        inner = (private.wrappers.unwrap(each.value)[0] for each in search(own) if each.role is Role.OPTIMIZER)
        family += [each for each in dict.fromkeys(inner) if each not in family]
    return family


def is_scheduler(value: object) -> bool:
    """Also one of another library, which has no common base class."""
    held = getattr(value, "__dict__", {}).get("optimizer")
    steps = callable(getattr(type(value), "step", None)) and not hasattr(value, "zero_grad")
    return isinstance(value, LRScheduler) or (isinstance(held, Optimizer) and steps and bool(statefuls.access(value)))


def role_of(value: object) -> Role | None:
    """The role of a live object; None for data."""
    inner = private.wrappers.unwrap(value)[0]
    if isinstance(inner, nn.Module):
        return Role.MODULE
    if isinstance(inner, Optimizer):
        return Role.OPTIMIZER
    if isinstance(inner, DataLoader) or statefuls.access(inner):
        return Role.SCHEDULER if is_scheduler(inner) else Role.STATEFUL
    return None


class _Search:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, bool], object] = {}  # holds each value, so that no id is used again

    def visit(self, value: Any, place: ValuePath) -> Iterator[Found]:
        if atoms.is_plain(value):
            return
        again = (id(value), bool(place.objects)) in self._seen
        self._seen[id(value), bool(place.objects)] = value
        if isinstance(value, Tensor):
            yield Found(Role.TENSORS, value, place)
        elif role := role_of(value):
            yield Found(role, value, place)
            if role in (Role.SCHEDULER, Role.STATEFUL) and not again:
                yield from self._attributes(value, place)
        elif again:
            return
        elif opened := containers.opened(value):
            if opened[1] and not place.objects:
                yield Found(Role.OTHER, value, place)
            yield from self._contents(opened[0], place, containers.has_fields(value))
        else:
            if not place.objects or isinstance(value, Dataset):
                yield Found(Role.DATASET if place.objects else Role.OTHER, value, place)
            yield from self._attributes(value, place)

    def _contents(self, contents: containers.Container, place: ValuePath, fields: bool) -> Iterator[Found]:
        if isinstance(contents, dict) and isinstance(contents.get("state"), dict) and "param_groups" in contents:
            yield Found(Role.OPTIMIZER_STATE, contents, place)
            yield from self.visit(contents["param_groups"], place.under("param_groups"))
            return
        # A state dict is one culprit. A tensor beside other things is its own.
        held = [value for key, value in containers.entries(contents) if not str(key).endswith("_extra_state")]
        together = len(held) > 1 and all(isinstance(value, Tensor) for value in held)
        if together:
            yield Found(Role.TENSORS, contents, place)
        for key, value in containers.entries(contents):
            if not atoms.is_plain(key):
                yield from self.visit(key, place.under(key))
            if atoms.is_plain(value) or (together and isinstance(value, Tensor)):
                continue
            if isinstance(value, Tensor) and private.fsdp.is_flat_key(key):
                yield Found(Role.TENSORS, {key: value}, place.under(key))
            else:
                yield from self.visit(value, place.under(key, fields))

    def _attributes(self, value: Any, place: ValuePath) -> Iterator[Found]:
        if place.objects >= _DEEPEST_ATTRIBUTE or isinstance(value, _NOT_SEARCHED) or arrays.is_array(value):
            return
        inner = replace(place, objects=place.objects + 1)
        if isinstance(value, types.MethodType):
            yield from self.visit(value.__self__, inner.under("__self__", attribute=True))
            return
        names = {
            name: getattr(value, name)
            for name in ("func", "args", "keywords")
            if private.is_a(value, "functools:partial")
        }
        for name, held in {**attributes_of(value), **names}.items():
            yield from self.visit(held, inner.under(name, attribute=True))
