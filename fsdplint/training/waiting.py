"""When the host waits for a collective. Until it does, the call says nothing of how far the other ranks are."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fsdplint.interpreter import attributes, predicates
from fsdplint.interpreter.values import Arguments, Native, Obj, Value
from fsdplint.training import groups
from fsdplint.training.handled import Handled
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Rank
from fsdplint_rules.facts import Collective
from fsdplint_rules.places import Site


@dataclass(slots=True, eq=False)
class Work(Handled):
    """What a collective returns for `async_op=True`."""

    events: list[Collective]
    on_device: bool

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
        def wait(_: Arguments) -> Value:
            for event in () if self.on_device else self.events:  # NCCL's `wait` only makes the stream wait
                run.awaited(event)
            return run.unknown()

        return Native(wait) if name in ("wait", "is_completed", "get_future") else None


def issue(run: Trace, call: Invocation, events: list[Collective]) -> Value | None:
    """Record a collective, which has an event for each group that it may be on. Returns its `Work`, if it has one."""
    on_device = bool(call.option("on_device")) and groups.backend_of(run, call.get("group")) in ("nccl", "cuda:nccl")
    asynchronous = predicates.decided(run, call.given("asynchronous"), False) is True
    events = [run.emit(replace(event, blocks_host=not (on_device or asynchronous))) for event in events]
    run.queued += events if on_device else []
    return Obj(run.number(), role=Work(events, on_device), built=True, born=run.pc) if asynchronous else None


@effect
def wait_for_device(run: Trace, call: Invocation) -> Value:
    """To read any tensor's value waits for all that is queued before it."""
    if run.queued and run.pc.on(Rank.PEER).possible:
        for event in run.queued:
            run.awaited(event)
        run.queued.clear()
    if not isinstance(tensor := call.receiver, Obj):
        return run.unknown()
    method = attributes.unknown(run, tensor, call.row.short)
    del tensor.attrs[call.row.short]  # so that the next read comes here too
    return method
