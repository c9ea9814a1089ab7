"""`torch.save`, `torch.load` and safetensors."""

from __future__ import annotations

import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
import torch.distributed as dist

from fsdplint_rules.facts import Event, Foreign, Item, Layout, Load, Optimizer, Path, Save, Sink, State
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.watch import frames, payloads, sharing
from fsdplint_runtime.watch.calls import states
from fsdplint_runtime.watch.peers import Peers
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Moment, Session
from fsdplint_runtime.watch.sharing import Access

_FOR_OTHER_WRITERS = 3.0  # seconds
_FOR_A_LATE_WRITE = 10.0
_PASSES_ON = ("accelerate.utils.other", "lightning.fabric.utilities.cloud_io", "lightning_fabric.utilities.cloud_io")
_SHARD_CODES = ("FSDP105", "FSDP106", "FSDP107")


@probe("torch:save", "safetensors.torch:save_file", calls_per_line=FIRST_SAVES)
def save(session: Session, call: Call) -> Steps:
    pickles = call.name == "torch.save"
    path = file_name(call.argument(1, "f" if pickles else "filename"))
    # A library's own files are read back by that library. `accelerator.save` only passes the user's payload on.
    if path is None or path == os.devnull or not (call.direct or _is_passed_on(call)):
        return
    session.patcher.arm(states.state_dict)
    sink = Sink.TORCH if pickles else Sink.TENSORS
    items, steps = payloads.describe(session.memory, call.argument(0, "obj" if pickles else "tensors"), sink)
    states.put_to_use(session)
    peers = session.peers
    named = peers is not None and sharing.may_name_rank(path, peers.rank)
    event = Save(call.at, sink, items, Path(os.path.abspath(path), per_rank=None if named else False), call.name)
    parts = tuple(item for item in items if _is_part(item))
    payloads.report(session, replace(event, items=tuple(item for item in items if not _is_part(item))), steps)
    if peers is None:
        return
    write = Access.of(call, "write", path)
    with suppress(dist.DistError), sharing.writing(peers, write) as rivals:
        if parts:
            _check_parts(session, peers, replace(event, items=parts), named)
        if rivals:
            session.report(sharing.race(rivals[0], write), "FSDP203")
        yield


@probe("torch:load", calls_per_line=FIRST_SAVES)
def load(session: Session, call: Call) -> Steps:
    path = file_name(call.argument(0, "f"))
    if path is None or not (call.direct or _is_passed_on(call)):
        return
    read = Access.of(call, "read", path) if call.direct and session.peers else None
    if read and (under_way := [write for write in _writes(session, read) if not write.done]):
        session.report(sharing.race(under_way[0], read), "FSDP204")
    yield
    path = os.path.abspath(path)
    if call.error is None:
        session.drop(("load", path))
        permissive = call.argument(None, "weights_only") is False
        session.memory.trusts_files |= permissive or path in session.memory.faulty_files
    elif is_sharded_checkpoint(path):
        explain_folder(session, call, path, call.name)
    elif isinstance(call.error, pickle.UnpicklingError):
        _explain_rejection(session, call, path, read)
    elif read and isinstance(call.error, FileNotFoundError):
        session.ask_later(("load", path), lambda moment: _written_too_late(session, read, moment))


def file_name(target: object) -> str | None:
    """None for a buffer in memory, which is no checkpoint yet."""
    name = target if isinstance(target, str | os.PathLike) else getattr(target, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else None


def is_sharded_checkpoint(path: str) -> bool:
    return os.path.isfile(os.path.join(path, ".metadata"))


def explain_folder(session: Session, call: Call, path: str, name: str) -> None:
    written = Save(at(None), Sink.DCP, path=Path(path))
    opened = Load(call.at, 0, Sink.TORCH, (), Path(path), name, layout=Layout.FULL)
    session.report_failure(call, ("load", path), [written, opened], "FSDP306")


def _is_passed_on(call: Call) -> bool:
    caller = frames.module_of(call.caller)
    if call.name == "torch.load":
        return caller in _PASSES_ON[1:]
    return caller == _PASSES_ON[0] and call.within == ("Accelerator.save",)


def _is_part(item: Item) -> bool:
    return isinstance(item.value, State) and item.value.layout in (Layout.SHARDED, Layout.FLAT)


def _check_parts(session: Session, peers: Peers, event: Save, named: bool) -> None:
    """One rank's part is a fault only if the other ranks do not write theirs."""
    kinds = {isinstance(item.value, State) and isinstance(item.value.owner, Optimizer) for item in event.items}
    keys = [f"parts/{'optimizer' if kind else 'model'}" for kind in kinds]
    for key in keys:
        session.memory.counts[key] += 1
        if session.memory.counts[key] == 1:
            peers.add(key)
    issued = private.groups.collectives_issued()
    alone = replace(event, path=event.path and replace(event.path, per_rank=False))

    def others_wrote() -> bool:
        return all(peers.add(key, 0) > 1 for key in keys)

    def others_went_on() -> bool:
        return bool(session.presence and session.presence.others_went_on())

    def question(_: Moment) -> Sequence[Finding]:
        if not peers.reachable or not peers.everyone:
            return ()
        passed = private.groups.collectives_issued() > issued
        passed = passed or peers.wait_for(lambda: others_wrote() or others_went_on(), _FOR_OTHER_WRITERS)
        return session.reporter.judge([alone], _SHARD_CODES) if passed and not others_wrote() else ()

    # Ranks that write files of their own may take turns, with a barrier between them.
    if not named and peers.wait_for(lambda: others_wrote() or others_went_on(), _FOR_OTHER_WRITERS):
        session.report([] if others_wrote() else [alone], *_SHARD_CODES)
    elif not others_wrote():
        session.ask_later(("parts", event.at.site), question)


def _writes(session: Session, read: Access) -> list[Access]:
    with suppress(dist.DistError):
        if peers := session.peers:
            return sharing.rivals(peers, read)
    return []


def _written_too_late(session: Session, read: Access, moment: Moment) -> Sequence[Finding]:
    """A job that goes on has merely tried the file. One that ends here may have come before its writer."""
    presence = session.presence
    if moment is not Moment.END or not presence or private.groups.collectives_issued_by_group() != read.issued:
        return ()
    ended = f"ended/{read.key}"
    peers = session.peers
    if peers is None or peers.add(ended) == peers.size:
        return ()
    peers.wait_for(
        lambda: _writes(session, read) or not session.peers or peers.add(ended, 0) == peers.size, _FOR_A_LATE_WRITE
    )
    writes = _writes(session, read)
    return session.reporter.judge(sharing.race(writes[0], read), ["FSDP204"]) if writes else ()


def _load(call: Call, path: str) -> Load:
    explicit = call.direct and call.argument(None, "weights_only") is not None
    name = (*call.within, call.name)[0]
    return Load(call.at, 0, Sink.TORCH, (), Path(path), name, weights_only=True, explicit=explicit, layout=Layout.FULL)


def _explain_rejection(session: Session, call: Call, path: str, read: Access | None) -> None:
    """For a file of an earlier run. What this run wrote was judged then, with the line that put the value there."""
    peers = session.peers
    if path in session.memory.faulty_files or (read and peers and peers.has(read.key)):
        return
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except (ValueError, RuntimeError, OSError, pickle.UnpicklingError):  # not torch's format, or damaged
        return
    items = tuple(Item(Foreign(name), os.path.basename(path)) for name in sorted(names)[:1])
    events: list[Event] = [Save(call.at, Sink.TORCH, items, Path(path)), _load(call, path)]
    session.report_failure(call, ("load", path), events, "FSDP108")
