"""State dicts: where they are taken, and where they are put back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch.distributed as dist
from torch import Tensor, nn

from fsdplint_rules.conditions import Rank, only
from fsdplint_rules.facts import Event, Layout, Model, Optimizer, Restore, State, Wrapper
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import Inspection
from fsdplint_runtime.live.layout import bare
from fsdplint_runtime.watch import payloads, trained
from fsdplint_runtime.watch.calls import mismatches, training
from fsdplint_runtime.watch.calls.collectives import FSDP, GETTERS
from fsdplint_runtime.watch.memory import Taken, signature, tensors_of
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Session

# The keys of questions that a later restore answers.
MODEL_TEMPLATE, UNEQUAL_WEIGHTS, NOTHING_LOADED = "model template", "unequal weights", "nothing loaded"
_FAILED_RESTORE = "failed restore"
# Weight averaging takes or loads state at every step. Each save arms these probes again.
_BETWEEN_SAVES = 16
_LAYOUTS = {"FULL_STATE_DICT": Layout.FULL, "SHARDED_STATE_DICT": Layout.SHARDED, "LOCAL_STATE_DICT": Layout.FLAT}


@probe("torch.nn:Module.state_dict", calls=_BETWEEN_SAVES)
def state_dict(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        trained.remember(session.memory, call.receiver)
    if call.error or call.argument(None, "keep_vars") or call.argument(1, "destination") is not None:
        return
    module, memory = call.receiver, session.memory
    if private.fsdp.under_fsdp(module) and not private.fsdp.is_unit(module) and _remember_if_flat(session, call):
        return
    if not any("get_" in name for name in call.within):
        _remember(session, call, module, call.result)
    note = memory.sharded(module)
    if note and not call.direct:
        note.snapshots += 1


@probe(
    f"{GETTERS}:get_model_state_dict", f"{GETTERS}:get_state_dict", "accelerate.accelerator:Accelerator.get_state_dict"
)
def getter(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        module = call.argument(1 if call.name.startswith("Accelerator") else 0, "model")
        trained.remember(session.memory, module)
        _remember(session, call, module, call.result[0] if isinstance(call.result, tuple) else call.result)


@probe("torch.optim:Optimizer.state_dict", calls=_BETWEEN_SAVES)
def optimizer_state_dict(session: Session, call: Call) -> Steps:
    yield
    note = session.memory.optimizers.get(call.receiver)
    if call.error is None and call.direct and note and not note.stepped and not call.result["state"]:
        state = State(id(call.result), Optimizer(id(call.receiver)), live=False, taken=call.at)
        session.memory.hollow.append((call.result, state))


@probe("torch.nn:Module.load_state_dict", calls=_BETWEEN_SAVES)
def load_state_dict(session: Session, call: Call) -> Steps:
    module, state = call.receiver, call.argument(1, "state_dict")
    for key in (MODEL_TEMPLATE, UNEQUAL_WEIGHTS, NOTHING_LOADED):
        session.drop(key)
    if not isinstance(state, Mapping):
        return
    if call.direct:
        _check_origin(session, call, state)
    yield
    if call.error is None:
        session.drop(_FAILED_RESTORE)
        for part in module.modules():
            session.memory.loaded[part] = call.site
    lacks = call.direct and state and (call.error or getattr(call.result, "missing_keys", None))
    mismatches.check_keys(session, call, state, explained=bool(lacks) and _check_fit(session, call, state))


@probe(f"{GETTERS}:set_model_state_dict", f"{GETTERS}:set_state_dict", calls_per_line=FIRST_SAVES)
def setter(session: Session, call: Call) -> Steps:
    session.patcher.arm(load_state_dict)
    yield
    if getattr(call.argument(None, "options"), "broadcast_from_rank0", False):
        for part in call.argument(0, "model").modules():
            session.memory.loaded.forget(part)


@probe(f"{FSDP}.__init__", "torch.nn.parallel:DistributedDataParallel.__init__")
def weights_may_be_sent(session: Session, call: Call) -> Steps:
    session.drop(NOTHING_LOADED)
    yield


def put_to_use(session: Session) -> None:
    """A template that is saved again was loaded to be converted."""
    session.drop(MODEL_TEMPLATE)
    session.drop(training.OPTIMIZER_TEMPLATE)


def is_sliced(inspection: Inspection, module: nn.Module, trainable_only: bool = False) -> bool:
    """Whether an FSDP1 unit above this module holds some of its parameters, and has not gathered them."""
    layout = inspection.layout(module)
    for weight in layout.weights:
        if weight.unit in layout.outer_units and weight.wrapper is Wrapper.FSDP1:
            now = private.modules.own_parameters(weight.slots[0][0]).get(weight.slots[0][1])
            if (now is None or now.shape != weight.shape) and (weight.held.requires_grad or not trainable_only):
                return not any(map(private.fsdp.is_summoned, layout.outer_units))
    return layout.lost_unit


def _remember_if_flat(session: Session, call: Call) -> bool:
    inspection = session.memory.inspection()
    if not is_sliced(inspection, call.receiver):
        return False
    model = session.memory.model(call.receiver, inspection)
    session.memory.flat[signature(call.result)] = State(id(call.result), model, Layout.FLAT, taken=call.at)
    return True


def _remember(session: Session, call: Call, module: nn.Module, state: object) -> None:
    memory = session.memory
    if not isinstance(state, dict):
        return
    first = next(tensors_of(state), None)
    if not state and dist.is_initialized() and dist.get_rank() and next(module.parameters(), None) is not None:
        empty = State(id(state), Model(id(module)), empty_on=~only(Rank.MAIN), taken=call.at)
        memory.hollow.append((state, empty))
    if first is None or not call.direct:
        return
    note = memory.sharded(module)
    if note:
        note.snapshots += 1
    copied = any(private.is_a(layer, private.wrappers.FSDP1) for layer in module.modules())
    model = Model(id(bare(module)[0]), Wrapper.FSDP1 if copied else None, wrap_site=note.site if note else None)
    fact = State(id(state), model, live=not copied, taken=call.at)
    takes = memory.unused.setdefault(call.site, Counter())
    takes[model.id] += 1
    changes = 0 if copied else payloads.changes(state)
    memory.taken[first] = Taken(fact, changes, takes[model.id] > 1, note, note.snapshots if note else 0)
    session.patcher.arm(training.optimizer_step)


def _check_origin(session: Session, call: Call, state: Mapping[str, Any]) -> None:
    found = payloads.recall(session.memory, state)
    if found is None or found[0].layout is Layout.FLAT:
        return
    strict = bool(call.argument(2, "strict", True))
    where = at(call.site, when=only(Rank.PEER)) if not state else call.at
    events: list[Event] = [*found[1], Restore(where, Model(id(call.receiver)), found[0], strict=strict)]
    if state or strict:
        session.report(events, "FSDP109", "FSDP111")
    else:
        session.report_later(NOTHING_LOADED, events, "FSDP111")


def _check_fit(session: Session, call: Call, state: Mapping[str, Any]) -> bool:
    """Whether a wrapper is why some of the model got nothing."""
    module, inspection = call.receiver, session.memory.inspection()
    model = session.memory.model(module, inspection)
    if not is_sliced(inspection, module):
        model = replace(model, bypassed=False)
    names = {name for weight in inspection.layout(module).weights for name in weight.names}
    fact = State(id(state), Model(0), _layout_of(state), prefix=_prefix_of(state, names, model.prefix or ""))
    restore = Restore(
        call.at,
        model,
        fact,
        expects=_expected_layout(module, model) if call.error else None,
        strict=call.error is not None,
        result_dropped=call.result_dropped,
    )
    codes = ("FSDP107", "FSDP305", "FSDP306")
    if call.error:
        session.report_failure(call, _FAILED_RESTORE, [restore], *codes)
    else:
        session.report([restore], *codes)
    return bool(session.reporter.judge([restore], codes))


def _prefix_of(state: Mapping[str, Any], names: set[str], wanted: str) -> str | None:
    """What stands before the model's own names, if no key has the prefix that it should."""
    keys = [key for key in state if isinstance(key, str)]
    if any(key.startswith(wanted) and key.removeprefix(wanted) in names for key in keys):
        return None
    matches = filter(None, map(trained.WRAPPER_PREFIX.match, keys))
    return next((match[0] for match in matches if match.string[match.end() :] in names), None)


def _layout_of(state: Mapping[str, Any]) -> Layout:
    if any(str(key).endswith(private.fsdp.FLAT_KEY) for key in state):
        return Layout.FLAT
    spread = any(isinstance(value, Tensor) and tensor_info.is_distributed(value) for value in state.values())
    return Layout.SHARDED if spread else Layout.FULL


def _expected_layout(module: Any, model: Model) -> Layout | None:
    if private.is_a(module, private.wrappers.FSDP1):
        return _LAYOUTS.get(module.get_state_dict_type(module).state_dict_type.name)
    return Layout.SHARDED if model.wrapper is Wrapper.FSDP2 else None
