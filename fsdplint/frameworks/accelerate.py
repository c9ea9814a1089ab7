"""Effects of Accelerate."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fsdplint.configs.launch import Launch
from fsdplint.configs.options import merged, named
from fsdplint.interpreter import calls, predicates
from fsdplint.interpreter.values import NONE, Choice, Const, External, Obj, Seq, Slot, Value, atoms, pack, positional
from fsdplint.training import (
    facts,
    files,
    modules,
    optimizers,
    options,
    payloads,
    plans,
    ranks,
    saving,
    snapshots,
    state_dicts,
    unmodelled,
    wrapping,
)
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Module, Optim, Plan, Runner, Sched, Wrapped, WrapRule
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.facts import (
    Collective,
    Configured,
    Framework,
    Item,
    Layout,
    Load,
    Model,
    Optimizer,
    Option,
    Prepare,
    Save,
    Sink,
    State,
    Wrapper,
)

_USUAL_FSDP = "full_shard auto_wrap"
_TYPES = {Wrapper.DDP: "MULTI_GPU", Wrapper.FSDP1: "FSDP", Wrapper.FSDP2: "FSDP"}
_ANSWERS = {
    "fsdp": (Wrapper.FSDP1, Wrapper.FSDP2),
    "fsdp2": (Wrapper.FSDP2,),
    "deepspeed": (Wrapper.DEEPSPEED, Wrapper.ZERO3),
}


@effect
def accelerator(run: Trace, call: Invocation) -> Value:
    obj, outside = call.new(), plans.from_outside(run, Framework.ACCELERATE)
    if call.row.short == "Accelerator":
        outside = plans.unless_chosen(run, outside, _provided_for(run, call))

    def plan_of(plugin: Value) -> Value:
        if isinstance(plugin, Obj) and isinstance(plugin.role, Runner):
            return plugin.role.plan
        return outside if isinstance(plugin, Const) or call.arguments.more_keywords else Plan(Launch())

    plan = run.each(call.get("fsdp") or call.get("deepspeed") or NONE, plan_of)
    runner = obj.role = Runner(run.number(), plan, Framework.ACCELERATE, call.site)
    project = call.given("project")
    naming = project.attrs.get("automatic_checkpoint_naming") if isinstance(project, Obj) else None
    runner.names_checkpoints = bool(predicates.decided(run, naming))
    run.accelerator = run.accelerator if call.row.short != "Accelerator" else runner
    for when, option in run.split(plan):
        if isinstance(option, Plan) and option.launch.distributed and not option.single:
            run.emit(Collective(run.at(call.site, when), "start"))
    return obj


def _provided_for(run: Trace, call: Invocation) -> list[Plan]:
    """The sharding backends that the script names. One whose plugin it passes itself is not left to the launch."""
    found = []
    for name, words in call.option("signs").items():
        used = next((word for word in words if run.index.ask("word", word, call.site.file)), None)
        if heuristics.SCRIPT_NAMES_ITS_BACKEND(used and not call.slot(name.rstrip("12"))):
            wrapper = plans.WRAPPERS[name]
            kind = _TYPES.get(wrapper, "DEEPSPEED")
            assumption = f"the script, which uses `{used}`, is started with `distributed_type: {kind}`"
            found.append(Plan(Launch(wrapper, assumption=assumption, distributed=True)))
    return found


@effect
def plugin(run: Trace, call: Invocation) -> Value:
    """An object that holds settings: one of Accelerate's plugins, or `TrainingArguments`."""
    obj, evidence, reader = call.new(), run.evidence, call.option("reader")
    complete = not call.arguments.more_keywords

    def plan(launch: Launch) -> Value:
        return options.each_variant(run, call.arguments, lambda options: variant(launch, options))

    def variant(launch: Launch, options: tuple[Option, ...]) -> Value:
        if reader == "deepspeed":
            return plans.of_launch(evidence.deepspeed_launch(Option("", children=options, key_site=call.site), launch))
        expanded = tuple(evidence.expand(option) if option.key == "fsdp_config" else option for option in options)
        at = replace(run.at(call.site), assumptions=(launch.assumption,) if launch.assumption else ())
        run.emit(Configured(at, reader, expanded, complete, launch.options))
        read = evidence.trainer_launch if reader == "trainer" else evidence.plugin_launch
        found = read(options, launch, complete=complete)
        plan = plans.of_launch(found if found.site or found.wrapper is None else replace(found, site=call.site))
        fsdp = named(expanded, "fsdp")
        if reader != "trainer" or fsdp is None or fsdp.known or found.wrapper not in (None, Wrapper.DDP):
            return plan
        # The script passes on an option, so it is meant to run with FSDP too.
        turned_on = read(merged(options, [replace(fsdp, value=_USUAL_FSDP, known=True)]), launch, complete=complete)
        sharded = plans.of_launch(replace(turned_on, assumption="`fsdp` is turned on at launch", distributed=True))
        return run.choose([(predicates.truth(run, call.arguments.keywords["fsdp"].value), sharded), (ALWAYS, plan)])

    framework = Framework.TRANSFORMERS if reader == "trainer" else Framework.ACCELERATE
    obj.role = Runner(run.number(), plans.each_launch(run, plan), framework, call.site)
    obj.role.settings = call.arguments.keywords
    if reader == "trainer" and call.arguments.values and call.instance is None:
        obj.attrs["output_dir"] = call.arguments.values[0].value
    obj.attrs.update((name, slot.value) for name, slot in call.arguments.keywords.items() if name != "local_rank")
    return obj


