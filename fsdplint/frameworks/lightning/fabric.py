"""Effects of Lightning Fabric."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.frameworks.lightning import strategies
from fsdplint.interpreter import calls, predicates
from fsdplint.interpreter.values import NONE, Obj, Value, pack, positional
from fsdplint.training import files, modules, optimizers, payloads, plans, ranks, saving, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Loaded, Optim, Plan, Wrapped
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Framework, Load, Save, Sink

_LOADER = "torch.utils.data.DataLoader"


@effect
def fabric(run: Trace, call: Invocation) -> Value:
    return strategies.runner_for(run, call, Framework.FABRIC)


@effect
def setup(run: Trace, call: Invocation) -> Value:
    given = call.arguments
    values = [slot.value for slot in given.values] or given.all()[:1]
    if not values:
        return run.unknown()
    for value in values[call.row.short != "setup_optimizers" :]:
        optimizers.confirm(run, value)
    if call.row.short == "setup":
        values[1:] = [optimizers.training(run, value, values[0]) for value in values[1:]]
    results = [run.each(value, lambda option: _optimizer(run, option)) for value in values]
    if call.row.short != "setup_optimizers":
        results[0] = plans.each(run, call, lambda plan: _module(run, call, values[0], plan))
    if given.more_values:
        return run.unknown()
    return results[0] if len(results) == 1 else pack(*results)


@effect
def loaders(run: Trace, call: Invocation) -> Value:
    if call.arguments.more_values or not call.arguments.values:
        return run.unknown()

    def loader(given: Value) -> Value:
        known = isinstance(given, Obj) and (given.kind or given.cls)
        return given if known else Obj(run.number(), kind=_LOADER, source=call.site, born=run.pc)

    made = [run.each(slot.value, loader) for slot in call.arguments.values]
    return made[0] if len(made) == 1 else pack(*made)


def _optimizer(run: Trace, value: Value) -> Value:
    is_optimizer = isinstance(value, Obj) and isinstance(value.role, Optim)
    return optimizers.through(run, value, Framework.FABRIC) if isinstance(value, Obj) and is_optimizer else value


def _module(run: Trace, call: Invocation, model: Value, plan: Plan) -> Value:
    modules.promote(run, model)
    if plan.parallelize is not None:
        calls.call(run, plan.parallelize, positional(call.site, model, run.unknown()))
    wrapped = wrapping.by_plan(run, call, model, plan, Framework.FABRIC, call.runner.id if call.runner else 0)
    return run.each(wrapped, lambda inner: Wrapped(inner, modules.MODULE, None) if modules.net_of(inner) else inner)


@effect
def fabric_save(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        payload, launch = payloads.collect(run, call.slot("payload"), call.site, converts=True), plan.launch
        ranks.meet(run, call, "save", plan)
        event = Save(run.at(call.site), Sink.FABRIC, tuple(payload.items), saving.path_of(run, call), "fabric.save")
        event = replace(event, collective=not plan.single, wrapper=launch.wrapper, complete=payload.complete)
        handle = call.runner.id if call.runner else None
        run.emit(replace(event, layout=launch.layout, layout_site=launch.layout_site, handle=handle))
        files.touch(run, call, "write", event.path, tolerant=True)
        if not run.pc.by_rank:
            ranks.meet(run, call, "barrier", plan)
        return NONE

    return plans.each(run, call, under)


@effect
def fabric_load(run: Trace, call: Invocation) -> Value:
    load, template = run.number(), call.get("payload")
    payload = payloads.collect(run, call.slot("payload"), call.site, converts=True)
    items = tuple(payload.items) if template is not None else ()
    given = call.get("weights_only")

    def under(plan: Plan) -> Value:
        path, launch = saving.path_of(run, call), plan.launch
        files.touch(run, call, "read", path)
        ranks.meet(run, call, "load", plan)
        event = Load(
            run.at(call.site), load, Sink.FABRIC, items, path, "fabric.load", predicates.decided(run, given, True)
        )
        event = replace(event, explicit=given is not None, wrapper=launch.wrapper, layout=launch.layout)
        run.emit(replace(event, handle=call.runner.id if call.runner else None, template_site=call.site_of("payload")))
        return NONE

    plans.each(run, call, under)
    payloads.mark_filled(run, template or NONE, payload, load, in_place=False)
    saving.restore_stateful(run, call, payload, load)
    # What it returns holds only the entries that were not asked for.
    return Obj(run.number(), role=Loaded(load))
