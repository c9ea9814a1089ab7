"""Effects of Transformers' Trainer."""

from __future__ import annotations

import itertools
from dataclasses import replace

from fsdplint.configs.options import named
from fsdplint.interpreter import attributes, calls, classes, containers, predicates
from fsdplint.interpreter.history import term_of
from fsdplint.interpreter.values import NONE, Arguments, Class, Const, Obj, Slot, Value, atoms
from fsdplint.training import files, modules, plans, ranks, saving, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan, Runner, WrapRule
from fsdplint.training.resuming.notes import Start
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.facts import Collective, Configured, Framework, KeyRead, Load, Option, Save, Sink, Wrapper
from fsdplint_rules.facts.resumes import ModelOnly, Unengaged

_RESUME, _MODEL_ONLY = "resume_from_checkpoint", "save_only_model"


@effect
def hf_trainer(run: Trace, call: Invocation) -> Value:
    obj, arguments = call.new(), call.given("args")
    given = arguments.role if isinstance(arguments, Obj) and isinstance(arguments.role, Runner) else None
    plan = given.plan if given else plans.from_outside(run, Framework.TRANSFORMERS)
    plan = plans.unless_chosen(run, plan)
    runner = obj.role = Runner(run.number(), plan, Framework.TRANSFORMERS, given.site if given else None)
    if given and arguments:
        obj.attrs["args"] = arguments
    if (model := call.given("model")) is not None:
        modules.promote(run, model)
        runner.model = obj.attrs["model"] = model
    runner.callbacks = containers.members(run, call.given("callbacks") or NONE)
    for when, option in run.split(plan):
        if isinstance(option, Plan) and option.launch.distributed and not option.single:
            run.emit(Collective(run.at(call.site, when), "start"))
    return obj


@effect
def hf_add_callback(run: Trace, call: Invocation) -> Value:
    def add(callback: Value) -> Value:
        return calls.call(run, callback, Arguments(call.site)) if isinstance(callback, Class) else callback

    if call.runner:
        call.runner.callbacks += containers.members(run, run.each(call.need("callback"), add))
    return NONE


@effect
def hf_train(run: Trace, call: Invocation) -> Value:
    runner = call.runner
    if runner is None:
        return run.unknown()
    if predicates.decided(run, call.get("path"), False):
        resumes = Option("resume_from_checkpoint", True, value_site=call.site_of("path"))
        for event in [e for e in run.events if isinstance(e, Configured) and e.at.site == runner.site]:
            at = replace(event.at, when=event.at.when & run.pc)
            run.emit(replace(event, at=at, options=(*event.options, resumes)))

    def under(plan: Plan) -> Value:
        ranks.meet(run, call, "train", plan)
        if runner.model is not None and isinstance(call.receiver, Obj):
            if any(view.net.adapted for view in modules.views(run, runner.model)):
                plan = replace(plan, rule=WrapRule("custom"))  # the Trainer installs PEFT's own policy
            dropped = replace(call, arguments=replace(call.arguments, dropped=False))
            wrapped = wrapping.by_plan(run, dropped, runner.model, plan, Framework.TRANSFORMERS, runner.id)
            names = ("model", "model_wrapped") if plan.launch.wrapper is Wrapper.FSDP1 else ("model_wrapped",)
            for name in names:
                attributes.write(run, call.receiver, name, wrapped, call.site)
        _resume(run, call, runner, plan)
        if not plan.single:
            arguments = attributes.read(run, call.receiver or NONE, "args", call.site)
            folder = files.path_of(run, attributes.read(run, arguments, "output_dir", call.site))
            if folder and folder.unstable:
                run.emit(Save(run.at(call.site), Sink.TRANSFORMERS, (), folder, "Trainer.train", True, complete=False))
        return NONE

    plans.each(run, call, under)
    _note_start(run, call)
    _call_hooks(run, call, runner)
    return run.unknown()


