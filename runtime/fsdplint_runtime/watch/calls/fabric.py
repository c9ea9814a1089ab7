"""Lightning Fabric."""

from __future__ import annotations

import os
from dataclasses import replace

from fsdplint_rules.facts import Framework, Layout, Load, Path, Save, Sink, Wrapper
from fsdplint_runtime.watch import payloads, results
from fsdplint_runtime.watch.calls import states, strategies, templates
from fsdplint_runtime.watch.calls.collectives import FABRICS
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Session


def _methods(*names: str) -> list[str]:
    return [f"{package}:Fabric.{name}" for package in FABRICS for name in names]


@probe(*_methods("__init__"))
def built(session: Session, call: Call) -> Steps:
    yield
    if call.error:
        given = [("strategy", call.argument(None, "strategy"))]
        session.report(strategies.handovers(call, Framework.FABRIC, given), "FSDP605")


@probe(*_methods("setup", "setup_module"))
def setup(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        results.follow(session, call, Framework.FABRIC)


@probe(*_methods("save"), calls_per_line=FIRST_SAVES)
def save(session: Session, call: Call) -> Steps:
    strategy, path = call.receiver.strategy, strategies.path_of(call.argument(1, "path"))
    layout = strategies.layout_of(strategy)
    items, steps = payloads.describe(session.memory, call.argument(2, "state"), Sink.FABRIC)
    states.put_to_use(session)
    # Only a missing folder makes the rule's reasoning from absence true.
    missing = bool(path and strategies.is_first_rank() and not os.path.isdir(os.path.dirname(path.text)))
    if path and missing and layout is Layout.FULL and os.path.isabs(path.text):
        path = Path(os.path.relpath(path.text))
    wrapper = strategies.wrapper_of(strategy) if layout else None
    event = Save(at(call.site, whole=missing), Sink.FABRIC, items, path, "fabric.save", True, wrapper, layout)
    payloads.report(session, event, steps)
    yield


@probe(*_methods("load"), calls_per_line=FIRST_SAVES)
def load(session: Session, call: Call) -> Steps:
    state = call.argument(2, "state")
    template = templates.Template(session, call, Sink.FABRIC, state) if isinstance(state, dict) else None
    yield
    if call.error is None and template:
        template.follow()
    elif isinstance(call.error, ValueError) and not state:
        event = Load(call.at, 0, Sink.FABRIC, call="fabric.load")
        if strategies.wrapper_of(call.receiver.strategy) is Wrapper.FSDP1:
            session.report([replace(event, wrapper=Wrapper.FSDP1)], "FSDP306")
