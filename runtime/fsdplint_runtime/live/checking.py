"""`check`: the linter's rules on live state."""

from __future__ import annotations

from fsdplint_rules.facts import At, Event, Facts, Foreign, Item, Model, Optimizer, Path, Save, Sink, State, Wrapper
from fsdplint_rules.findings import Finding
from fsdplint_rules.judge import judge
from fsdplint_runtime import private
from fsdplint_runtime.live.finite import non_finite
from fsdplint_runtime.live.inspection import Inspection, job
from fsdplint_runtime.live.paths import Keys, spell
from fsdplint_runtime.live.payload import Found, Role, search
from fsdplint_runtime.serialization.notes import type_name

_SINKS = {sink.value: sink for sink in (Sink.TORCH, Sink.DCP, Sink.FABRIC, Sink.GUARD)}
_CALLS = {Sink.DCP: "dcp.save", Sink.FABRIC: "fabric.save", Sink.GUARD: "save"}


def check(state: object, sink: str = "torch.save") -> list[Finding]:
    """What would go wrong if `state` went to this saver: "torch.save", "dcp", "fabric" or "guard".

    It does not communicate and changes nothing, so any rank may call it alone.
    """
    if sink not in _SINKS:
        raise ValueError(f"unknown sink {sink!r}: expected one of {', '.join(map(repr, _SINKS))}")
    private.require_torch()
    found, inspection = search(state), Inspection()
    return findings(found, _SINKS[sink], inspection) + verdict([*non_finite(found, inspection)])


def findings(found: list[Found], sink: Sink, inspection: Inspection) -> list[Finding]:
    items = inspection.items_of(found, sink)
    wrapper = _strategy(items) if sink is Sink.FABRIC else None
    call = _CALLS.get(sink, sink.value)
    events: list[Event] = [Save(At(), sink, items, Path("checkpoint"), call, sink is not Sink.TORCH, wrapper)]
    seen = set()
    for each in found:
        if each.role is Role.MODULE and (root := inspection.layout(each.value).root) not in seen:
            seen.add(root)
            events += inspection.wrap_events(each.value, path=each.place.path)
    return verdict(events)


def value_findings(value: object, keys: Keys) -> list[Finding]:
    """For a value that has no plain form, and that only showed in an object's state."""
    return verdict([Save(At(), Sink.GUARD, (Item(Foreign(type_name(value)), spell(keys)),), call=_CALLS[Sink.GUARD])])


def verdict(events: list[Event]) -> list[Finding]:
    return list(judge(Facts(events, job()), runtime=True).findings)


def _strategy(items: tuple[Item, ...]) -> Wrapper | None:
    """A payload does not name Fabric's strategy, but a sharded model or state in it gives that away."""
    for item in items:
        thing: object = item.value.owner if isinstance(item.value, State) else item.value
        thing = thing.model if isinstance(thing, Optimizer) else thing
        if isinstance(thing, Model) and thing.wrapper and thing.wrapper.sharded:
            return thing.wrapper
    return None
