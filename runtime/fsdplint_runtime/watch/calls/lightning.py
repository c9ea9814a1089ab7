"""Lightning's Trainer."""

from __future__ import annotations

import ast
import weakref
from dataclasses import replace
from typing import Any

from torch import nn

from fsdplint_rules.conditions import Rank, only
from fsdplint_rules.facts import Framework, How, Layout, Save, Sink, State, TrainerBuilt, TrainerRun, Use, Wrapper
from fsdplint_rules.facts.resumes import Unengaged
from fsdplint_rules.resuming import asks_for_resume
from fsdplint_runtime import private
from fsdplint_runtime.watch import frames, payloads, source
from fsdplint_runtime.watch.calls import files, strategies
from fsdplint_runtime.watch.calls.collectives import TRAINERS
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.resumes.contents import Kind
from fsdplint_runtime.watch.session import Session

_AVERAGING = ("WeightAveraging", "EMAWeightAveraging", "StochasticWeightAveraging")
_GUARD = "fsdplint_runtime.callback:GuardCallback"


def _methods(*names: str) -> list[str]:
    return [f"{package}:Trainer.{name}" for package in TRAINERS for name in names]


@probe(*_methods("__init__"))
def built(session: Session, call: Call) -> Steps:
    yield
    if call.error:
        callbacks = call.argument(None, "callbacks")
        given = [("callback", each) for each in (callbacks if isinstance(callbacks, list) else [callbacks])]
        given.append(("strategy", call.argument(None, "strategy")))
        session.report(strategies.handovers(call, Framework.LIGHTNING, given), "FSDP605")
    else:
        session.memory.trainers[call.receiver] = call.site


@probe(*_methods("fit", "validate", "test", "predict"))
def run(session: Session, call: Call) -> Steps:
    trainer, stage = call.receiver, call.name.partition(".")[2]
    given = call.argument(1, "model")
    model = trainer.lightning_module if given is None else given
    path = call.argument(5 if stage in ("fit", "predict") else 3, "ckpt_path")
    session.memory.resuming = given is None or path is not None  # with no model, Lightning loads the best checkpoint
    event = _run(session, call, trainer, stage, model)
    session.report([event.trainer, event], "FSDP408", "FSDP410", *(["FSDP407"] if stage == "fit" else []))
    if stage == "fit":
        session.memory.trainer = weakref.ref(trainer)
        if path is None and (rebuilt := session.memory.rebuilt.get(model)):
            option, loaded = rebuilt
            session.advise([Unengaged(at(None), option, loaded, call.site)], "FSDP309")
    try:
        yield
    finally:
        if stage == "fit":
            session.memory.trainer = None
    if isinstance(call.error, TypeError):
        session.report(strategies.handovers(call, Framework.LIGHTNING, [("model", model)]), "FSDP605")
    elif call.error is None and stage == "fit":
        session.memory.fitted[model] = call.site


@probe(*(f"{package}.{private.frameworks.CONFIGURES_MODEL}" for package in TRAINERS))
def configure_model(session: Session, call: Call) -> Steps:
    trainer = call.argument(0, "trainer")
    model = trainer.lightning_module
    stage = (*call.within, "")[0].partition(".")[2]
    if session.memory.fitted.get(model) is None or not _overrides(model, "configure_model"):
        return
    layers = list(model.modules())
    yield
    trained = {
        id(layer) for layer in layers if private.modules.own_parameters(layer) or private.fsdp.flat_parameters(layer)
    }
    # A second `fit` may well be meant to start afresh.
    rebuilt = stage != "fit" and not trained.issubset(map(id, model.modules()))
    if rebuilt or (call.error and any(private.is_a(layer, private.wrappers.FSDP2) for layer in layers)):
        code = model.configure_model.__code__
        site = frames.site_at(code.co_filename, code.co_firstlineno)
        event = _run(session, call, trainer, stage, model)
        session.report([replace(event, rebuilt=site, resumes=session.memory.resuming)], "FSDP410")


