"""FSDP's wraps, and copies of what they have sharded."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from fsdplint_rules.conditions import Rank, only
from fsdplint_rules.facts import Event, Framework, How, Ignored, Model, Policy, Restore, Tie, Use, Wrap, Wrapper
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import Inspection
from fsdplint_runtime.live.layout import ModuleLayout, Weight
from fsdplint_runtime.live.wraps import split_ties
from fsdplint_runtime.watch import frames
from fsdplint_runtime.watch.calls import states, training
from fsdplint_runtime.watch.calls.collectives import FSDP
from fsdplint_runtime.watch.memory import Sharded
from fsdplint_runtime.watch.peers import digest
from fsdplint_runtime.watch.probes import Call, Steps, at, probe
from fsdplint_runtime.watch.session import Moment, Session

_FULLY_SHARD = "torch.distributed.fsdp:fully_shard"
_FRAMEWORKS = {"Fabric": Framework.FABRIC, "Trainer": Framework.LIGHTNING, "Accelerator": Framework.ACCELERATE}
_SAMPLE = 64

Slot = tuple[nn.Module, str]


@probe(f"{FSDP}.__init__", _FULLY_SHARD, calls_per_line=2)
def weights_before_wrap(session: Session, call: Call) -> Steps:
    """Each rank keeps a part of its own weights, so all must hold the same."""
    module, peers = _wrapped(call)[0], session.peers
    held = [each for each in module.parameters() if tensor_info.is_dense(each) and not private.fsdp.is_flat(each)]
    if peers is None or not held or _option(call, "sync_module_states") or any(each.is_meta for each in held):
        return
    session.memory.counts[call.site] += 1
    shapes = [tuple(each.shape) for each in held]
    key = f"weights/{digest((call.site, session.memory.counts[call.site], shapes))}"
    sample = digest([each.detach().flatten()[:_SAMPLE].tolist() for each in (held[0], held[-1])])
    loaded = next(filter(None, map(session.memory.loaded.get, module.modules())), None)
    if loaded is None:
        peers.first(key, sample)
        return
    restore = Restore(at(loaded, when=only(Rank.MAIN)), Model(1, Wrapper.NONE))
    wrap = Wrap(call.at, Model(1, Wrapper.FSDP1), syncs=False)

    def question(_: Moment) -> Sequence[Finding]:
        unloaded = peers.get(key) if peers.reachable else None
        return () if unloaded in (None, sample) else session.reporter.judge([restore, wrap], ["FSDP307"])

    session.ask_later(states.UNEQUAL_WEIGHTS, question)
    session.patcher.arm(states.load_state_dict)
    yield


@probe(f"{FSDP}.__init__", _FULLY_SHARD)
def wrap(session: Session, call: Call) -> Steps:
    flat, modules = call.name.endswith("__init__"), _wrapped(call)
    ties = _ties(modules[0]) if flat else []
    framework = next(filter(None, (_FRAMEWORKS.get(name.partition(".")[0]) for name in reversed(call.within))), None)
    yield
    if call.error:
        if flat:
            session.report([_refused(call, framework)], "FSDP405", "FSDP406")
        return
    memory = session.memory
    for root in [call.receiver] if flat else modules:
        for inner in root.modules():
            memory.models.forget(inner)
        memory.models[root] = Sharded(call.site, framework)
        inspection = Inspection()
        inspection.heap.units = []  # nothing above a new unit is sharded yet
        layout, model = inspection.layout(root), inspection.model(root)
        events = [*_split_ties(call, layout, model, ties), *_unmatched_policy(call, layout, model)]
        if events:
            session.report(events, "FSDP403", "FSDP405")
    if flat:
        session.patcher.arm(training.clip)
    if any(_option(call, name) for name in ("ignored_modules", "ignored_states", "ignored_params")):
        session.ask_later("ignored", lambda moment: _ignored(session) if moment is Moment.STEP else None)


@probe(private.fsdp.COPIES_FSDP2, f"{FSDP}.__reduce_ex__", calls_per_line=1)
def copied(session: Session, call: Call) -> Steps:
    if frames.module_of(call.caller) == "copy" and call.caller.f_code.co_name == "deepcopy":
        use = Use(call.at, session.memory.model(call.receiver), How.COPY)
        session.report_failure(call, ("copy", call.site), [use], "FSDP407")
    yield


@probe("torch.distributed:init_process_group")
def policy_called(session: Session, call: Call) -> Steps:
    """Calling a policy function fails before any wrap. Frameworks know these by identity, so they are left alone."""

    def question(_: Moment) -> Sequence[Finding]:
        error = frames.fatal_error()
        raised = frames.raised_at(error) if isinstance(error, TypeError) else None
        if raised is None or "_auto_wrap_policy() missing" not in str(error):
            return ()
        event = Wrap(at(raised[0]), Model(0, Wrapper.FSDP1), policy=Policy("called"))
        return session.reporter.judge([event], ["FSDP405"])

    session.ask_later("policy called", question)
    yield


def _wrapped(call: Call) -> list[nn.Module]:
    given = call.argument(1 if call.name.endswith("__init__") else 0, "module")
    return [
        each for each in (given if isinstance(given, list | tuple) else [given]) if isinstance(each, nn.Module)
    ] or [nn.Module()]


def _option(call: Call, name: str) -> Any:
    """Callers name these arguments: `fully_shard` demands it, and they lie deep in FSDP1's list."""
    return call.kwargs.get(name)


