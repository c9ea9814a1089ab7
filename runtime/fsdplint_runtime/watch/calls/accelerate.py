"""Accelerate."""

from __future__ import annotations

import os
from typing import Any

from torch import nn
from torch.optim import Optimizer

from fsdplint_rules.conditions import ALWAYS
from fsdplint_rules.facts import (
    Configured,
    Framework,
    How,
    Load,
    Model,
    Option,
    Prepare,
    Save,
    Sink,
    State,
    Use,
    Wrapper,
)
from fsdplint_rules.places import Site
from fsdplint_rules.settings.tables import table
from fsdplint_runtime import private
from fsdplint_runtime.watch import frames, results
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Session

_ACCELERATOR = "accelerate.accelerator:Accelerator"
_VARIABLES = {"transformer_layer_cls_to_wrap": "FSDP_TRANSFORMER_CLS_TO_WRAP"}
SETTINGS_CODES = ("FSDP502", "FSDP503", "FSDP504")


@probe(f"{_ACCELERATOR}.__init__", calls_per_line=1)
def built(session: Session, call: Call) -> Steps:
    # A plugin built in code overrides the launcher's settings.
    if call.argument(None, "fsdp_plugin") is None and (options := launcher_options(call.site)):
        session.report([Configured(call.at, "launcher", options)], *SETTINGS_CODES)
    yield


@probe(f"{_ACCELERATOR}.prepare", f"{_ACCELERATOR}.prepare_model")
def prepare(session: Session, call: Call) -> Steps:
    accelerator, given = call.receiver, [*call.args[1:], *call.kwargs.values()]
    yield
    if not call.direct:
        return
    inspection = session.memory.inspection()
    models = tuple(Model(id(each)) for each in given if isinstance(each, nn.Module))
    method = call.name.partition(".")[2]
    if isinstance(call.error, ValueError):
        optimizers = tuple(inspection.optimizer(each) for each in given if isinstance(each, Optimizer))
        session.report([Prepare(call.at, 0, method, wrapper_of(accelerator), models, optimizers)], "FSDP604")
    elif call.error is None:
        results.follow(session, call, Framework.ACCELERATE)
        early = session.memory.loaded_early.get(accelerator)
        if early and models:
            events = [Load(early, 0, Sink.ACCELERATE, handle=0), Prepare(call.at, 0, method, models=models)]
            session.report_later(("early load", id(accelerator)), events, "FSDP304")


@probe(f"{_ACCELERATOR}.load_state")
def load_state(session: Session, call: Call) -> Steps:
    accelerator, folder = call.receiver, call.argument(1, "input_dir")
    session.drop(("early load", id(accelerator)))
    session.memory.loaded_early.forget(accelerator)
    yield
    if call.error is None and not private.frameworks.prepared_by(accelerator)[0]:
        names = os.listdir(folder) if folder and os.path.isdir(folder) else ["model"]
        if any("model" in name for name in names):
            session.memory.loaded_early[accelerator] = call.at


@probe(f"{_ACCELERATOR}.save_state", calls_per_line=FIRST_SAVES)
def save_state(session: Session, call: Call) -> Steps:
    wrapper = wrapper_of(call.receiver)
    if wrapper is None:
        return
    models, optimizers = private.frameworks.prepared_by(call.receiver)
    inspection = session.memory.inspection()
    facts = tuple(map(inspection.model, models)), tuple(map(inspection.optimizer, optimizers))
    prepared = Prepare(at(None), 0, "prepared", None, *facts)
    session.report([prepared, Save(call.at, Sink.ACCELERATE, wrapper=wrapper, handle=0)], "FSDP604")
    yield
    raised = frames.raised_at(call.error) if isinstance(call.error, IndexError) else None
    if raised:  # the only code of the user's that runs here is a hook, and its list of weights is empty under FSDP
        session.report([Use(at(raised[0]), State(0, empty_on=ALWAYS), How.INDEX)], "FSDP111")


@probe(f"{_ACCELERATOR}.save")
def save(session: Session, call: Call) -> Steps:
    """Marks the `torch.save` within as the user's own."""
    yield


def wrapper_of(accelerator: Any) -> Wrapper | None:
    if accelerator.distributed_type != "FSDP":
        return None
    return Wrapper.FSDP2 if getattr(accelerator, "is_fsdp2", False) else Wrapper.FSDP1


def launcher_options(site: Site) -> tuple[Option, ...]:
    """The launcher's FSDP settings, from the variables that it gives its workers. It gives its defaults too."""
    if os.environ.get("ACCELERATE_USE_FSDP", "").lower() != "true":
        return ()
    options = []
    for key in table("launcher").keys:
        text = os.environ.get(_VARIABLES.get(key.name, f"FSDP_{key.name.upper()}"))
        if text is not None and text.lower() not in (str(key.default).lower(), "none"):
            value = {"true": True, "false": False}.get(text.lower(), int(text) if text.isdigit() else text)
            options.append(Option(f"fsdp_{key.name}", value, key_site=site, value_site=site))
    section = Option("fsdp_config", key_site=site, children=tuple(options))
    return Option("distributed_type", "FSDP", key_site=site), section
