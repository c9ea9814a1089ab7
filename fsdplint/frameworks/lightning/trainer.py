"""Effects of Lightning's Trainer: it wraps the model, calls the hooks and writes the checkpoints."""

from __future__ import annotations

import itertools
from dataclasses import replace

from fsdplint.frameworks.lightning import strategies
from fsdplint.interpreter import attributes, classes, predicates
from fsdplint.interpreter.values import NONE, Arguments, Const, Dict, Obj, Slot, Text, Value
from fsdplint.training import assumed, files, modules, payloads, plans, ranks, saving, state_dicts, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Module, Plan, Runner
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics, versions
from fsdplint_rules.conditions import ALWAYS, NEVER
from fsdplint_rules.facts import (
    Collective,
    Framework,
    Item,
    Job,
    Layout,
    Load,
    Path,
    Save,
    Sink,
    State,
    TrainerBuilt,
    TrainerRun,
    Wrapper,
)
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.facts.resumes import Unengaged

_HYPERPARAMETERS = "hyper_parameters"
_REDUCTION = "reduce metrics"


@effect
def trainer(run: Trace, call: Invocation) -> Value:
    obj = strategies.runner_for(run, call, Framework.LIGHTNING)
    runner = obj.role
    assert isinstance(runner, Runner)
    runner.saves = predicates.decided(run, call.keyword("enable_checkpointing"), True) is not False
    algorithm = call.keyword("gradient_clip_algorithm") or Const("norm")
    by_norm = algorithm.value == "norm" if isinstance(algorithm, Const) else None
    clips = predicates.decided(run, call.keyword("gradient_clip_val"), False) and by_norm

    def built(plan: Plan) -> Value:
        averaging, guarded = _callback_with(run, runner, "averages"), _callback_with(run, runner, "sanitizes")
        savers = (each for each in _callbacks(run, runner) if (each.kind or "").endswith("ModelCheckpoint"))
        watched = [(saver.attrs.get("monitor"), saver.source) for saver in savers]
        monitors = tuple((str(key.value), site) for key, site in watched if isinstance(key, Const) and key.value)
        event = TrainerBuilt(run.at(call.site), runner.id, plan.launch.wrapper, plan.rule is not None and not guarded)
        event = replace(
            event, policy_site=plan.rule.site if plan.rule else None, clips_by_norm=clips, monitors=monitors
        )
        event = replace(event, clip_site=getattr(call.arguments.keywords.get("gradient_clip_val"), "site", None))
        if averaging is not None:
            event = replace(event, averaging=averaging.source, averaging_name=(averaging.kind or "").rpartition(".")[2])
        runner.built.append((run.pc, run.emit(event)))
        return NONE

    plans.each(run, replace(call, receiver=obj), built)
    return obj


@effect
def trainer_part(run: Trace, call: Invocation) -> Value:
    part, runner = call.option("part"), call.runner
    if part == "trainer" and isinstance(holder := modules.core_of(call.receiver or NONE), Obj):
        return holder.attrs.setdefault("trainer", assumed.of_kind(run, assumed.TRAINER))
    if part == "best_path":
        return Text(_best_path(run).text)
    return (runner and (runner.model if part == "model" else runner.module)) or run.unknown()


def _best_path(run: Trace) -> Path:
    """One name for the checkpoints that a Trainer writes unasked."""
    return Path(f"{{{run.key('best checkpoint')}}}")


@effect
def trainer_run(run: Trace, call: Invocation) -> Value:
    runner = call.runner
    given = call.get("model") or (runner.module if runner else None)
    if runner is None or given is None:
        return run.unknown()
    modules.promote(run, given)
    strategies.hand_over(run, call, runner, "model", given)

    def one(model: Value, plan: Plan) -> Value:
        core = modules.core_of(model)
        if isinstance(core, Obj) and isinstance(core.role, Module):
            _run(run, call, runner, core, plan)
        return NONE

    run.each(given, lambda model: plans.each(run, call, lambda plan: one(model, plan)))
    return run.unknown()