def _resume(run: Trace, call: Invocation, runner: Runner, plan: Plan) -> None:
    given = call.given("path") or NONE
    if (when := run.pc & predicates.truth(run, given)) is not NEVER:
        # `True` stands for the newest checkpoint in the output folder.
        path = None if isinstance(given, Const) and given.value is True else saving.path_of(run, call)
        with run.under(when):
            items = plans.held_state(run, call, _model(call), plan, "model")
            event = Load(run.at(call.site), run.number(), Sink.TRANSFORMERS, items, path, "Trainer.train")
            run.emit(replace(event, wrapper=plan.launch.wrapper, handle=runner.id))
            run.emit(KeyRead(run.at(call.site), event.id, ()))


def _note_start(run: Trace, call: Invocation) -> None:
    arguments, given = attributes.read(run, call.receiver or NONE, "args", call.site), call.get("path")
    folder = files.path_of(run, attributes.read(run, arguments, "output_dir", call.site))
    run.notes.starts.append(Start(run.at(call.site), folder, given is not None))
    settings = arguments.role.settings if isinstance(arguments, Obj) and isinstance(arguments.role, Runner) else {}
    if call.slot("path") is None and given is None and (slot := settings.get(_RESUME)):
        when = run.pc & predicates.truth(run, slot.value)
        run.emit(Unengaged(run.at(slot.site, when), _RESUME, run=call.site, value=slot.site))
    if given is not None and _is_automatic(run, given):
        with run.under(run.pc & predicates.truth(run, given)):
            _note_model_only(run, call, settings.get(_MODEL_ONLY), arguments)


def _is_automatic(run: Trace, given: Value) -> bool:
    """A path that a person passes may be that of another run's checkpoint."""
    found = not run.history.sources(term_of(given)).isdisjoint(run.notes.listings)
    return found or any(isinstance(each, Const) and each.value is True for each in atoms(given))


def _note_model_only(run: Trace, call: Invocation, slot: Slot | None, arguments: Value) -> None:
    value = run.narrow(slot.value) if slot else None
    holder, name = (value.owner, value.name) if isinstance(value, Obj) else (arguments, _MODEL_ONLY)
    default = classes.default_of(run, holder.cls, name) if isinstance(holder, Obj) and holder.cls else None
    if slot and predicates.decided(run, value):
        run.emit(ModelOnly(run.at(call.site), slot.site))
    elif default and default[0].value is True and not isinstance(value, Const):
        with run.supposing(f"`{name}` keeps its default"):
            run.emit(ModelOnly(run.at(call.site), default[1]))
    elif slot is None:
        for when, plan in run.split(plans.launches(run)):
            flag = named(plan.launch.arguments, _MODEL_ONLY) if isinstance(plan, Plan) else None
            if flag and str(flag.value).lower() == "true":
                run.emit(ModelOnly(run.at(call.site, when), flag.value_site or flag.key_site))


def _model(call: Invocation) -> Value | None:
    return call.receiver.attrs.get("model") if isinstance(call.receiver, Obj) else None


def _call_hooks(run: Trace, call: Invocation, runner: Runner) -> None:
    trainer = call.receiver or NONE
    first = [Slot(attributes.read(run, trainer, name, call.site)) for name in ("args", "state", "control")]
    arguments = Arguments(call.site, first, {"model": Slot(_model(call) or run.unknown())}, more_keywords=True)
    for name, callback in itertools.product(call.option("hooks"), runner.callbacks):
        run.each(callback, lambda option: attributes.call_own(run, option, name, arguments) or NONE)  # noqa: B023


@effect
def hf_save(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        launch = plan.launch
        ranks.meet(run, call, "save", plan, [name for name in plans.SHARDING if name != "deepspeed"])
        items = plans.held_state(run, call, _model(call), plan, "model")
        event = Save(run.at(call.site), Sink.TRANSFORMERS, items, saving.path_of(run, call), "Trainer.save_model")
        event = replace(
            event, wrapper=launch.wrapper, layout=launch.layout, layout_site=launch.layout_site or launch.site
        )
        run.emit(replace(event, handle=call.runner.id if call.runner else None, complete=False))
        files.touch(run, call, "write", event.path, tolerant=True)
        return NONE

    return plans.each(run, call, under)
