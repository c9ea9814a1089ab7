"""Effects that start code in other processes or threads."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import calls
from fsdplint.interpreter.values import NONE, Arguments, Const, Obj, RankNumber, Seq, Slot, Value
from fsdplint.training import ranks
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective


@effect
def spawn(run: Trace, call: Invocation) -> Value:
    first = call.option("first")
    if first == "self":
        if not (call.runner and ranks.is_single(run, call)):
            run.emit(Collective(run.at(call.site), "launch"))
        function, rest = call.get("function"), replace(call.arguments, values=call.arguments.values[1:], dropped=False)
        return calls.call(run, function, rest.after(call.receiver or NONE)) if function else NONE
    arguments = _arguments(call)
    if first is None:
        calls.call(run, call.need("function"), arguments)
        return run.unknown()
    count = call.given("processes")
    alone = ranks.is_one(run, count.attrs.get("num_workers", count) if isinstance(count, Obj) else count)
    run.started(1 if alone else None)
    with run.elsewhere(-run.number(), alone):
        if first == "rank":
            # The index is the local rank, but scripts that spawn mostly run on one node and use it as the global one.
            arguments = arguments.after(Const(0) if alone else RankNumber("global"))
        if call.option("starts_group") and not alone:
            run.emit(Collective(run.at(call.site), "start"))
        calls.call(run, call.need("function"), arguments)
    return run.unknown()


def _arguments(call: Invocation) -> Arguments:
    if (config := call.given("config")) is not None:
        return Arguments(call.site, [Slot(config)])
    extra, keywords = call.get("args") or Seq([]), "kwargs" in call.arguments.keywords
    if isinstance(extra, Seq) and not extra.open:
        return Arguments(call.site, list(extra.slots), {}, False, keywords)
    return Arguments(call.site, [], {}, True, keywords)
