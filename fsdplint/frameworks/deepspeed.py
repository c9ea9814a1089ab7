"""Effects of DeepSpeed's engine."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.configs.launch import Launch
from fsdplint.interpreter import escapes
from fsdplint.interpreter.values import NONE, Value, pack
from fsdplint.training import modules, options, plans, saving, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective, Item, Layout, Save, Sink, State, Wrapper


@effect
def engine(run: Trace, call: Invocation) -> Value:
    model, slot = call.need("model"), call.slot("config")
    modules.promote(run, model)
    option = options.option_of(run, "config", slot) if slot else None
    run.emit(Collective(run.at(call.site), "start"))

    def one(launch: Launch) -> Value:
        found = run.evidence.deepspeed_launch(option, launch)
        wrapper = Wrapper.ZERO3 if found.wrapper is Wrapper.ZERO3 else Wrapper.DEEPSPEED
        wrap = Wrapping(wrapper, call.site, config_site=found.site, assumption=found.assumption, launch=found)
        return run.each(
            model, lambda each: wrapping.apply(run, call, [each], replace(wrap), wrapping.Settings(syncs=True))
        )

    wrapped = plans.each_launch(run, one)
    for name, given in call.arguments.keywords.items():
        escapes.escape(run, given.value, call.site, reshapes=True, active=name in ("optimizer", "lr_scheduler"))
    return pack(wrapped, run.unknown(), run.unknown(), run.unknown())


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
