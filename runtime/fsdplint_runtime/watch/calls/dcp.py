"""`torch.distributed.checkpoint`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist

from fsdplint_rules.facts import Collective, Event, FileOp, Item, Load, Optimizer, Path, PerRank, Save, Sink, State
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch import backends, payloads
from fsdplint_runtime.watch.calls import states, templates
from fsdplint_runtime.watch.peers import digest
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Moment, Session

_DCP = "torch.distributed.checkpoint"
_SAVES = (f"{_DCP}:save", f"{_DCP}:async_save")
_RNG_KEY = re.compile(r"rng|random|generator", re.IGNORECASE)
_CPU_RNG_BYTES = 5056


@probe(*_SAVES, calls_per_line=FIRST_SAVES)
def offer(session: Session, call: Call) -> Steps:
    """Before the ranks meet, each compares what must be equal with the first to come."""
    peers = session.peers
    if peers is None or not _is_collective(call) or dist.get_world_size(call.kwargs.get("process_group")) != peers.size:
        return
    session.memory.counts[call.site] += 1
    key = _comparison(session, call)
    mine = {
        "path": path_of(call),
        **{path: digest(value) for path, value in _random_states(call.argument(0, "state_dict"))},
    }
    first = peers.first(key, mine)
    if differing := {name: [first[name], value] for name, value in mine.items() if first.get(name, value) != value}:
        peers.first(f"{key}/differs", differing)
    yield


@probe(f"{_DCP}:save", f"{_DCP}:load", meets="dcp")
def meet(session: Session, call: Call) -> Steps:
    if _is_collective(call):
        with session.meeting(call, "dcp", call.kwargs.get("process_group")):
            yield


@probe(*_SAVES, calls_per_line=FIRST_SAVES)
def save(session: Session, call: Call) -> Steps:
    peers = session.peers
    differing = (peers.get(f"{_comparison(session, call)}/differs") if peers and _is_collective(call) else None) or {}
    items, steps = (
        payloads.describe(session.memory, call.argument(0, "state_dict"), Sink.DCP) if call.direct else ((), [])
    )
    states.put_to_use(session)
    items += tuple(Item(PerRank("RNG state"), name) for name in differing if name != "path")
    path = Path(path_of(call) or "", unstable=source_of(differing["path"]) if "path" in differing else None)
    event = Save(call.at, Sink.DCP, items, path, call.name, collective=_is_collective(call))
    session.report([*steps, event], *payloads.CODES, "FSDP205")
    yield
    if call.error is None and call.name.endswith("async_save"):
        future = getattr(call.result, "upload_completion", call.result)
        _follow(session, call, replace(event, items=(), future=id(future)), future)


@probe(f"{_DCP}:load", calls_per_line=FIRST_SAVES)
def load(session: Session, call: Call) -> Steps:
    template, path = call.argument(0, "state_dict"), path_of(call)
    if not call.direct or not isinstance(template, dict):
        return
    for started, future in session.memory.saving:
        if path and not future.done():
            read = FileOp(call.at, "read", Path(path), call.name)
            session.report([replace(started, at=replace(started.at, whole=False)), read], "FSDP206")
    empty = tuple(_empty_optimizers(template))
    if empty and path and _holds_moments(path):
        session.report([Load(call.at, 0, Sink.DCP, empty, Path(path), call.name)], "FSDP302")
    filled = templates.Template(session, call, Sink.DCP, template)
    yield
    if call.error is None:
        filled.follow()


def _is_collective(call: Call) -> bool:
    return dist.is_initialized() and not call.kwargs.get("no_dist") and call.kwargs.get("use_collectives", True)


def _comparison(session: Session, call: Call) -> str:
    return f"dcp/{digest(call.site)}/{session.memory.counts[call.site]}"


def path_of(call: Call) -> str | None:
    storage = call.kwargs.get("storage_writer") or call.kwargs.get("storage_reader")
    given = call.kwargs.get("checkpoint_id") or getattr(storage, "path", None)
    if not isinstance(given, str | os.PathLike):
        return None
    text = os.fsdecode(given)
    return text if "://" in text else os.path.realpath(text)


def source_of(paths: list[str | None]) -> str | None:
    # Ray Train gives each rank a temporary folder, and merges them as it uploads.
    if "ray.train" in sys.modules or None in paths:
        return None
    return "clock" if len({re.sub(r"\d+", "", str(path)) for path in paths}) == 1 else "random"


def _random_states(payload: object) -> Iterator[tuple[str, object]]:
    for keys, mapping in payloads.mappings(payload):
        for key, value in mapping.items():
            if type(value) is torch.Tensor and value.dtype is torch.uint8 and value.is_cpu and value.dim() == 1:
                if len(value) == _CPU_RNG_BYTES or (len(value) < _CPU_RNG_BYTES and _RNG_KEY.search(f"{keys}{key}")):
                    yield spell((*keys, key)), value.tolist()
            elif isinstance(value, tuple) and len(value) in (3, 5) and _is_twister(value[1]):
                yield spell((*keys, key)), [list(value[1]), value[2]]


def _is_twister(words: object) -> bool:
    """The state of Python's and NumPy's global generators."""
    return (isinstance(words, tuple) and len(words) == 625) or getattr(words, "shape", None) == (624,)


def _empty_optimizers(template: Mapping[str, Any]) -> Iterator[Item]:
    fresh = Optimizer(0, stepped=False, has_state=True)
    for key, value in template.items():
        inner = private.wrappers.unwrap(value)[0]
        # A `state_dict` of its own may create the state first, or take it from optimizers within.
        if getattr(type(inner), "state_dict", None) is torch.optim.Optimizer.state_dict and not inner.state:
            yield Item(fresh, spell((key,)), (key,))
    for keys, mapping in payloads.mappings(template):
        if "param_groups" in mapping and isinstance(mapping.get("state"), dict) and not mapping["state"]:
            yield Item(State(id(mapping), fresh), spell(keys), keys)


def saved_keys(path: str) -> set[str]:
    """Those at the top level."""
    return {name.partition(".")[0] for name in _saved_names(path)}


def _holds_moments(path: str) -> bool:
    return any("state" in name.split(".")[:-2] for name in _saved_names(path))


def _saved_names(path: str) -> list[str]:
    if not os.path.isfile(os.path.join(path, ".metadata")):
        return []
    return list(sys.modules[_DCP].FileSystemReader(path).read_metadata().state_dict_metadata)


def _follow(session: Session, call: Call, started: Save, future: Future[Any]) -> None:
    saving = session.memory.saving
    saving[:] = [*((event, other) for event, other in saving if not other.done()), (started, future)]
    if call.result_dropped:
        session.report([replace(started, result_dropped=True)], "FSDP206")
        return
    # With a backend for each device, the save has gloo to itself.
    shares_group = call.kwargs.get("process_group") is None and session.peers and backends.gloo_only()
    issued = private.groups.collectives_issued() if shares_group else 0

    def question(moment: Moment) -> Sequence[Finding] | None:
        if future.done():
            return ()
        events: list[Event] = [started]
        if moment is not Moment.END:
            if not shares_group or private.groups.collectives_issued() == issued or not session.memory.last_step:
                return None
            running = replace(started, at=replace(started.at, whole=False), own_group=False)
            events = [running, Collective(at(session.memory.last_step.site), "?")]
        return session.reporter.judge(events, ["FSDP206"])

    session.ask_later(("saving", call.site), question)
