"""Weights and moments that are NaN or infinite. A run may diverge at any step, so every save is checked."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace

from fsdplint_rules.facts import NonFinite
from fsdplint_runtime import private
from fsdplint_runtime.live.finite import non_finite
from fsdplint_runtime.live.payload import search
from fsdplint_runtime.watch import frames, trained
from fsdplint_runtime.watch.calls.collectives import FABRICS, TRAINERS
from fsdplint_runtime.watch.calls.files import file_name
from fsdplint_runtime.watch.probes import Call, Steps, Turn, name_of, probe
from fsdplint_runtime.watch.session import Session

_ACCELERATOR = "accelerate.accelerator:Accelerator"

Saved = Mapping[str, object]  # what a call saves, each part under the name that a finding gives it


def _argument(position: int, keyword: str, name: str = "state") -> Callable[[Call], Saved]:
    return lambda call: {name: call.argument(position, keyword)}


def _into_file(payload: str, target: str) -> Callable[[Call], Saved]:
    def saved(call: Call) -> Saved:
        return {} if file_name(call.argument(1, target)) in (None, os.devnull) else {"state": call.argument(0, payload)}

    return saved


def _lightning(call: Call) -> Saved:
    trainer = call.receiver
    return {"model": trainer.model, "optimizers": [] if call.argument(2, "weights_only") else trainer.optimizers}


def _prepared(call: Call) -> Saved:
    return dict(zip(("models", "optimizers"), private.frameworks.prepared_by(call.receiver), strict=True))


def _pretrained(call: Call) -> Saved:
    given = call.argument(None, "state_dict")
    return {"model": call.receiver} if given is None else {"state_dict": given}


# A framework's save is judged at its start: it may delete old checkpoints, or write some files, before the weights.
_SAVES: dict[str, Callable[[Call], Saved]] = {
    "torch:save": _into_file("obj", "f"),
    "safetensors.torch:save_file": _into_file("tensors", "filename"),
    "torch.distributed.checkpoint:save": _argument(0, "state_dict"),
    "torch.distributed.checkpoint:async_save": _argument(0, "state_dict"),
    **{f"{package}:Fabric.save": _argument(2, "state") for package in FABRICS},
    **{f"{package}:Trainer.save_checkpoint": _lightning for package in TRAINERS},
    f"{_ACCELERATOR}.save": _argument(1, "obj"),
    f"{_ACCELERATOR}.save_model": _argument(1, "model", "model"),
    f"{_ACCELERATOR}.save_state": _prepared,
    "transformers.trainer:Trainer.save_model": lambda call: {"model": call.receiver.model},
    "transformers.modeling_utils:PreTrainedModel.save_pretrained": _pretrained,
    "peft.peft_model:PeftModel.save_pretrained": _pretrained,
}
_BY_NAME = {name_of(target): saved for target, saved in _SAVES.items()}


@probe(*_SAVES, turn=Turn.FIRST)
def finite_weights(session: Session, call: Call) -> Steps:
    # The saves inside a save, on its thread or on one that it starts, hold the same tensors.
    if frames.is_users(call.user) and _BY_NAME.keys().isdisjoint(call.within):
        memory = session.memory
        session.tally.saves += call.direct or call.name.startswith("Trainer")
        saved = _BY_NAME[call.name](call).items()
        found = [each for name, value in saved for each in search(trained.marked(memory, value), name)]
        if found and (events := non_finite(found, memory.inspection())):
            call.news = (events[0].path, events[0].nan)
    yield


@probe(*_SAVES, turn=Turn.LAST)
def diverged(session: Session, call: Call) -> Steps:
    """If the ranks have met for this call, each has heard by now of a shard that only another holds."""
    if call.news:
        findings = session.reporter.judge([NonFinite(call.at, *call.news)], ["FSDP113"])
        # Each rank may find another tensor first. The message names it, and the line is told once.
        session.reporter.deliver(findings if session.options.raises else [replace(each, path="") for each in findings])
    yield
