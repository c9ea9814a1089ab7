"""Routes the interpreter's hooks to the modules that know each kind of object."""

from __future__ import annotations

from fsdplint.configs.evidence import Evidence
from fsdplint.index.queries import Index
from fsdplint.interpreter import classes, contents
from fsdplint.interpreter.hooks import Hooks
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.state import Guard
from fsdplint.interpreter.values import (
    Arguments,
    Class,
    Const,
    Contents,
    Dict,
    External,
    Func,
    Obj,
    Proxy,
    Seq,
    Slot,
    Value,
    atoms,
)
from fsdplint.training import (
    assumed,
    background,
    building,
    classifying,
    escaping,
    files,
    freezing,
    loops,
    modules,
    optimizers,
    provenance,
    state_dicts,
    unfollowed,
    unmodelled,
)
from fsdplint.training.handled import Handled
from fsdplint.training.invocation import HANDLERS, Invocation
from fsdplint.training.objects import Future, Group, Loaded, Module, Sched, StateDict, Stream, Weights, Wrapped
from fsdplint.training.resuming import batches, lookups, requests
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Collective
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site


class Training(Hooks):
    def __init__(self, index: Index, file: str, evidence: Evidence) -> None:
        self.run = Trace(index, file, self, evidence)

    def call(self, call: LibraryCall) -> Value:
        run = self.run
        outer = run.assumed, run.assumed_on
        run.assumed, run.assumed_on = [], []
        given = Invocation(run, call.row, call.arguments, call.receiver, call.callee, call.instance)
        result = HANDLERS[call.row.effect](run, given)
        run.assumed, run.assumed_on = outer
        return result

    def call_object(self, callee: Value, arguments: Arguments) -> Value | None:
        if isinstance(callee, Obj) and isinstance(callee.role, Handled):
            return callee.role.call(self.run, callee, arguments)
        if not (isinstance(callee, Wrapped) or modules.net_of(callee)):
            return None
        earlier = len(self.run.assumed_on)
        result = modules.forward(self.run, callee, arguments)
        del self.run.assumed_on[earlier:]
        return result

    def call_method(self, receiver: Obj, name: str, arguments: Arguments) -> Value | None:
        role = receiver.role
        if not isinstance(role, Weights):
            return None
        if name == "copy_" and arguments.values:
            provenance.filled(self.run, role.model, arguments.values[0].value, arguments.site)
        return modules.tensor_method(self.run, receiver, role, name, arguments)

    def created(self, instance: Obj, cls: Class) -> None:
        if classes.is_a(self.run, cls, modules.MODULE):
            modules.create(self.run, instance, classes.names(self.run, cls), instance.source)

    def assumed(self, value: Obj, cls: External, row: Row) -> Value:
        return assumed.instance(self.run, value, cls, row)

    def copied(self, value: Value, call: LibraryCall) -> Value:
        role = value.role if isinstance(value, Obj) else None
        if isinstance(value, Wrapped) or isinstance(role, Module):
            return building.copy_of_model(self.run, value, call)
        if isinstance(role, StateDict):
            return state_dicts.copied(self.run, role)
        return value if isinstance(role, Loaded) else self.run.unknown()

    def attribute(self, holder: Obj | Proxy, name: str, site: Site) -> Value | None:
        run = self.run
        if not isinstance(holder, Obj):
            return modules.wrapper_attribute(run, holder, name, site) if isinstance(holder, Wrapped) else None
        role = holder.role
        if name == "backward":
            run.emit(Backward(run.at(site)))
        if name in provenance.OF_MODULES:
            provenance.handed(run, contents.of(holder), site)
        if isinstance(role, Handled):
            return role.attribute(run, holder, name, site)
        if isinstance(role, StateDict | Loaded):
            return state_dicts.attribute(run, holder, name, site)
        if isinstance(role, Module):
            return modules.attribute(run, holder, role, name, site)
        if role is None and name in ("state_dict", "load_state_dict") and modules.is_part(holder):
            modules.promote(run, holder)
        if role is None and (note := unmodelled.note_of(holder)):
            if note.like_module and name in ("state_dict", "load_state_dict"):
                modules.promote(run, holder)
            if known := unmodelled.attribute(holder, note, name):
                return known
        if isinstance(role, Sched) and name == "last_epoch":
            return run.counter(name)
        if isinstance(role, Weights) and name == "data":
            return holder
        if isinstance(role, Stream):
            return files.stream_attribute(run, holder, role, name)
        if isinstance(role, Future) or (role is None and name in ("result", "wait")):
            return background.attribute(run, holder, name)
        return None

    def overridden(self, holder: Obj, name: str, site: Site) -> None:
        if name == "step" and holder.role:
            optimizers.own_step(self.run, holder, site)
        elif name == "load_state_dict":
            batches.repositioned(self.run, holder, site)
        elif isinstance(holder.role, Sched) and not self.run.loops and self.run.frame.receiver is not holder:
            optimizers.own_method(self.run, holder, holder.role, name)

    def written(self, holder: Obj, name: str, value: Value, site: Site) -> None:
        if isinstance(holder.role, Weights) and name == "requires_grad":
            freezing.set_one(self.run, holder.role, value, site)
        elif isinstance(holder.role, Weights):
            provenance.filled(self.run, holder.role.model, value, site)
        elif isinstance(holder.role, Module):
            if name in ("weight", "bias"):
                provenance.filled(self.run, holder, value, site)
            modules.written(self.run, holder.role, name, value, site)
        elif isinstance(holder.role, Sched) and name == "last_epoch":
            holder.role.positioned = True

    def changed(self, holder: Value) -> None:
        if net := modules.net_of(holder):
            net.complete = False
        background.may_have_waited(self.run, holder)

    def may_be_set_later(self, holder: Obj, name: str) -> bool:
        return background.may_await_last_round(self.run, holder, name)

    def item(self, holder: Obj, key: Value, site: Site, strict: bool) -> Value | None:
        if isinstance(holder.role, Handled):
            return holder.role.item(self.run, holder, key, site)
        if isinstance(holder.role, Group):
            return optimizers.group_entry(self.run, holder.role, key)
        if isinstance(holder.role, StateDict | Loaded):
            return state_dicts.entry(self.run, holder, holder.role, key, site, strict)
        is_layer = isinstance(holder.role, Module) and isinstance(key, Const) and isinstance(key.value, int)
        return holder.attrs.get("[]") if is_layer and "[0]" not in holder.attrs else None

    def item_written(self, holder: Obj, key: Value, value: Value, site: Site | None) -> bool:
        if isinstance(holder.role, Group):
            optimizers.group_entry(self.run, holder.role, key)
        elif isinstance(holder.role, StateDict | Loaded):
            state_dicts.entry_written(self.run, holder, key, value, site)
        return isinstance(holder.role, Group | StateDict | Loaded)

    def entry(self, mapping: Dict, key: Value, slot: Slot | None, site: Site) -> Value:
        assert isinstance(mapping.role, Loaded)
        return state_dicts.filled_entry(self.run, mapping.role, key, slot, site)

    def any_entry(self, holder: Obj) -> tuple[Value, Value] | None:
        if not isinstance(holder.role, StateDict):
            return None
        return state_dicts.any_key(self.run, holder), state_dicts.any_tensor(self.run, holder)

    def elements(self, source: Obj) -> list[Value]:
        return modules.layers(source) if isinstance(source.role, Module) else []

    def element(self, source: Obj) -> Value | None:
        batches.drawn(self.run, source)
        if isinstance(source.role, StateDict | Loaded):
            return state_dicts.any_key(self.run, source)
        return modules.any_child(self.run, source) if isinstance(source.role, Module) else None

    def rebuilt(self, key: Value, value: Value) -> Value | None:
        return state_dicts.rebuilt(self.run, key, value)

    def filled(self, value: Obj) -> Condition | None:
        role = value.role
        return ~role.state.empty_on if isinstance(role, StateDict) and not role.part else None

    def compared(self, left: Value, right: Value, site: Site) -> None:
        state_dicts.compared(self.run, left, right, site)

    def ordered(self, values: Value, arguments: Arguments) -> None:
        lookups.ordered(self.run, values, arguments)

    def picked(self, sequence: Seq, index: Value) -> None:
        lookups.picked(self.run, sequence, index)

    def iterator(self, source: Value, site: Site) -> Value | None:
        return batches.iterator(self.run, source, site)

    def option(self, name: str, site: Site) -> None:
        requests.declared(self.run, name, site)

    def recovered(self, start: int, end: int, site: Site, any_error: bool, leaves: bool) -> None:
        requests.recovered(self.run, start, end, site, any_error, leaves)

    def is_instance(self, value: Value, cls: Class | External) -> Condition | bool | None:
        return classifying.is_instance(self.run, value, cls)

    def narrowed(self, value: Obj, row: Row, when: Condition, site: Site) -> None:
        if row.effect == "wrap":
            assumed.as_wrapper(self.run, value, row, when, site)
        else:
            assumed.keep_apart(value, row, when)

    def has(self, value: Value, name: str) -> Condition | None:
        return classifying.has(self.run, value, name)

    def join(self, joined: Obj, cases: list[tuple[Condition, Obj]]) -> None:
        modules.as_any_of(self.run, joined, cases)

    def escape(self, value: Value, site: Site | None, reshapes: bool) -> None:
        earlier = len(self.run.assumed_on)
        escaping.escape(self.run, value, site, reshapes)
        del self.run.assumed_on[earlier:]
        if site is None and len(self.run.frames) == 1 and not self.run.whole and isinstance(value, Obj):
            self.handed(value, site)  # it goes back to a caller that is not in view

    def handed(self, value: Value, site: Site | None) -> None:
        provenance.handed(self.run, contents.of(value), site)

    def contents(self, how: str, inputs: tuple[Value, ...]) -> Contents:
        return provenance.of_operation(how, inputs)

    def follows_closures(self, value: Value) -> bool:
        return any(map(escaping.loaded_in, atoms(value)))

    def may_reshape(self, given: list[Value]) -> bool:
        # To point an optimizer at new parameters, code must be given those too.
        return any(modules.net_of(option) or modules.weights_in(option) for value in given for option in atoms(value))

    def may_communicate(self, site: Site) -> None:
        self.run.emit(Collective(self.run.at(site), "?"))

    def made(self, result: Obj, arguments: Arguments) -> None:
        optimizers.recognize(self.run, result, arguments)
        if result.role is None:
            result.made_of = provenance.of_call(self.run, result.name, arguments)
        unmodelled.made(result, arguments)
        self.run.delegates |= escaping.may_delegate(self.run, result.name, arguments)
        escaping.settle(self.run, result.name, arguments)

    def one_of(self, methods: list[Func], arguments: Arguments) -> None:
        unfollowed.one_of(self.run, methods, arguments)

    def loop_end(self, start: int, broke: Condition, guards: tuple[Guard, ...]) -> None:
        loops.next_round(self.run, start, broke, guards)

    def one_process(self) -> None:
        self.run.stays_alone()

    def raised(self) -> None:
        loops.release(self.run)
