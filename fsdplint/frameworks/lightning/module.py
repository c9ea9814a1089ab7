"""Effects of a LightningModule's own methods."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import classes, predicates
from fsdplint.interpreter.values import NONE, Class, Const, Dict, Obj, Seq, Slot, Value
from fsdplint.training import assumed, files, modules, ranks, saving
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Module
from fsdplint.training.resuming import requests
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective, Layout, Load, Logged, Sink, Wrapper


def _strings(value: Value | None) -> list[str] | None:
    """The strings of an argument that takes one or several; None if they are not all known."""
    values = [slot.value for slot in value.slots] if isinstance(value, Seq) else [value] if value else []
    names = [item.value for item in values if isinstance(item, Const) and isinstance(item.value, str)]
    return names if len(names) == len(values) and not (isinstance(value, Seq) and value.open) else None


@effect
def record_arguments(run: Trace, call: Invocation) -> Value:
    module = call.receiver
    listed = _strings(Seq(call.arguments.values))
    ignored = _strings(call.get("ignore"))
    if not isinstance(module, Obj) or not isinstance(module.role, Module) or ignored is None:
        return NONE
    arguments: dict[str, Value] = {}
    if listed is None:
        given = run.narrow(call.arguments.values[0].value)
        known = given.slots.items() if isinstance(given, Dict) else ()
        arguments = {name: slot.value for name, slot in known if isinstance(name, str)}
    # It reads the frames of all constructors of this object, a subclass's too.
    for frame in run.frames if listed is not None else ():
        if frame.func and frame.func.function.name == "__init__" and frame.receiver is module:
            for parameter in frame.func.function.code().parameters[1:]:
                value = frame.scope.names.get(parameter.name, NONE)
                if isinstance(value, Dict) and parameter.kind == "**":
                    arguments.update((key, slot.value) for key, slot in value.slots.items() if isinstance(key, str))
                elif parameter.kind != "*":
                    arguments[parameter.name] = value
    for name, value in arguments.items():
        if name not in ignored and (not listed or name in listed):
            module.role.recorded.slots[name] = Slot(value, call.site)
    return NONE


@effect
def log(run: Trace, call: Invocation) -> Value:
    key = call.given("key")
    for name in key.slots if isinstance(key, Dict) else _strings(key) or ():
        if isinstance(name, str):
            run.emit(Logged(run.at(call.site), name))
    syncs = (
        predicates.decided(run, call.get("sync"), False)
        and predicates.decided(run, call.get("first_only"), False) is False
    )
    if syncs and run.pc.implies(ranks.whole_job(run, call.get("group"))):
        run.emit(Collective(run.at(call.site), "log", f"{call.row.short}(sync_dist=True)", result_dropped=True))
    return NONE


@effect
def load_from_checkpoint(run: Trace, call: Invocation) -> Value:
    path, given = saving.path_of(run, call), call.get("weights_only")
    files.touch(run, call, "read", path)
    event = Load(run.at(call.site), run.number(), Sink.LIGHTNING, (), path, "load_from_checkpoint", layout=Layout.FULL)
    event = replace(event, wrapper=Wrapper.NONE)  # it builds a module of its own
    event = replace(
        event, on_instance=bool(modules.net_of(call.receiver or NONE)), result_dropped=call.arguments.dropped
    )
    run.emit(replace(event, weights_only=predicates.decided(run, given, True), explicit=given is not None))
    module = Obj(run.number(), kind=assumed.LIGHTNING_MODULE, source=call.site, born=run.pc)
    module.cls = call.receiver if isinstance(call.receiver, Class) else None
    net = modules.create(run, module, classes.names(run, module.cls) if module.cls else (), call.site)
    if option := requests.option_in(run, call.need("path")):
        run.notes.weights_only[net.id] = option, event.at, call.site_of("path")
    return module
