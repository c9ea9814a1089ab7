"""Where ranks meet."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import (
    Model,
)
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Collective(Event):
    """A call that returns only when every rank of the job has made it. Calls on subgroups are not facts."""

    op: str  # calls with one `op` can meet each other: "barrier", "broadcast", "state_dict", "forward"; "?" meets any
    call: str = ""
    model: Model | None = None  # set when the call communicates only because of this model's wrapper
    wrapper_site: Site | None = None  # the wrap, strategy or setting that makes it communicate
    result_dropped: bool = False
    later_round: bool = False  # a loop's next pass, which the ranks that left the loop do not make
    absent: tuple[int, ...] = ()  # the ranks that were seen not to come
    blocks_host: bool = True  # False if Python goes on before the ranks have met, so that it orders no file operations
    makes_default_group: bool = False


@dataclass(frozen=True)
class Shutdown(Event):
    """A process group is destroyed."""
