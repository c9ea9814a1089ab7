"""Follows what a load puts into a dict, until it reaches the live object or training goes on without it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fsdplint_rules.facts import Item, Layout, Load, Model, Optimizer, Plain, Scheduler, Sink, State, Stateful, Thing
from fsdplint_rules.findings import Finding
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.live.payload import Role, role_of
from fsdplint_runtime.watch import payloads
from fsdplint_runtime.watch.calls import states, training
from fsdplint_runtime.watch.memory import tensors_of
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, probe
from fsdplint_runtime.watch.session import Moment, Session


class Template:
    """Made before the load, since Fabric replaces the entries that it does not fill."""

    def __init__(self, session: Session, call: Call, sink: Sink, template: dict[str, Any]) -> None:
        self._session, self._template, self._before = session, template, dict(template)
        self._load = Load(call.at, 0, sink, call=call.name)
        self._snapshots = list(self._find_snapshots())

    def follow(self) -> None:
        session = self._session
        session.patcher.arm(states.load_state_dict)
        session.drop(states.UNEQUAL_WEIGHTS)
        for key, item in self._snapshots:
            session.report_later(key, [self._with(item)], "FSDP301")
        for keys, loaded in payloads.mappings(self._template):
            # The parts of a sequence of schedulers lie in a list, and are restored with it.
            is_schedule = isinstance(loaded.get("last_epoch"), int) and "_last_lr" in loaded
            if is_schedule and keys and int not in map(type, keys) and not role_of(self._before.get(str(keys[0]))):
                self._follow_schedule(keys, loaded["last_epoch"])
        for key, given in self._before.items() if self._load.sink is Sink.FABRIC else ():
            if self._template.get(key) is not given:
                self._follow_replaced(key, given)

    def _with(self, item: Item) -> Load:
        return replace(self._load, items=(item,))

    def _find_snapshots(self) -> Iterator[tuple[str, Item]]:
        memory, by_fabric = self._session.memory, self._load.sink is Sink.FABRIC
        for keys, mapping in payloads.mappings(self._template):
            taken = memory.taken_state(mapping)
            memory.taken.forget(next(tensors_of(mapping), None))  # the load is about to change it
            if taken and (by_fabric or not taken.state.live):
                yield states.MODEL_TEMPLATE, Item(taken.state, spell(keys), keys)
            elif by_fabric and len(keys) == 1 and next(tensors_of(mapping), None) is not None and _is_weights(mapping):
                yield states.MODEL_TEMPLATE, Item(State(0, Model(0), live=False), spell(keys), keys)
            elif "param_groups" in mapping and (mapping.get("state") or (by_fabric and "state" in mapping)):
                yield training.OPTIMIZER_TEMPLATE, Item(State(0, Optimizer(0), live=not by_fabric), spell(keys), keys)

    def _follow_schedule(self, keys: payloads.Keys, position: int) -> None:
        session = self._session
        given = self._before.get(str(keys[0]))
        value: Thing = Plain("dict") if isinstance(given, dict) and not given else State(0, Scheduler(0))
        event = self._with(Item(value, spell(keys), keys))

        def question(_: Moment) -> Sequence[Finding]:
            positions = [scheduler.last_epoch for scheduler, _ in session.memory.schedulers.items()]
            newest = positions[-1] if positions else position
            return session.reporter.judge([event], ["FSDP301"]) if position > 1 and newest < position else ()

        session.ask_later((training.SCHEDULE_TEMPLATE, position), question)

    def _follow_replaced(self, key: str, given: object) -> None:
        """A sharded load hands back the state of such an object in the object's place."""
        role = role_of(given)
        if role in (Role.SCHEDULER, Role.STATEFUL) and hasattr(type(given), "load_state_dict"):
            value = Scheduler(0) if role is Role.SCHEDULER else Stateful(0, class_name=type(given).__name__)
            event = replace(self._with(Item(value, spell((key,)), (key,))), layout=Layout.SHARDED)
            self._session.report_later(("skipped", id(given)), [event], "FSDP301")
            self._session.patcher.extend(restored_by_hand, type(given), "load_state_dict")


@probe(calls=FIRST_SAVES, armed=False)
def restored_by_hand(session: Session, call: Call) -> Steps:
    session.drop(("skipped", id(call.receiver)))
    yield


def _is_weights(mapping: Mapping[Any, Any]) -> bool:
    return hasattr(mapping, "_metadata")
