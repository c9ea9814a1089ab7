"""Loads, and the live objects that get their state. They are followed up to the next optimizer step."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.utils.data import get_worker_info

from fsdplint_runtime import private
from fsdplint_runtime.live.payload import Role, role_of
from fsdplint_runtime.watch.calls import dcp, mismatches, resumed, states, training
from fsdplint_runtime.watch.calls.collectives import FABRICS, TRAINERS
from fsdplint_runtime.watch.calls.files import file_name
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, probe
from fsdplint_runtime.watch.resumes import contents, first_step, samples
from fsdplint_runtime.watch.resumes.contents import Entry, Kind, Standing
from fsdplint_runtime.watch.resumes.run import Run
from fsdplint_runtime.watch.resumes.start import Read, Weights
from fsdplint_runtime.watch.session import Session

_MOST_RESTORES = 64  # after one load; weight averaging makes one at every step
# The number in such a file's name is a rank, and Accelerate's `step` in it counts the batches of one accumulation.
_GENERATORS = ("random_states", "rng_state")
_NUMBER = re.compile(r"\d+")
_SHARDING = ("FSDPStrategy", "ModelParallelStrategy")
_KINDS = {Role.MODULE: Kind.WEIGHTS, Role.OPTIMIZER: Kind.OPTIMIZER, Role.SCHEDULER: Kind.SCHEDULER}


@probe("torch:load", "safetensors.torch:load_file", calls_per_line=FIRST_SAVES * 4)
def file_read(session: Session, call: Call) -> Steps:
    path = file_name(call.argument(0, "f" if call.name == "torch.load" else "filename"))
    if path is None or get_worker_info() or session.memory.start.filling:
        return
    if not call.direct and os.path.basename(path).startswith(_GENERATORS):
        return
    yield
    if call.error is None and isinstance(call.result, dict | list | tuple):
        _open(session, call, path, by_user=call.direct).describe(call.result)
        if call.direct:
            session.ask_later("missing key", lambda _: mismatches.explain_missing_key(session))
    elif call.error and call.direct and not isinstance(call.error, OSError):
        resumed.load_failed(session, call, os.path.abspath(path))


@probe("transformers.trainer_callback:TrainerState.load_from_json")
def trainer_state_read(session: Session, call: Call) -> Steps:
    yield
    if call.error is None and (path := file_name(call.argument(1, "json_path"))):
        _open(session, call, path, by_user=False).numbers = {("global_step",): call.result.global_step}


@probe("torch.distributed.checkpoint:load", calls_per_line=FIRST_SAVES)
def folder_read(session: Session, call: Call) -> Steps:
    template, path = call.argument(0, "state_dict"), dcp.path_of(call)
    if not isinstance(template, dict) or session.memory.start.filling:
        return
    with _filling(session, call, path or "a checkpoint") as read:
        yield
    if call.error is None:
        _filled(session, call, read, template, seen=True)
        # Each rank may have an entry of its own, and a framework takes a folder's parts one by one.
        if call.direct and path and session.is_first_rank:
            asked = {_NUMBER.sub("0", str(key).partition(".")[0]) for key in template}
            read.skipped = sorted(key for key in dcp.saved_keys(path) if _NUMBER.sub("0", key) not in asked)


@probe(*(f"{package}.strategies:{name}.load_checkpoint" for package in (*FABRICS, *TRAINERS) for name in _SHARDING))
def read_by_strategy(session: Session, call: Call) -> Steps:
    """A strategy that shards has a reader of its own. It restores the modules and optimizers, and returns the rest."""
    path = file_name(call.args[1] if call.args[1:] else call.kwargs.get("path") or call.kwargs.get("checkpoint_path"))
    with _filling(session, call, path or "a checkpoint") as read:
        yield
    if call.error is None:
        state = call.argument(2, "state")
        read.describe(call.result)
        read.numbers |= contents.numbers(state)


@probe("fsdplint_runtime.exporting:export", "deepspeed.runtime.engine:DeepSpeedEngine.save_checkpoint")
def counted_save(session: Session, call: Call) -> Steps:
    """An export makes its own checks, and DeepSpeed's shards are not read."""
    session.tally.saves += 1
    yield


@probe(*(f"{package}:Fabric.load" for package in FABRICS), calls_per_line=FIRST_SAVES)
def read_by_fabric(session: Session, call: Call) -> Steps:
    """Fabric fills the state that it is given, and hands back the rest."""
    state = call.argument(2, "state")
    yield
    reads = [read for read in session.memory.start.reads if read.chain == call.chain]
    if call.error is None and reads and isinstance(call.result, dict):
        rest = _open(session, call, reads[-1].path, by_user=True) if state and call.result else None
        if rest:
            rest.describe(call.result)
        for read in reads:
            read.by_user = not state
            read.entries = [each for each in read.entries if not (rest and each.keys and each.keys[0] in call.result)]