@effect
def backend(run: Trace, call: Invocation) -> Value:
    question = call.option("question")

    def answer(plan: Value) -> Value:
        wrapper = plan.launch.wrapper if isinstance(plan, Plan) else None
        if wrapper is None:
            return Obj(run.key(("backend", question)), question)
        if question == "type":
            return External(f"accelerate.DistributedType.{_TYPES.get(wrapper, 'DEEPSPEED')}")
        return Const(wrapper in _ANSWERS[question])

    return run.each(call.runner.plan if call.runner else NONE, answer)


@effect
def active_plugin(run: Trace, call: Invocation) -> Value:
    """`fsdp_plugin` and `deepspeed_plugin`, each of which is None under any other backend."""
    plugin, question = plans.part(run, call), call.option("question")
    assert isinstance(plugin, Obj)

    def under(plan: Value) -> Value:
        wrapper = plan.launch.wrapper if isinstance(plan, Plan) else None
        if wrapper in _ANSWERS[question]:
            return replace(plugin, built=True)  # with the same attributes
        # FSDP with NO_SHARD counts as DDP, and has its plugin.
        unsure = wrapper is None or (
            wrapper is Wrapper.DDP and question == "fsdp" and not getattr(plan, "by_default", 0)
        )
        return plugin if unsure else NONE

    found = run.choose([(when, under(plan)) for when, plan in _plans(call)], ALWAYS)
    if isinstance(call.receiver, Obj):
        call.receiver.attrs[call.row.short] = found
    return found


def _plans(call: Invocation) -> Sequence[tuple[Condition, Value]]:
    plan = call.runner.plan if call.runner else NONE
    return plan.options if isinstance(plan, Choice) else ((ALWAYS, plan),)


@effect
def set_layout(run: Trace, call: Invocation) -> Value:
    if (runner := call.runner) is not None:
        layout = wrapping.layout_named(call.get("type"))
        changed = plans.each(
            run, call, lambda p: replace(p, launch=replace(p.launch, layout=layout, layout_site=call.site))
        )
        runner.plan = run.store(runner.plan, changed, ALWAYS)
    return NONE


@effect
def prepare(run: Trace, call: Invocation) -> Value:
    slots = call.arguments.values or list(call.arguments.keywords.values())[:1]
    if call.row.short == "prepare_model" and slots:
        if predicates.decided(run, call.keyword("evaluation_mode"), False) is not False:
            return slots[0].value  # it is only moved to the device
        modules.promote(run, slots[0].value)
    for slot in slots:
        optimizers.confirm(run, slot.value)
        for option in atoms(slot.value):
            if (note := unmodelled.note_of(option)) and note.like_module:
                modules.promote(run, option)
    return plans.each(run, call, lambda plan: _prepare(run, call, slots, plan))