def _run(run: Trace, call: Invocation, runner: Runner, module: Obj, plan: Plan) -> None:
    net = module.role
    assert isinstance(net, Module)
    runner.module = runner.model = module
    module.attrs["trainer"] = call.receiver or NONE
    before = next((view.model for view in modules.views(run, module)), None)
    ranks.meet(run, call, "launch" if plan.launch.distributed else "barrier", plan)
    layers, wraps = list(net.downwards()), len(net.inner) + len(net.wraps)
    for name in call.option("before"):
        when = run.pc & predicates.first("global") if name == "prepare_data" else run.pc
        run.cases([(when, name)], lambda hook: _hook(run, call, runner, hook))
        ranks.meet(run, call, "barrier", plan)
    new = [part.site for part in net.downwards() if part not in layers]
    new += [wrap.site for _, wrap in (*net.inner, *net.wraps)][: len(net.inner) + len(net.wraps) - wraps]
    known = module.cls is not None and not module.cls.opaque
    clips = bool(module.cls and classes.find(run, module.cls, "configure_gradient_clipping")) if known else None
    resumes = predicates.decided(run, call.get("path"), False)
    for when, built in runner.built:
        event = TrainerRun(run.at(call.site, run.pc & when), built, call.row.short, before, net.fitted)
        rebuilt = (
            next(filter(None, new), None) if module.cls and classes.find(run, module.cls, "configure_model") else None
        )
        wraps_itself = any(wrap.framework is None for _, wrap in net.inner) if known else None
        run.emit(replace(event, rebuilt=rebuilt, resumes=resumes, wraps_itself=wraps_itself, clips_itself=clips))
    runner.model = wrapping.by_plan(run, call, module, plan, Framework.LIGHTNING, runner.id)
    if resumes is not False:
        _resume(run, call, runner, plan)
    elif call.row.short == "fit" and net.id in run.notes.weights_only:
        option, loaded, value = run.notes.weights_only[net.id]
        run.emit(Unengaged(run.at(loaded.site, run.pc & loaded.when), option, loaded.site, call.site, value))
    holders = [each for each in (module, call.receiver) if isinstance(each, Obj)]
    _show_position(run, holders, call.get("path"))
    for name in call.option("hooks"):
        if name == "on_train_batch_start":
            _show_position(run, holders, None)
            run.emit(Backward(run.at(call.site)))
        # The Trainer sends a step through the wrapper's forward.
        net.gathered += name.endswith("_step") and not name.startswith("on_")
        _hook(run, call, runner, name)
        net.gathered -= name.endswith("_step") and not name.startswith("on_")
    if call.row.short == "fit":
        net.fitted = call.site
        if runner.saves:
            _checkpoint(run, call, runner, plan, _best_path(run))
    ranks.meet(run, call, "barrier", plan)


def _show_position(run: Trace, holders: list[Obj], path: Value | None) -> None:
    """The hooks before the first batch can tell a resumed run from a new one."""
    for holder, name in itertools.product(holders, ("global_step", "current_epoch", "ckpt_path")):
        holder.attrs.pop(name, None)
        if path is not None:
            resumed = path if name == "ckpt_path" else Const(1)
            holder.attrs[name] = run.choose([(predicates.truth(run, path), resumed), (ALWAYS, run.unknown())])


def _hook(run: Trace, call: Invocation, runner: Runner, name: str, *extra: Value) -> Value:
    module = runner.module or NONE
    arguments = Arguments(call.site, list(map(Slot, extra)), more_values=True)
    for listener in runner.callbacks:
        given = arguments.after(call.receiver or NONE, module)
        run.each(listener, lambda option: attributes.call_own(run, option, name, given) or NONE)  # noqa: B023
    return attributes.call_own(run, module, name, arguments) or NONE


def _resume(run: Trace, call: Invocation, runner: Runner, plan: Plan) -> None:
    launch, given, value = plan.launch, call.get("weights_only"), call.need("path")
    own = isinstance(value, Const) and value.value in ("best", "last")
    path = _best_path(run) if own else files.path_of(run, value, call.site_of("path"))
    restricted = predicates.decided(run, given, True)
    if launch.wrapper is Wrapper.FSDP1:
        # A single file goes through a loader of FSDP's own; a directory never gets the argument.
        restricted = launch.layout is Layout.SHARDED
    event = Load(
        run.at(call.site, run.pc & predicates.truth(run, value)), run.number(), Sink.LIGHTNING, (), path, call.name
    )
    run.emit(
        replace(event, weights_only=restricted, explicit=given is not None, wrapper=launch.wrapper, handle=runner.id)
    )


