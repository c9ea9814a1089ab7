"""The rendezvous: all ranks have come, and with the same request."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fsdplint_rules import facts
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.failures import named, require_same
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.live.checking import verdict
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.storage import locations


@dataclass(frozen=True)
class _Request:
    call: str
    keys: tuple[str, ...]
    path: Path | None
    options: Mapping[str, object]


def rendezvous(
    coordinator: Coordinator, state: object, vet: Callable[[], object] = lambda: None, **options: object
) -> None:
    """`vet` checks this rank's arguments. The option `path` is compared as a place, which rank 0 looks up."""

    def request() -> _Request:
        vet()
        path = locations.locate(options.pop("path")) if "path" in options else None
        keys = tuple(spell((key,)) for key in state) if isinstance(state, Mapping) else ()
        return _Request(coordinator.call, keys, path, options)

    coordinator.meet("the rendezvous", request, _compare)


def _compare(requests: list[_Request]) -> None:
    require_same("the function that they call", [request.call for request in requests])
    paths = [request.path for request in requests if request.path]
    if len(set(map(locations.canonical, set(paths)))) > 1:
        call, path = requests[0].call, facts.Path(str(paths[0]), unstable="seen")
        event = facts.Save(facts.At(), facts.Sink.GUARD, path=path, call=call, collective=True)
        require_same("the path", paths, () if call == "load" else verdict([event]))
    for name in requests[0].options:
        require_same(f"`{name}`", [repr(request.options[name]) for request in requests])
    key_sets = [set(request.keys) for request in requests]
    odd = set.union(*key_sets) - set.intersection(*key_sets)
    if odd:
        holders = {key: named(rank for rank, keys in enumerate(key_sets) if key in keys) for key in sorted(odd)}
        raise CheckpointError(
            "the ranks differ in their keys: " + listing(f"{key} is only on {who}" for key, who in holders.items())
        )
