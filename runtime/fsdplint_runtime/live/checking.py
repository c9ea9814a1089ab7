"""`check`: the linter's rules on live state."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint_rules.facts import At, Event, Facts, Path, Save, Sink
from fsdplint_rules.findings import Finding
from fsdplint_rules.judge import judge
from fsdplint_runtime import private
from fsdplint_runtime.live.inspection import Inspection, job
from fsdplint_runtime.live.payload import Found, search

_SINKS = {sink.value: sink for sink in (Sink.TORCH, Sink.DCP, Sink.FABRIC, Sink.GUARD)}


def check(state: object, sink: str = "torch.save") -> list[Finding]:
    """What would go wrong if `state` went to this saver: "torch.save", "dcp", "fabric" or "guard".

    It does not communicate and changes nothing, so any rank may call it alone.
    """
    if sink not in _SINKS:
        raise ValueError(f"unknown sink {sink!r}: expected one of {', '.join(map(repr, _SINKS))}")
    private.require_torch()
    return findings(search(state), _SINKS[sink], Inspection())


def findings(found: list[Found], sink: Sink, inspection: Inspection) -> list[Finding]:
    return list(judge(Facts(_events(found, sink, inspection), job()), runtime=True).findings)


def _events(found: list[Found], sink: Sink, inspection: Inspection) -> Iterator[Event]:
    items = inspection.items_of(found, sink)
    yield Save(At(), sink, items, Path("checkpoint"), sink.value, collective=sink is not Sink.TORCH)
