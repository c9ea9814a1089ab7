"""All the facts of one run, and what is known of the job as a whole."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from packaging.specifiers import SpecifierSet

from fsdplint_rules.facts.events import Event

E = TypeVar("E", bound=Event)


@dataclass(frozen=True)
class Job:
    # By library ("torch", "lightning", "accelerate", "transformers", ...). A library with no entry is undeclared.
    versions: Mapping[str, SpecifierSet] = field(default_factory=dict)
    world_size: int | None = None
    has_lightning_module: bool | None = None  # anywhere in the project
    started_plainly: bool = False  # there are commands that start it, and none of them starts ranks
    allows_globals: bool = False  # it calls `add_safe_globals` somewhere
    loads_anything: bool = False  # it sets TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD somewhere
    unpickles: bool = True  # some load in the project may take pickled objects
    requeues: bool = False  # the project has a scheduler start a pre-empted job again
    live: bool = False  # the events happened on real ranks. A launch command does not show which code its ranks run


class Facts:
    def __init__(self, events: Iterable[Event], job: Job | None = None) -> None:
        self.events = tuple(events)
        self.job = job or Job()
        self._by_type: dict[type[Event], list[Event]] = {}
        for event in self.events:
            self._by_type.setdefault(type(event), []).append(event)

    def of(self, kind: type[E]) -> Sequence[E]:
        """The events of one type, in order."""
        return cast("Sequence[E]", self._by_type.get(kind, ()))
