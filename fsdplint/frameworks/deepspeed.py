"""Effects of DeepSpeed's engine."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fsdplint.configs.launch import Launch
from fsdplint.interpreter import escapes
from fsdplint.interpreter.values import NONE, SHARED, Slot, Value, pack
from fsdplint.training import files, modules, options, payloads, plans, saving, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Wrapped, Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective, Item, Layout, Load, Save, Sink, State, Wrapper


@dataclass(slots=True, eq=False)
class Engine(Wrapping):
    held: dict[str, Slot] = field(default_factory=dict)  # what its checkpoints hold beside the model


@effect
def engine(run: Trace, call: Invocation) -> Value:
    model, slot = call.need("model"), call.slot("config")
    modules.promote(run, model)
    option = options.option_of(run, "config", slot) if slot else None
    run.emit(Collective(run.at(call.site), "start"))

    def one(launch: Launch) -> Value:
        if launch.via == "accelerate":  # its config is for an `Accelerator`, and this call does not read it
            launch = Launch(distributed=launch.distributed, arguments=launch.arguments)
        found = run.evidence.deepspeed_launch(option, launch)
        wrapper = Wrapper.ZERO3 if found.wrapper is Wrapper.ZERO3 else Wrapper.DEEPSPEED
        wrap = Engine(wrapper, call.site, config_site=found.site, assumption=found.assumption, launch=found)
        wrap.held = {role: given for role in ("optimizer", "scheduler") if (given := call.slot(role))}
        return run.each(
            model, lambda each: wrapping.apply(run, call, [each], replace(wrap), wrapping.Settings(syncs=True))
        )

    wrapped = plans.each_launch(run, one)
    for name, given in call.arguments.keywords.items():
        escapes.escape(run, given.value, call.site, reshapes=True, active=name in ("optimizer", "lr_scheduler"))
    return pack(wrapped, run.unknown(), run.unknown(), run.unknown())


def _checkpoint(run: Trace, call: Invocation, op: str) -> tuple[tuple[Item, ...], Wrapper | None]:
    """Every rank writes or reads a part. This returns what the parts hold, and under which stage."""
    run.emit(Collective(run.at(call.site), op, call.name, result_dropped=call.arguments.dropped))
    wrapping = call.receiver.wrapping if isinstance(call.receiver, Wrapped) else None
    held = {"module": Slot(call.receiver or run.unknown()), **(wrapping.held if isinstance(wrapping, Engine) else {})}
    payload = payloads.Payload(run, call.site)
    for key, slot in held.items():
        payload.add(slot.value, Item(None, key, (key,), slot.site))
    return tuple(payload.items), wrapping.wrapper if wrapping else None


@effect
def engine_save(run: Trace, call: Invocation) -> Value:
    items, wrapper = _checkpoint(run, call, "save")
    path = saving.path_of(run, call)
    run.emit(Save(run.at(call.site), Sink.DEEPSPEED, items, path, call.name, True, wrapper, complete=False))
    files.touch(run, call, "write", path, tolerant=True)
    return run.unknown()


@effect
def engine_load(run: Trace, call: Invocation) -> Value:
    path = saving.path_of(run, call)
    files.touch(run, call, "read", path)
    items, wrapper = _checkpoint(run, call, "load")
    load = Load(run.at(call.site), run.number(), Sink.DEEPSPEED, items, path, call.name, wrapper=wrapper)
    plans.restored(run, run.emit(load))
    return run.unknown(SHARED)


@effect
def engine_export(run: Trace, call: Invocation) -> Value:
    for view in modules.views(run, call.receiver or NONE):
        launch = view.wrapping.launch if view.wrapping else None
        partitioned = view.model.wrapper is Wrapper.ZERO3
        if partitioned:
            modules.communicate(run, view, "state_dict", call.name, call.arguments)
        parts = partitioned and launch is not None and launch.gathers_on_save is False
        state = State(run.number(), view.model, Layout.FLAT if parts else Layout.FULL, "getter")
        items = (Item(state, site=call.site),)
        event = Save(run.at(call.site, view.when), Sink.TENSORS, items, saving.path_of(run, call), call.name)
        run.emit(replace(event, layout_site=launch.layout_site if launch else None))
    return run.unknown()
