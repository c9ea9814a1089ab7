"""What stands for a call that the walk does not follow."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import dispatch
from fsdplint.interpreter.values import Arguments, Func
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective


def one_of(run: Trace, methods: list[Func], arguments: Arguments) -> None:
    start, certain = len(run.events), []
    for method in methods:
        dispatch.follow(run, method, run.unknown(), arguments)
        made = [event for event in run.take_back(start) if isinstance(event, Collective)]
        certain += [event for event in made if event.op != "?"]
        if not made:
            return
    for event in certain[:1]:
        reason = f"`{methods[0].function.name}` is one of this project's methods of that name, which communicate"
        at = run.at(event.at.site)
        at = replace(at, chain=event.at.chain, guarded=at.guarded if at.guarded != at.site else arguments.site)
        run.emit(replace(event, at=replace(at, assumptions=(*at.assumptions, reason))))
