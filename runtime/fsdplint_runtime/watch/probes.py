"""A probe is a generator that runs around one library call: up to its `yield` before the call, and the rest after."""

from __future__ import annotations

import enum
import functools
import itertools
from collections.abc import Callable, Generator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from fsdplint_rules.facts import At
from fsdplint_rules.places import Site
from fsdplint_runtime.watch import frames

FIRST_STEPS = 3  # how often a call that can come at every step is watched
FIRST_SAVES = 20  # how often each line that saves or loads is checked

Steps = Generator[None, None, None]
_order = itertools.count(1)


def at(site: Site | None, **fields: Any) -> At:
    """The place of an event that comes after all events made so far."""
    return At(site, order=next(_order), **fields)


@dataclass(eq=False)
class Call:
    name: str  # as users write it: "torch.save", "Fabric.load"
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    caller: FrameType
    user: FrameType  # the nearest frame of the user's code
    within: tuple[str, ...]  # the watched calls between `user` and this one, outermost first
    result: Any = None
    error: BaseException | None = None
    news: Any = None  # plain data; where findings raise, one rank's reaches all that meet for this call

    @functools.cached_property
    def site(self) -> Site:
        return frames.site_of(self.user)

    @functools.cached_property
    def chain(self) -> tuple[Site, ...]:
        """The user's lines that lead here, outermost first."""
        return frames.chain_of(self.user)

    @property
    def at(self) -> At:
        return at(self.site)

    @property
    def direct(self) -> bool:
        """The user's code makes this call itself."""
        return self.caller is self.user

    @property
    def result_dropped(self) -> bool:
        return self.direct and frames.drops_result(self.caller)

    @property
    def receiver(self) -> Any:
        return self.args[0]

    def argument(self, position: int | None, name: str, default: Any = None) -> Any:
        """`position` counts `self`, and is None for a keyword-only argument."""
        if position is not None and position < len(self.args):
            return self.args[position]
        return self.kwargs.get(name, default)

    def replace(self, position: int, name: str, value: object) -> None:
        if position < len(self.args):
            self.args = (*self.args[:position], value, *self.args[position + 1 :])
        else:
            self.kwargs[name] = value


Body = Callable[[Any, Call], Steps]  # the first argument is the `Session`, whose module imports this one


class Turn(enum.IntEnum):
    """The order in which the probes of one call start."""

    FIRST = enum.auto()
    USUAL = enum.auto()
    LAST = enum.auto()


@dataclass(frozen=True, eq=False)
class Probe:
    body: Body
    targets: tuple[str, ...]  # "module:function" or "module:Class.method"
    calls: int | None = None  # after so many calls the probe is taken off, until it is armed again
    calls_per_line: int | None = None  # a line that has made so many calls is no longer checked
    armed: bool = True
    asks: bool = False  # it marks a moment at which the questions that had to wait are asked
    follows: bool = False  # it runs the checks that wait for a step
    meets: str | None = None  # the kind of meeting at which other ranks may be waiting for this probe
    turn: Turn = Turn.USUAL
    in_guard: bool = False  # it is the guard that makes this call


REGISTRY: list[Probe] = []


def name_of(target: str) -> str:
    """The `Call.name` of a target."""
    module, _, name = target.partition(":")
    return name if "." in name else f"{module}.{name}"


def probe(*targets: str, **options: Any) -> Callable[[Body], Probe]:
    def register(body: Body) -> Probe:
        REGISTRY.append(Probe(body, targets, **options))
        return REGISTRY[-1]

    return register