@probe("torch.nn:Module.load_state_dict", calls=_MOST_RESTORES, armed=False)
def weights_given(session: Session, call: Call) -> Steps:
    found = _source(session, call, Kind.WEIGHTS)
    yield
    state = call.argument(1, "state_dict")
    if call.error and call.direct and found:
        resumed.load_failed(session, call, found[0].path)
    elif call.error is None and found and not mismatches.matched_nothing(call.result, state):
        _take(session, *found)
        _sample(session, call, found[0], call.receiver, getattr(call.result, "missing_keys", ()))


@probe(
    "torch.optim:Optimizer.load_state_dict",
    "torch.amp:GradScaler.load_state_dict",
    *training.SCHEDULER_LOADS,
    calls=_MOST_RESTORES,
    armed=False,
)
def state_given(session: Session, call: Call) -> Steps:
    kind = Kind.SCALER if "Scaler" in call.name else _KINDS[Role.OPTIMIZER if "Optim" in call.name else Role.SCHEDULER]
    # Accelerate's `prepare` moves an optimizer's state by loading it again.
    found = None if any("prepare" in name for name in call.within) else _source(session, call, kind)
    yield
    if found and call.error is None:
        _take(session, *found)
        session.memory.start.objects.append((kind, found[0]))
    elif found and call.direct:
        resumed.load_failed(session, call, found[0].path)


@probe("torch.amp:GradScaler.__init__")
def scaler_built(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        session.memory.scalers[call.receiver] = call.site


@probe(private.modules.OPTIMIZER_STEPPED, armed=False, follows=True)
def stepped(session: Session, call: Call) -> Steps:
    if not session.steps.stepped(call.receiver, call.caller):
        session.patcher.disarm(stepped)
    yield


def restored_unseen(session: Session, call: Call, path: str, state: dict[str, Any]) -> Read:
    """For a load whose inner calls are not watched."""
    read = _open(session, call, path, by_user=False)
    _filled(session, call, read, state, seen=False)
    return read


def _open(session: Session, call: Call, path: str, by_user: bool) -> Read:
    read = Read(call.at, call.chain, path if "://" in path else os.path.abspath(path), by_user)
    session.memory.start.add(read)
    session.patcher.arm(weights_given, state_given, states.load_state_dict)
    resumed.loaded(session, call)
    return read


@contextmanager
def _filling(session: Session, call: Call, path: str) -> Iterator[Read]:
    start = session.memory.start
    start.filling = _open(session, call, path, by_user=call.direct)
    try:
        yield start.filling
    finally:
        start.filling = None


def _filled(session: Session, call: Call, read: Read, template: dict[str, Any], seen: bool) -> None:
    """`seen` says whether the calls that restored the live objects were watched."""
    inner, read.entries = read.entries, []
    read.describe(template)
    for entry, (_, value) in zip(read.entries, contents.parts(template), strict=True):
        role = role_of(value) if hasattr(type(value), "load_state_dict") else None
        if role in _KINDS:
            entry.kind = _KINDS[role]
        if role is Role.OPTIMIZER:
            entry.standing = Standing.of(getattr(value, "param_groups", ()), getattr(value, "state", {}))
        if role is Role.MODULE and not seen:
            _sample(session, call, read, value)
        elif role in _KINDS and not seen:
            session.memory.start.objects.append((entry.kind, read))
        # Tensors are filled in place. An optimizer's or a scheduler's dict has yet to be handed on.
        if role or entry.kind in (Kind.WEIGHTS, Kind.OTHER):
            _take(session, read, entry)
    read.entries += [each for each in inner if each.standing and not read.of(Kind.OPTIMIZER)]


def _source(session: Session, call: Call, kind: Kind) -> tuple[Read, Entry] | None:
    start, state = session.memory.start, call.argument(1, "state_dict")
    if not isinstance(state, Mapping) or not (start.reads or start.filling):
        return None
    given = contents.entry(state)
    if start.filling:
        given.kind = kind  # its tensors may be lazy stand-ins
        start.filling.entries.append(given)
        return start.filling, given
    if call.direct and mismatches.check_kind(session, call, kind, given):
        return None
    return start.source_of(given, kind)


def _take(session: Session, read: Read, entry: Entry) -> None:
    if not any(each.used and each.chain == read.chain for each in session.memory.start.reads):
        session.tally.loads += 1
    entry.taken = read.used = True
    session.memory.failed_loads.clear()

    def then(run: Run) -> None:
        session.patcher.disarm(weights_given)
        session.patcher.disarm(state_given)
        session.patcher.disarm(resumed.generator_set)
        resumed.follow(session, run)

    first_step.expect(session, then)


def _sample(session: Session, call: Call, read: Read, module: nn.Module, missing: Collection[str] = ()) -> None:
    weights = Weights(weakref.ref(module), read, call.at, samples.of_module(module), frozenset(missing))
    session.memory.start.weights.append(weights)