def _prepare(run: Trace, call: Invocation, slots: list[Slot], plan: Plan) -> Value:
    runner, wrapper = call.runner, plan.launch.wrapper
    handle = runner.id if runner else 0
    given = [found[0][1] if len(found := facts.of(run, slot.value)) == 1 else _alike(found) for slot in slots]
    models = tuple(fact for fact in given if isinstance(fact, Model))
    held = tuple(fact for fact in given if isinstance(fact, Optimizer))
    complete = None not in given and not call.arguments.more_values
    run.emit(Prepare(run.at(call.site), handle, call.row.short, wrapper, models, held, complete))
    if isinstance(call.receiver, Obj) and _has_own_policy(call.receiver):
        plan = replace(plan, rule=WrapRule("custom"))

    def one(value: Value) -> Value:
        if isinstance(value, Wrapped) and value.wrapping is not None:
            return value
        if net := modules.net_of(value):
            # It puts DDP only around a model that has something to train.
            bare = net.frozen[0] if net.frozen and wrapper is Wrapper.DDP else NEVER
            return run.cases(
                [(run.pc & bare, False), (run.pc & ~bare, True)],
                lambda wraps: (
                    wrapping.by_plan(run, call, value, plan, Framework.ACCELERATE, handle) if wraps else value
                ),
            )
        if isinstance(value, Obj) and isinstance(value.role, Optim):
            return optimizers.through(run, value, Framework.ACCELERATE)
        if isinstance(value, Obj) and value.role is None and value.kind is None and not _is_left_alone(value):
            return run.unknown(name=value.name)
        return value

    results = [run.each(slot.value, one) for slot in slots]
    for slot, result in zip(slots, results, strict=True):
        for option in atoms(slot.value):
            role = option.role if isinstance(option, Obj) else None
            if isinstance(role, Optim) and wrapper is Wrapper.FSDP2 and models:
                role.repointed = run.number()
            if runner and (isinstance(role, Module | Optim | Sched | None) or isinstance(option, Wrapped)):
                runner.held.append((run.pc, Slot(result, slot.site)))
                break
    if call.arguments.more_values or not results:
        return run.unknown()
    return results[0] if len(results) == 1 else pack(*results)


def _is_left_alone(value: Obj) -> bool:
    """It is of a class of the project's own that derives from nothing that Accelerate prepares."""
    return value.built and value.cls is not None and not value.cls.opaque


def _alike(found: facts.Cases) -> object:
    kinds = {type(thing) for _, thing in found}
    return found[0][1] if len(kinds) == 1 else None


def _has_own_policy(accelerator: Obj) -> bool:
    """The script has set `accelerator.state.fsdp_plugin.auto_wrap_policy`."""
    state = accelerator.attrs.get("state")
    found = state.attrs.get("fsdp_plugin", NONE) if isinstance(state, Obj) else NONE
    return any(isinstance(each, Obj) and "auto_wrap_policy" in each.attrs for each in atoms(found))


@effect
def register(run: Trace, call: Invocation) -> Value:
    if (runner := call.runner) is not None:
        if hook := call.option("hook"):
            runner.hooks += [(hook, value) for value in call.arguments.all()]
        else:
            runner.held += [(run.pc, slot) for slot in call.arguments.values]
    return run.unknown()


def _held(run: Trace, call: Invocation) -> payloads.Payload:
    payload = payloads.Payload(run, call.site)
    payload.complete = call.runner is not None and call.runner.site is not None
    for position, (when, slot) in enumerate(call.runner.held if call.runner else ()):
        if (both := run.pc & when) is not NEVER:
            with run.under(both):
                payload.add(slot.value, Item(None, f"prepared[{position}]", (position,), slot.site))
    return payload


