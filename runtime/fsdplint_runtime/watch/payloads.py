"""The facts of a save: what the objects show now, and what is remembered of where they came from."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fsdplint_rules.conditions import ALWAYS, Test, holds
from fsdplint_rules.facts import At, Event, Item, Model, Optimizer, Save, Sink, State, Step, Wrapper
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch.memory import Memory, Taken, signature, tensors_of
from fsdplint_runtime.watch.session import Moment, Session

CODES = (*(f"FSDP{number}" for number in range(101, 112)), "FSDP601", "FSDP602", "FSDP603")
UNLOADABLE = "unloadable values"
_DEEPEST, _WIDEST = 4, 64  # of the containers in which a state dict is looked for
_TIME_FOR_A_LOAD = 60  # seconds

Keys = tuple[str | int, ...]


def mappings(payload: object, keys: Keys = ()) -> Iterator[tuple[Keys, Mapping[Any, Any]]]:
    """The payload and the dicts in it."""
    if isinstance(payload, dict):
        yield keys, payload
    if len(keys) < _DEEPEST and isinstance(payload, dict | list | tuple) and len(payload) <= _WIDEST:
        for key, value in payload.items() if isinstance(payload, dict) else enumerate(payload):
            if isinstance(key, str | int):
                yield from mappings(value, (*keys, key))


def describe(memory: Memory, payload: object, sink: Sink) -> tuple[tuple[Item, ...], list[Event]]:
    """A payload's items, and the steps that bear on them."""
    items = {item.path: item for item in memory.inspection().items(payload, sink)}
    steps: list[Event] = []
    for keys, value in mappings(payload):
        if found := recall(memory, value):
            path = spell(keys)
            items = {other: item for other, item in items.items() if not _is_state_in(item, keys)}
            items[path] = Item(found[0], path, keys)
            steps += found[1]
    return tuple(items.values()), steps


def recall(memory: Memory, value: Mapping[Any, Any]) -> tuple[State, list[Event]] | None:
    """What is wrong with a state dict that cannot be seen on it, and the steps that made it so."""
    if state := memory.hollow_state(value):
        owner = state.owner
        built = next((note for held, note in memory.optimizers.items() if owner and id(held) == owner.id), None)
        if isinstance(owner, Optimizer):
            return (state, [Step(built.stepped, owner)]) if built and built.stepped else None
        return state, []
    if memory.flat and (state := memory.flat.get(signature(value))):
        return state, []
    taken = memory.taken_state(value)
    if taken and taken.state.taken and taken.state.taken.site:
        memory.unused.pop(taken.state.taken.site, None)
        return _aliased(memory, taken, value) if taken.state.live else _stale(memory, taken)
    return None


def changes(state: Mapping[Any, Any]) -> int:
    return sum(map(private.tensors.changes_of, tensors_of(state)))


def report(session: Session, save: Save, others: list[Event]) -> None:
    findings = session.reporter.judge([*others, save], CODES) if save.items or save.sink is not Sink.TORCH else []
    if findings and save.path:
        session.memory.faulty_files.append(save.path.text)
    # Whether a value is unloadable depends on how the job loads, which it may be about to show.
    guesses = [finding for finding in findings if finding.code == "FSDP108" and finding.severity == "warning"]
    if session.memory.trusts_files or not session.options.raises:
        findings = [finding for finding in findings if finding not in guesses]
        if guesses and not session.memory.trusts_files:
            _report_unless_loaded(session, save, guesses)
    session.reporter.deliver(findings)


def _report_unless_loaded(session: Session, save: Save, findings: list[Finding]) -> None:
    memory, key = session.memory, (UNLOADABLE, save.at.site)
    first = memory.unloadable_since.setdefault(save.at.site, time.monotonic())
    if time.monotonic() - first > _TIME_FOR_A_LOAD:
        session.reporter.log(findings)
    else:
        session.ask_later(key, lambda moment: () if memory.trusts_files else findings if moment is Moment.END else None)


def _is_state_in(item: Item, keys: Keys) -> bool:
    return isinstance(item.value, State) and item.keys[: len(keys)] == keys


def _aliased(memory: Memory, taken: Taken, value: Mapping[Any, Any]) -> tuple[State, list[Event]] | None:
    """A line that takes state again and again, and whose last take has changed since, picks a best."""
    state, step = taken.state, memory.last_step
    if not (taken.repeated and step and state.taken and step.order > state.taken.order):
        return None
    if changes(value) == taken.changes or not isinstance(state.owner, Model):
        return None
    picked = replace(state.taken, loops=(1,), when=holds(Test(state.taken.site)))
    return replace(state, taken=picked), [_training(replace(step, loops=(1,), when=ALWAYS), state.owner)]


def _stale(memory: Memory, taken: Taken) -> tuple[State, list[Event]] | None:
    state, note = taken.state, taken.model
    if not isinstance(state.owner, Model) or state.owner.wrapper is not Wrapper.FSDP1:
        return None
    if note is None or note.trained is None or note.snapshots != taken.number:
        return None
    return state, [_training(note.trained, state.owner)]


def _training(at: At, model: Model) -> Step:
    return Step(at, Optimizer(0, model))
