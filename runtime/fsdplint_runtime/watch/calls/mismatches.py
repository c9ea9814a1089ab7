"""A state that does not fit the object that is given it."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from fsdplint_rules.facts import (
    Event,
    Item,
    KeyRead,
    Load,
    Model,
    Optimizer,
    Path,
    Restore,
    Save,
    Scheduler,
    Sink,
    State,
)
from fsdplint_rules.facts.resumes import Misfit, Unmatched
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch import frames, source
from fsdplint_runtime.watch.probes import Call, at
from fsdplint_runtime.watch.resumes.contents import Entry, Keys, Kind
from fsdplint_runtime.watch.resumes.run import LOAD
from fsdplint_runtime.watch.resumes.start import Read
from fsdplint_runtime.watch.session import Moment, Session

_OWNERS: dict[Kind, Model | Optimizer | Scheduler] = {
    Kind.WEIGHTS: Model(0),
    Kind.OPTIMIZER: Optimizer(0),
    Kind.SCHEDULER: Scheduler(0),
}


def matched_nothing(result: Any, state: Mapping[str, Any]) -> bool:
    return bool(state and getattr(result, "missing_keys", None)) and set(result.unexpected_keys) >= set(state)


def check_kind(session: Session, call: Call, wanted: Kind, given: Entry) -> bool:
    """Whether an object is given an entry of a checkpoint that holds another kind of object's state."""
    if given.kind is wanted or given.kind not in _OWNERS or wanted not in _OWNERS:
        return False
    for read in session.memory.start.reads:
        for entry in (each for each in read.of(given.kind) if each.identity == given.identity):
            _tell(session, call, _given(call, read, wanted, entry.keys), "FSDP312", fails=wanted is not Kind.SCHEDULER)
            return True
    return False


def check_keys(session: Session, call: Call, state: Mapping[str, Any], explained: bool) -> None:
    """After a module's `load_state_dict`. `explained` says that another rule has named the cause."""
    module, matched = call.receiver, session.memory.matched
    # One state may be offered to several modules, and several files to one stage of a pipeline.
    keys: list[object] = [hash(frozenset(state)), (id(module), call.site)]
    if call.error is None and not matched_nothing(call.result, state):
        matched.update(keys)
        for key, (target, names) in list(session.memory.unmatched.items()):
            if target == id(module) or names == keys[0]:
                session.drop(key)
                del session.memory.unmatched[key]
        return
    if explained:
        return
    whole = next((read for read in reversed(session.memory.start.reads) if _is_whole(read, state)), None)
    if call.error:
        events = _given(call, whole, Kind.WEIGHTS, ()) if whole and call.direct else _misfit(call, state)
        _tell(session, call, events, "FSDP312", fails=True)
    elif call.direct and matched.isdisjoint(keys):
        unmatched = Unmatched(call.at, str(next(iter(state))), call.result.missing_keys[0])
        events = _given(call, whole, Kind.WEIGHTS, ()) if whole else [unmatched]
        findings, key = session.reporter.judge(events, ["FSDP305", "FSDP312"]), ("unmatched", call.site)
        session.memory.unmatched[key] = (id(module), keys[0])
        session.ask_later(key, lambda _: _logged(session, findings))


def explain_missing_key(session: Session) -> list[Finding]:
    """The job ends with a `KeyError`, on a line that takes that key from what a load returned."""
    error = frames.fatal_error()
    if not isinstance(error, KeyError) or not error.args or not (raised := frames.raised_at(error)):
        return []
    for read in reversed(session.memory.start.reads):
        site, key, path = read.at.site, error.args[0], Path(read.path)
        if not site or not read.by_user or source.around(site)[0] is not source.around(raised[0])[0]:
            continue
        if f"{source.variable_set_at(site)}[{key!r}]" in ast.unparse(source.around(raised[0])[-1]):
            written = Save(at(None), Sink.TORCH, tuple(Item(None, keys=each.keys) for each in read.entries), path)
            events = [written, Load(read.at, LOAD, Sink.TORCH, path=path), KeyRead(at(raised[0]), LOAD, (key,), True)]
            return session.reporter.judge(events, ["FSDP312"])
    return []


def _is_whole(read: Read, state: Mapping[str, Any]) -> bool:
    return bool(read.of(Kind.WEIGHTS)) and {each.keys[0] for each in read.entries if each.keys} == set(state)


def _given(call: Call, read: Read, kind: Kind, keys: Keys) -> list[Event]:
    known = (each for each in read.entries if each.kind in _OWNERS)
    items = tuple(Item(State(0, _OWNERS[each.kind]), spell(each.keys), each.keys) for each in known)
    path, strict = Path(read.path), bool(call.argument(2, "strict", True))
    restore = Restore(call.at, _OWNERS[kind], load=LOAD, keys=keys, strict=strict)
    return [Save(at(None), Sink.TORCH, items, path), Load(read.at, LOAD, Sink.TORCH, path=path), restore]


def _misfit(call: Call, state: Mapping[str, Any]) -> list[Event]:
    """A shard or a flattened slice has another shape for reasons of its own."""
    module = call.receiver
    if "size mismatch" not in str(call.error) or any(map(private.fsdp.under_fsdp, module.modules())):
        return []
    for name, live in (*module.named_parameters(remove_duplicate=False), *module.named_buffers()):
        saved = state.get(name)
        if isinstance(saved, Tensor) and all(map(_is_whole_tensor, (saved, live))) and saved.shape != live.shape:
            return [Misfit(call.at, name, tuple(saved.shape), tuple(live.shape))] if saved.dim() == live.dim() else []
    return []


def _is_whole_tensor(tensor: Tensor) -> bool:
    return not nn.parameter.is_lazy(tensor) and not tensor_info.is_distributed(tensor) and tensor.numel() > 0


def _tell(session: Session, call: Call, events: list[Event], code: str, fails: bool) -> None:
    """A job that catches the error may have a second way ready, so then only an error that ends it is explained."""
    findings = session.reporter.judge(events, [code]) if events else []
    if not fails or not source.handlers_of(call.chain):
        session.reporter.log(findings)
    elif findings:
        session.ask_later((code, call.site), lambda moment: findings if _dies(moment) else ())


def _dies(moment: Moment) -> bool:
    return moment is Moment.END and frames.fatal_error() is not None


def _logged(session: Session, findings: Sequence[Finding]) -> Sequence[Finding]:
    session.reporter.log(findings)
    return ()
