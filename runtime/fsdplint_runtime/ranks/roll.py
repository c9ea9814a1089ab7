"""The roll call: all ranks have come, and with the same request."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fsdplint_rules import facts
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.ranks.failures import named, require_same
from fsdplint_runtime.ranks.team import Team
from fsdplint_runtime.storage.places import local_path


@dataclass(frozen=True)
class _Request:
    call: str
    keys: tuple[str, ...]
    paths: tuple[str, ...]  # as given, and with links followed
    options: Mapping[str, object]


def roll_call(team: Team, state: object, vet: Callable[[], object] = lambda: None, **options: object) -> None:
    """`vet` checks this rank's arguments. The option `path` is compared as a place, not as text."""

    def request() -> _Request:
        vet()
        place: tuple[Path, ...] = (local_path(options.pop("path"), team.call),) if "path" in options else ()
        paths = tuple(text for path in place for text in (str(path), os.path.realpath(path)))
        keys = tuple(spell((key,)) for key in state) if isinstance(state, Mapping) else ()
        return _Request(team.call, keys, paths, options)

    team.meet("the roll call", request, _compare)


def _compare(requests: list[_Request]) -> None:
    require_same("the function that they call", [request.call for request in requests])
    if len({request.paths[1:] for request in requests}) > 1:
        call, path = requests[0].call, facts.Path(requests[0].paths[0], unstable="seen")
        event = facts.Save(facts.At(), facts.Sink.GUARD, path=path, call=call, collective=True)
        require_same("the path", [each.paths[0] for each in requests], () if call == "load" else verdict([event]))
    for name in requests[0].options:
        require_same(f"`{name}`", [repr(request.options[name]) for request in requests])
    key_sets = [set(request.keys) for request in requests]
    odd = set.union(*key_sets) - set.intersection(*key_sets)
    if odd:
        holders = {key: named(rank for rank, keys in enumerate(key_sets) if key in keys) for key in sorted(odd)}
        raise CheckpointError(
            "the ranks differ in their keys: " + listing(f"{key} is only on {who}" for key, who in holders.items())
        )