def _ties(module: nn.Module) -> list[tuple[Slot, Slot]]:
    """FSDP1 forgets that two flattened parameters were one."""
    slots = collections.defaultdict(list)
    for part in module.modules():
        for name, parameter in private.modules.own_parameters(part).items():
            if parameter.requires_grad:
                slots[id(parameter)].append((part, name))
    return [pair for names in slots.values() for pair in itertools.pairwise(names)]


def _split_ties(call: Call, layout: ModuleLayout, model: Model, ties: list[tuple[Slot, Slot]]) -> Iterator[Event]:
    weights = {(id(part), name): weight for weight in layout.weights for part, name in weight.slots}
    pairs = [(weights.get((id(one[0]), one[1])), weights.get((id(two[0]), two[1]))) for one, two in ties]
    for first, second in (*pairs, *split_ties(layout)):
        # FSDP1 passes over a parameter that another unit has flattened. One that is in no unit may yet be wrapped.
        if first and second and first is not second and all(map(_is_taken, (first, second))):
            yield Tie(call.at, model, (first.names[0], second.names[0]), split=True)


def _is_taken(weight: Weight) -> bool:
    return weight.unit is not None or private.fsdp.is_flat(weight.held)


def _unmatched_policy(call: Call, layout: ModuleLayout, model: Model) -> Iterator[Event]:
    """A size policy that selects nothing in a small model is no mistake; a class that the model lacks is."""
    policy = _option(call, "auto_wrap_policy")
    classes = getattr(policy, "keywords", {}).get("transformer_layer_cls") or private.fsdp.policy_classes(policy)
    if classes and not any(isinstance(node.module, tuple(classes)) for node in layout.nodes):
        yield Wrap(call.at, model, policy=Policy(matches=False))


def _refused(call: Call, framework: Framework | None) -> Wrap:
    mixed = isinstance(call.error, ValueError) and "uniform `requires_grad`" in str(call.error)
    form = _policy_form(_option(call, "auto_wrap_policy")) if isinstance(call.error, TypeError) else "valid"
    model = Model(0, Wrapper.FSDP1, framework=framework)
    return Wrap(call.at, model, call.name, Policy(form), use_orig_params=not mixed, mixed_unit=mixed)


def _policy_form(policy: Any) -> str:
    if isinstance(policy, set | frozenset | list | tuple):
        return "collection"
    if isinstance(policy, functools.partial):
        classes = policy.keywords.get("transformer_layer_cls", ())
        if isinstance(classes, type):
            return "class"
        return "names" if any(isinstance(each, str) for each in classes) else "valid"
    if inspect.isfunction(policy):
        needed = [each for each in inspect.signature(policy).parameters.values() if each.default is each.empty]
        return "bare" if len(needed) > 3 else "valid"
    return "valid"


def _ignored(session: Session) -> Sequence[Finding]:
    """Asked at the first step: until then, another wrap may still take these layers, or the job may freeze them."""
    inspection = session.memory.inspection()
    events = []
    for root, note in session.memory.models.items():
        found = inspection.wrap_events(root, at(note.site))
        events += [event for event in found if isinstance(event, Ignored)]
    return session.reporter.judge(events, ["FSDP404"])