def _callbacks(run: Trace, runner: Runner) -> list[Obj]:
    return [each for value in runner.callbacks for _, each in run.split(value) if isinstance(each, Obj)]


def _callback_with(run: Trace, runner: Runner, option: str) -> Obj | None:
    callbacks = _callbacks(run, runner)
    return next((c for c in callbacks if (row := run.library.row(c.kind or "")) and row.options.get(option)), None)


def _may_drop(recorded: Dict) -> bool:
    """A hook has changed an entry whose name is not known."""
    return any(slot.key is not None for slot in recorded.slots.values())


def _checkpoint(run: Trace, call: Invocation, runner: Runner, plan: Plan, path: Path | None) -> None:
    launch = plan.launch
    partial = launch.wrapper is Wrapper.FSDP1 and launch.layout is Layout.FULL
    model = next((view.model for view in modules.views(run, runner.model or NONE)), None)
    state = State(run.number(), model, None, "getter", empty_on=~predicates.first("global") if partial else NEVER)
    checkpoint = Dict(
        {"state_dict": Slot(state_dicts.take(run, replace(state, taken=run.at(call.site))))}, True, run.pc
    )
    net = modules.net_of(runner.module or NONE)
    recorded = Dict(dict(net.recorded.slots if net else {}), True, run.pc)
    checkpoint.slots[_HYPERPARAMETERS] = Slot(recorded)
    _hook(run, call, runner, "on_save_checkpoint", checkpoint)
    del checkpoint.slots["state_dict"]
    kept = run.narrow(checkpoint.slots.pop(_HYPERPARAMETERS).value) is recorded
    payload = payloads.Payload(run, call.site)
    if not _callback_with(run, runner, "sanitizes"):
        payload.add(checkpoint, Item(None, "checkpoint"))
        for name, slot in recorded.slots.items() if kept and not _may_drop(recorded) else ():
            place = Item(None, f'hparams["{name}"]', (_HYPERPARAMETERS, str(name)), slot.site, hparam=True)
            payload.add(slot.value, place)
    items = (*plans.held_state(run, call, runner.model, plan, "state_dict"), *payload.items)
    event = Save(run.at(call.site), Sink.LIGHTNING, items, path, call.name, not plan.single)
    event = replace(event, wrapper=launch.wrapper, layout=launch.layout, layout_site=launch.layout_site)
    run.emit(replace(event, handle=runner.id, complete=False))
    files.touch(run, call, "write", path, tolerant=True)


@effect
def trainer_save(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        if call.runner is not None:
            _checkpoint(run, call, call.runner, plan, saving.path_of(run, call))
        # Without the barrier, only a strategy that gathers the weights communicates.
        return ranks.meet(run, call, "save", plan, None if has_barrier else plans.SHARDING)

    job = Job(run.evidence.versions_for(call.site.file))
    has_barrier = versions.uses(job, "lightning", call.option("barrier_in"))
    return plans.each(run, call, under)


@effect
def reduce_metrics(run: Trace, call: Invocation) -> Value:
    """The ranks that do not read the metrics reduce them after the hook, so only a collective before that hangs."""
    functions = (frame.func.function for frame in run.frames if frame.func)
    hook = next((function for function in functions if function.name in call.option("hooks")), None)
    if hook is None or ranks.is_single(run, call) or not run.index.ask("anywhere", "sync_dist"):
        return run.unknown()
    waits = {row.short for row in run.library.rows.values() if row.effect in ("collective", "trainer_save")}
    at = run.at(call.site)
    reads = (event.at for event in run.events if isinstance(event, Collective) and event.op == _REDUCTION)
    is_cached = any(
        read.entry == at.entry and read.chain[:-1] == at.chain[:-1] and not read.when.by_rank for read in reads
    )
    if heuristics.HOOK_WAITS_AFTER_READ(not waits.isdisjoint(hook.calls)) and not is_cached:
        pending = "a metric is logged for this epoch with `sync_dist=True`, and no earlier callback has read it"
        at = replace(at, assumptions=(*at.assumptions, pending))
        run.emit(Collective(at, _REDUCTION, call.name))
    return run.unknown()
