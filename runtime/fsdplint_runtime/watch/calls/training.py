"""Optimizers, schedulers and clipping, in the first steps after one of them is built or restored."""

from __future__ import annotations

import types
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from fsdplint_rules.facts import Build, Event, How, Item, Load, Optimizer, Restore, Scheduler, Sink, Step, Use
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.memory import Built, Memory, Scheduled
from fsdplint_runtime.watch.probes import FIRST_STEPS, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Moment, Session

OPTIMIZER_TEMPLATE, SCHEDULE_TEMPLATE = "optimizer template", "schedule template"
_RESTORING = ("LRScheduler", "LambdaLR", "MultiplicativeLR", "SequentialLR", "CyclicLR", "ReduceLROnPlateau")
SCHEDULER_LOADS = tuple(f"torch.optim.lr_scheduler:{name}.load_state_dict" for name in _RESTORING)
_SCHEDULER = "torch.optim.lr_scheduler:LRScheduler"


@probe("torch.optim:Optimizer.__init__")
def optimizer_built(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        session.memory.optimizers[call.receiver] = Built(call.at, call.chain)
        session.memory.resumed = None
        session.tally.optimizers += 1
        session.patcher.arm(optimizer_step, scheduler_step)


@probe("torch.optim:Optimizer.load_state_dict")
def optimizer_restored(session: Session, call: Call) -> Steps:
    session.drop(OPTIMIZER_TEMPLATE)
    yield
    # Accelerate's `prepare` moves an optimizer's state by loading it again.
    if call.error is None and not any("prepare" in name for name in call.within):
        note_restored(session, call, call.receiver)


def note_restored(session: Session, call: Call, optimizer: Any) -> None:
    if note := session.memory.optimizers.get(optimizer):
        note.restored, note.restored_by, note.rates = call.at, (*call.within, call.name)[0], _rates(optimizer)
        session.patcher.arm(optimizer_step, scheduler_step)


@probe(private.modules.OPTIMIZER_STEPPED, asks=True)
def optimizer_step(session: Session, call: Call) -> Steps:
    memory, optimizer = session.memory, call.receiver
    note = memory.optimizers.get(optimizer)
    if note is None:
        note = memory.optimizers[optimizer] = Built(at(None))
    first, note.stepped = note.stepped is None, call.at
    memory.last_step = note.stepped
    # Watch for long enough to see each of several optimizers step.
    note.watched_steps += 1
    if note.watched_steps >= FIRST_STEPS:
        session.patcher.disarm(optimizer_step)
        for _, other in memory.optimizers.items():
            other.watched_steps = 0
    findings = session.answers(Moment.STEP)
    if first:
        findings += _first_step(session, optimizer, note)
    session.reporter.deliver(findings)
    yield


@probe("torch.nn.utils:clip_grad_norm_", calls=FIRST_STEPS)
def clip(session: Session, call: Call) -> Steps:
    given = call.argument(0, "parameters")
    held = [given] if isinstance(given, Tensor) else list(given)
    if isinstance(given, Iterable) and not isinstance(given, Tensor):
        # torch warns of a generator that is empty, but not of a list.
        call.replace(0, "parameters", (each for each in held) if isinstance(given, types.GeneratorType) else held)
    root = session.memory.holder_of([each for each in held if private.fsdp.is_flat(each)])
    if root is not None:
        session.report([Use(call.at, session.memory.model(root), How.CLIP)], "FSDP408")
    yield


@probe(f"{_SCHEDULER}.__init__")
def scheduler_built(session: Session, call: Call) -> Steps:
    scheduler, optimizer = call.receiver, private.wrappers.unwrap(call.argument(1, "optimizer"))[0]
    built = session.memory.optimizers.get(optimizer)
    if built is None:
        return
    rates = _rates(optimizer) if built.restored else []
    yield
    if call.error is None:
        built.scheduled = True
        note = session.memory.schedulers[scheduler] = Scheduled(call.at, rates, call.chain)
        session.patcher.arm(scheduler_step)
        if built.restored and scheduler.last_epoch == 0 and _rates(optimizer) != rates:
            session.ask_later(("rate", note.at.site), lambda _: _rate_overwritten(session, note))


@probe(*SCHEDULER_LOADS)
def scheduler_restored(session: Session, call: Call) -> Steps:
    state = call.argument(1, "state_dict")
    if isinstance(state, dict) and "last_epoch" in state:
        session.drop((SCHEDULE_TEMPLATE, state["last_epoch"]))
        if note := session.memory.schedulers.get(call.receiver):
            note.restored = True
    yield


@probe(f"{_SCHEDULER}.step", calls=2 * FIRST_STEPS)
def scheduler_step(session: Session, call: Call) -> Steps:
    scheduler, memory = call.receiver, session.memory
    note = memory.schedulers.get(scheduler)
    optimizer = private.wrappers.unwrap(getattr(scheduler, "optimizer", None))[0]
    built = memory.optimizers.get(optimizer)
    if note and built and call.argument(1, "epoch") is None:
        fact = _scheduler_fact(scheduler, note, built)
        # A part of a sequence of schedulers starts from 0 when its turn comes.
        alone = frames.module_of(call.caller) != _SCHEDULER.partition(":")[0]
        is_left_out = alone and not note.restored and not note.meant
        if is_left_out and scheduler.last_epoch == 0:
            session.reporter.log(note.if_stepped)
        if is_left_out and _restarts(scheduler, note, built):
            session.report([*_resume(built, fact), Step(call.at, fact)], "FSDP303")
        elif rival := _successor(memory, optimizer, built):
            session.report([Build(built.at, Optimizer(id(optimizer))), *rival, Step(call.at, fact)], "FSDP402")
    yield


def _rates(optimizer: Any) -> list[float]:
    return [float(group.get("lr") or 0) for group in optimizer.param_groups]


def _first_step(session: Session, optimizer: Any, note: Built) -> list[Finding]:
    memory = session.memory
    untrained = any(model.trained is None for _, model in memory.models.items())
    if untrained and (model := memory.models.get(memory.holder_of(parameters(optimizer)))):
        model.trained = model.trained or note.stepped
    stale = _stale(memory, optimizer, note)
    return session.reporter.judge([Step(note.stepped, stale)], ["FSDP401"]) if stale and note.stepped else []


def _stale(memory: Memory, optimizer: Any, note: Built) -> Optimizer | None:
    """The fact for an optimizer that holds parameters which a wrap has replaced."""
    idle = (each for each in parameters(optimizer) if each.requires_grad and each.grad is None)
    roots = list(memory.models.items())
    if not roots or all(private.fsdp.is_flat(each) or tensor_info.is_distributed(each) for each in idle):
        return None
    inspection = memory.inspection()
    sites = {inspection.model(root).id: wrapped.site for root, wrapped in roots}
    fact = inspection.optimizer(optimizer)
    if not fact.stale or fact.model is None:
        return None
    return replace(fact, site=note.at.site, stale_site=sites.get(fact.model.id))


def _scheduler_fact(scheduler: Any, note: Scheduled, built: Built) -> Scheduler:
    optimizer = Optimizer(id(private.wrappers.unwrap(scheduler.optimizer)[0]), site=built.at.site)
    return Scheduler(id(scheduler), optimizer, type(scheduler).__name__, site=note.at.site)


def _resume(built: Built, scheduler: Scheduler) -> list[Event]:
    if built.restored is None:
        return []
    if built.restored_by == "Accelerator.load_state":
        return [Load(built.restored, 0, Sink.ACCELERATE, (Item(scheduler.optimizer),))]
    return [Restore(built.restored, scheduler.optimizer)]


def _restarts(scheduler: Any, note: Scheduled, built: Built) -> bool:
    """Training has resumed at a rate that the schedule had moved on to, yet the schedule is at its start."""
    if not built.restored or not built.stepped or built.stepped.order < built.restored.order or scheduler.last_epoch:
        return False
    if note.at.order < built.restored.order:
        return built.rates != list(map(float, scheduler.get_last_lr()))
    # Rates that were set by hand between the restore and the build start a new schedule on purpose.
    return note.rates == built.rates != list(map(float, scheduler.base_lrs))


def _rate_overwritten(session: Session, note: Scheduled) -> Sequence[Finding]:
    """A scheduler's constructor changed a restored rate. Did the job put it right before the first step?"""
    scheduler = next((held for held, other in session.memory.schedulers.items() if other is note), None)
    if scheduler is None or scheduler.last_epoch <= 0:
        return ()
    built = session.memory.optimizers.get(private.wrappers.unwrap(scheduler.optimizer)[0])
    if built is None or _rates(scheduler.optimizer) == list(map(float, scheduler.get_last_lr())):
        return ()
    fact = _scheduler_fact(scheduler, note, built)
    return session.reporter.judge([*_resume(built, fact), Build(note.at, fact), Restore(at(None), fact)], ["FSDP304"])


def _successor(memory: Memory, optimizer: Any, built: Built) -> list[Event]:
    """The build and step of a later optimizer for the same model, if only that one has stepped since."""
    held = set(map(id, parameters(optimizer)))
    for rival, note in memory.optimizers.items():
        if note.at.order <= built.at.order or not note.stepped or note.scheduled:
            continue
        if built.stepped and built.stepped.order > note.at.order:
            continue
        if any(group is other for group in optimizer.param_groups for other in rival.param_groups):
            continue  # one wraps the other, so the rates reach both
        if not held.isdisjoint(map(id, parameters(rival))) or _stale(memory, optimizer, built):
            fact = Optimizer(id(rival), site=note.at.site)
            return [Build(note.at, fact), Step(note.stepped, fact)]
    return []
