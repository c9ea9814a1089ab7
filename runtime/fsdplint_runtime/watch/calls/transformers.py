"""Transformers and PEFT."""

from __future__ import annotations

import ast
import os
import re
import weakref
from dataclasses import replace
from types import FrameType
from typing import Any

from fsdplint_rules.facts import Configured, How, Item, Layout, Option, Path, Save, Sink, State, Use, Wrapper
from fsdplint_rules.facts.resumes import Lookup, ModelOnly, Unengaged, Unsaved
from fsdplint_runtime import private
from fsdplint_runtime.watch import source
from fsdplint_runtime.watch.calls import accelerate, dcp, states
from fsdplint_runtime.watch.calls.files import file_name
from fsdplint_runtime.watch.peers import digest
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, probe
from fsdplint_runtime.watch.resumes import adapters
from fsdplint_runtime.watch.session import Session

_TRAINER = "transformers.trainer:Trainer"
_LOGS = re.compile(r"[\w.]*(print|info|warning|debug)\(")
_ARGUMENTS = ("fsdp", "gradient_checkpointing", "activation_checkpointing", "save_only_model", "load_best_model_at_end")


@probe(f"{_TRAINER}.__init__")
def built(session: Session, call: Call) -> Steps:
    yield
    if isinstance(call.error, ValueError):
        session.report([_settings(call, call.argument(2, "args"))], "FSDP504")


@probe(f"{_TRAINER}.train")
def resume(session: Session, call: Call) -> Steps:
    memory, arguments, checkpoint = session.memory, call.receiver.args, call.argument(1, "resume_from_checkpoint")
    memory.trainer = weakref.ref(call.receiver)
    memory.model_only = ModelOnly(call.at) if checkpoint and getattr(arguments, "save_only_model", False) else None
    # A caller that passes the argument, even as None, has made its own choice.
    if len(call.args) == 1 and not call.kwargs:
        _check_unengaged(session, call, arguments)
    memory.looked_up.clear()
    _compare_folders(session, call, arguments)
    try:
        yield
    finally:
        memory.trainer = memory.model_only = None
    if isinstance(call.error, FileNotFoundError) and checkpoint:
        session.report([_settings(call, call.receiver.args, "resume_from_checkpoint")], "FSDP504")


@probe("transformers.trainer_utils:get_last_checkpoint", calls_per_line=FIRST_SAVES)
def looked_up(session: Session, call: Call) -> Steps:
    yield
    name = source.variable_set_at(call.site) if call.result and call.direct else None
    if name is None:
        return
    # What goes to any call but a log's may be put to use, as the starting weights of a new run.
    calls = (node for node in ast.walk(source.around(call.site)[0]) if isinstance(node, ast.Call | ast.Return))
    if all(_LOGS.match(ast.unparse(node)) for node in calls if name in source.names_in(node)):
        session.memory.looked_up[os.path.realpath(call.argument(0, "folder"))] = call.at


@probe(f"{_TRAINER}.save_model", calls_per_line=FIRST_SAVES)
def save_model(session: Session, call: Call) -> Steps:
    accelerator = call.receiver.accelerator
    wrapper = accelerate.wrapper_of(accelerator)
    # Within a periodic checkpoint, the shards are written by the next call.
    if wrapper and call.direct and not call.argument(2, "_internal_call"):
        full = "FULL" in str(accelerator.state.fsdp_plugin.state_dict_type)
        layout = Layout.FULL if full else Layout.SHARDED
        session.report([Save(call.at, Sink.TRANSFORMERS, call=call.name, wrapper=wrapper, layout=layout)], "FSDP112")
    yield


@probe(
    "transformers.modeling_utils:PreTrainedModel.save_pretrained",
    "peft.peft_model:PeftModel.save_pretrained",
    calls_per_line=FIRST_SAVES,
)
def save_pretrained(session: Session, call: Call) -> Steps:
    module, memory = call.receiver, session.memory
    if call.argument(None, "state_dict") is not None or not private.fsdp.under_fsdp(module):
        return
    inspection = memory.inspection()
    model = memory.model(module, inspection)

    def report(layout: Layout) -> None:
        item = Item(State(0, model, layout), "the model")
        session.report([Save(call.at, Sink.TENSORS, (item,), Path(""), "save_pretrained")], "FSDP105", "FSDP107")

    if states.is_sliced(inspection, module, trainable_only=call.name.startswith("Peft")):
        report(Layout.FLAT)
    yield
    if call.error and model.wrapper is Wrapper.FSDP2:  # some versions gather by themselves
        report(Layout.SHARDED)


@probe("peft.peft_model:PeftModel.save_pretrained", calls_per_line=FIRST_SAVES)
def adapter_saved(session: Session, call: Call) -> Steps:
    """Judged at the next step, when the Trainer and its callbacks have written all that the checkpoint will hold."""
    yield
    folder = file_name(call.argument(1, "save_directory"))
    if call.error or folder is None or "Trainer.train" not in call.within or not session.is_first_rank:
        return
    where, outside = call.at, adapters.trained_outside(session.memory, call.receiver)

    def look(_optimizer: Any, _user: FrameType) -> bool:
        session.advise([Unsaved(where, name) for name in adapters.lacking(folder, outside)[:1]], "FSDP308")
        return True

    if outside:
        session.steps.after("adapter", look)


@probe("transformers.generation.utils:GenerationMixin.generate", calls=1)
def generate(session: Session, call: Call) -> Steps:
    module = call.receiver
    inspection = session.memory.inspection()
    sliced = private.fsdp.under_fsdp(module) and states.is_sliced(inspection, module)
    yield
    if sliced and isinstance(call.error, RuntimeError):
        model = replace(session.memory.model(module, inspection), gathered=False)
        session.report([Use(call.at, model, How.METHOD, "generate")], "FSDP107")


def _check_unengaged(session: Session, call: Call, arguments: Any) -> None:
    folder = os.path.realpath(arguments.output_dir)
    if getattr(arguments, "resume_from_checkpoint", None):
        session.advise([Unengaged(call.at, "resume_from_checkpoint", run=call.site)], "FSDP309")
    elif (found := session.memory.looked_up.get(folder)) and not getattr(arguments, "overwrite_output_dir", False):
        session.advise([Lookup(found, Path(folder), ignored_by=call.site)], "FSDP309")


def _compare_folders(session: Session, call: Call, arguments: Any) -> None:
    peers = session.peers
    if peers is None or arguments.world_size != peers.size or arguments.save_strategy == "no":
        return
    session.memory.counts[call.site] += 1
    mine = os.path.realpath(arguments.output_dir)
    first = peers.first(f"output/{digest(call.site)}/{session.memory.counts[call.site]}", mine)
    # Machines may each have a folder of their own.
    if first != mine and not arguments.save_on_each_node:
        path = Path(mine, unstable=dcp.source_of([first, mine]))
        session.advise([Save(call.at, Sink.TRANSFORMERS, path=path, call=call.name, collective=True)], "FSDP205")


def _settings(call: Call, arguments: object, *also: str) -> Configured:
    """The training arguments that can conflict with FSDP's settings."""
    site = call.site
    names = [*also, *(name for name in _ARGUMENTS if getattr(arguments, name, False))]
    options = [Option(name, True, key_site=site, value_site=site) for name in names]
    if "fsdp" in names:
        given = getattr(arguments, "fsdp_config", None) or {}
        section = tuple(Option(key, value, key_site=site, value_site=site) for key, value in given.items())
        options.append(Option("fsdp_config", key_site=site, children=section))
    return Configured(call.at, "trainer", tuple(options), launcher=accelerate.launcher_options(site))