def _run_hooks(run: Trace, call: Invocation, plan: Plan, kind: str) -> None:
    runner, wrapper = call.runner, plan.launch.wrapper
    held = [slot for _, slot in (runner.held if runner else ()) if any(map(modules.net_of, atoms(slot.value)))]
    if wrapper is Wrapper.DDP:
        held = [Slot(run.each(slot.value, modules.core_of), slot.site) for slot in held]  # it lists them unwrapped
    # Under a sharding backend it has loaded the models itself, and hands the hook none.
    loaded = kind == "load" and wrapper is not None and wrapper.name.lower() in plans.SHARDING
    models = Seq([], True) if loaded else Seq(held, True)
    for hook in [hook for when, hook in (runner.hooks if runner else ()) if when == kind]:
        weights: Value = run.unknown()
        if wrapper is not None and wrapper.name.lower() in plans.SHARDING:
            owner = next((view.model for slot in models.slots for view in modules.views(run, slot.value)), None)
            weights = state_dicts.take(
                run, State(run.number(), owner, None, "getter", empty_on=ALWAYS, taken=run.at(call.site))
            )
        extra = (weights, call.need("path")) if kind == "save" else (call.need("path"),)
        calls.call(run, hook, positional(call.site, models, *extra))


@effect
def save_state(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        runner, launch = call.runner, plan.launch
        ranks.meet(run, call, "save", plan, None if runner and runner.names_checkpoints else plans.SHARDING)
        _run_hooks(run, call, plan, "save")
        payload = _held(run, call)
        event = Save(run.at(call.site), Sink.ACCELERATE, tuple(payload.items), saving.path_of(run, call), call.name)
        event = replace(event, collective=bool(launch.wrapper and launch.wrapper.sharded), wrapper=launch.wrapper)
        run.emit(replace(event, handle=runner.id if runner else None, complete=payload.complete))
        files.touch(run, call, "write", event.path, tolerant=True)
        return NONE

    plans.each(run, call, under)
    return run.unknown()


@effect
def load_state(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        payload, path = _held(run, call), saving.path_of(run, call)
        files.touch(run, call, "read", path)
        ranks.meet(run, call, "load", plan, plans.SHARDING)
        _run_hooks(run, call, plan, "load")
        event = Load(run.at(call.site), run.number(), Sink.ACCELERATE, tuple(payload.items), path, call.name)
        known = call.runner if call.runner and payload.complete else None
        run.emit(replace(event, wrapper=plan.launch.wrapper, handle=known.id if known else None))
        plans.restored(run, event)
        saving.restore_stateful(run, call, payload, event.id)
        return NONE

    plans.each(run, call, under)
    return run.unknown()


@effect
def save_model(run: Trace, call: Invocation) -> Value:
    def under(plan: Plan) -> Value:
        state = snapshots.gathered_by(run, call, call.need("model"), plan)
        path = saving.path_of(run, call)

        def write(_: object) -> Value:
            items = tuple(payloads.collect(run, Slot(state, call.site_of("model")), call.site).items)
            run.emit(Save(run.at(call.site), Sink.TENSORS, items, path, call.name, layout=Layout.FULL))
            files.touch(run, call, "write", path, tolerant=True)
            return NONE

        return run.cases([(run.pc & predicates.first("global"), None)], write)

    return plans.each(run, call, under)


@effect
def fsdp_files(run: Trace, call: Invocation) -> Value:
    """The functions through which `save_state` and `load_state` handle one model or optimizer under FSDP."""
    op, path = call.option("op"), saving.path_of(run, call)
    items = tuple(payloads.collect(run, call.slot("value"), call.site).items)
    run.emit(Collective(run.at(call.site), op, call.name, result_dropped=call.arguments.dropped))
    if op == "save":
        run.emit(Save(run.at(call.site), Sink.ACCELERATE, items, path, call.name, collective=True))
    else:
        plans.restored(run, run.emit(Load(run.at(call.site), run.number(), Sink.ACCELERATE, items, path, call.name)))
    files.touch(run, call, "write" if op == "save" else "read", path, tolerant=op == "save")
    return run.unknown()
