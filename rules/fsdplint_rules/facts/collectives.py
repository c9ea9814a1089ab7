"""Where ranks meet."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import (
    Model,
)
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Subgroup:
    """A process group that need not hold all ranks. Along a mesh's dimension, it stands for each of the groups."""

    id: int
    size: int | None = None
    has_main: bool | None = None  # it is rank 0 with other ranks of this job
    distinct: bool = False  # it was made in view, so no other such group is the same one


@dataclass(frozen=True)
class Collective(Event):
    """A call that completes only when every rank of its group has made it."""

    op: str  # calls with one `op` can meet each other: "barrier", "broadcast", "state_dict", "forward"; "?" meets any
    call: str = ""
    model: Model | None = None  # set when the call communicates only because of this model's wrapper
    wrapper_site: Site | None = None  # the wrap, strategy or setting that makes it communicate
    result_dropped: bool = False
    later_round: bool = False  # a loop's next pass, which the ranks that left the loop do not make
    absent: tuple[int, ...] = ()  # the ranks that were seen not to come
    blocks_host: bool = True  # False if Python goes on before the ranks have met, so that it orders no file operations
    makes_default_group: bool = False
    group: Subgroup | None = None  # None for all ranks
    by_group_rank: bool = False  # in `at.when`, rank 0 stands for the group's first member, and the others for the rest
    before_raise: bool = False  # the ranks that make it raise next
    steers: bool = False  # all ranks must act alike on its result, as on the step to go on from


@dataclass(frozen=True)
class Shutdown(Event):
    """A process group is destroyed."""