@probe(*_methods("save_checkpoint"), calls_per_line=FIRST_SAVES)
def save_checkpoint(session: Session, call: Call) -> Steps:
    trainer = call.receiver
    holders = {"hyper_parameters": trainer.lightning_module, "datamodule_hyper_parameters": trainer.datamodule}
    recorded = {key: _hparams(holder) for key, holder in holders.items()}
    cleaned = any(private.is_a(each, _GUARD) for each in trainer.callbacks)
    items, _ = payloads.describe(session.memory, {} if cleaned else recorded, Sink.LIGHTNING)
    layout = strategies.layout_of(trainer.strategy)
    wrapper = strategies.wrapper_of(trainer.strategy) if layout else None
    path = strategies.path_of(call.argument(1, "filepath"))
    payloads.report(session, Save(call.at, Sink.LIGHTNING, items, path, call.name, True, wrapper, layout), [])
    yield
    raised = frames.raised_at(call.error) if isinstance(call.error, KeyError) else None
    gathers = wrapper is not None and wrapper.sharded and layout is Layout.FULL
    if raised and raised[1] == "on_save_checkpoint" and gathers and not strategies.is_first_rank():
        state = State(0, empty_on=~only(Rank.MAIN))
        session.report([Use(at(raised[0]), state, How.INDEX)], "FSDP111")


@probe(*(f"{package}.{private.frameworks.LOADS_MODULE}" for package in TRAINERS))
def load_from_checkpoint(session: Session, call: Call) -> Steps:
    yield
    path = files.file_name(call.argument(1, "checkpoint_path"))
    if call.error and path and files.is_sharded_checkpoint(path):
        files.explain_folder(session, call, path, "load_from_checkpoint")
    elif call.error is None and isinstance(call.result, nn.Module) and (option := _resume_option(call)):
        reads = (read for read in session.memory.start.reads if read.chain == call.chain)
        if any(read.of(Kind.OPTIMIZER) for read in reads):
            session.memory.rebuilt[call.result] = (option, call.site)


def _resume_option(call: Call) -> str | None:
    """Fine-tuning makes the same calls, so only the name of the path can say that a resume is meant."""
    calls = (node for node in ast.walk(source.around(call.site)[-1]) if isinstance(node, ast.Call))
    for node in (each for each in calls if ast.unparse(each.func).endswith("load_from_checkpoint")):
        given = [*node.args, *(each.value for each in node.keywords if each.arg == "checkpoint_path")][:1]
        for name in (name for each in given for name in source.names_in(each)):
            if asks_for_resume(name):
                return name
    return None


def _run(session: Session, call: Call, trainer: Any, stage: str, model: Any) -> TrainerRun:
    strategy = trainer.strategy
    averaging = (type(each).__name__ for each in trainer.callbacks if strategies.is_stock(each))
    algorithm = getattr(trainer.gradient_clip_algorithm, "value", trainer.gradient_clip_algorithm)
    stock = strategies.is_stock(strategy) and strategies.is_stock(trainer.precision_plugin)
    wrapper = strategies.wrapper_of(strategy) if strategies.is_stock(strategy) else None
    built = TrainerBuilt(
        at(session.memory.trainers.get(trainer) or call.site),
        id(trainer),
        wrapper,
        custom_policy=wrapper is Wrapper.FSDP1 and bool(strategy.kwargs.get("auto_wrap_policy")),
        clips_by_norm=stock and bool(trainer.gradient_clip_val) and algorithm in (None, "norm"),
        averaging_name=next((name for name in averaging if name in _AVERAGING), None),
    )
    layers = model.modules() if hasattr(model, "modules") else ()
    return TrainerRun(
        call.at,
        built,
        stage,
        fitted=session.memory.fitted.get(model),
        wraps_itself=any(map(private.fsdp.is_unit, layers)) or not _was_flattened(model),
        clips_itself=_overrides(model, "configure_gradient_clipping"),
    )


def _was_flattened(model: Any) -> bool:
    return hasattr(model, "modules") and any(map(private.fsdp.flat_parameters, model.modules()))


def _overrides(model: object, hook: str) -> bool:
    owner = next((kind for kind in type(model).__mro__ if hook in vars(kind)), None)
    return owner is not None and strategies.package_of(owner) is None


def _hparams(holder: object) -> object:
    """As the checkpoint holds them: Lightning turns its own kind of dict into a plain one."""
    recorded = getattr(holder, "hparams", None)
    return dict(recorded) if isinstance(recorded, dict) else recorded
