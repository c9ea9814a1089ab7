"""Effects that put a wrapper around a model, shard it in place, or look inside a wrapper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from fsdplint.interpreter import containers, predicates
from fsdplint.interpreter.values import FALSE, NONE, Const, External, Obj, Seq, Value, scoped
from fsdplint.training import assumed, groups, modules, optimizers, plans, policies, units
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Module, Plan, StateType, Wrapped, Wrapping, WrapRule
from fsdplint.training.trace import Trace
from fsdplint_rules import wrappers
from fsdplint_rules.conditions import ALWAYS, NEVER
from fsdplint_rules.facts import Collective, Framework, Ignored, Layout, Policy, Wrap, Wrapper
from fsdplint_rules.facts.models import Stage
from fsdplint_rules.places import Site

_FSDP = "torch.distributed.fsdp.FullyShardedDataParallel"


@dataclass(frozen=True)
class Settings:
    original: bool | None = None  # `use_orig_params`
    original_site: Site | None = None
    syncs: bool | None = None
    handle: int | None = None
    like: Wrapper | None = None  # the wrapper's class, when it acts as another


def apply(run: Trace, call: Invocation, models: list[Value], wrapping: Wrapping, settings: Settings) -> Value:
    """Wrap a model. Several at once become one FSDP2 unit."""
    tops = [net for model in models if (net := modules.net_of(model))]
    if not tops:
        return run.unknown()
    net, wrapper = tops[0], wrapping.wrapper
    wrapping.order, wrapping.when = run.number(), run.pc
    flat = wrapper is not None and wrapper.flat
    if flat or wrapper is Wrapper.FSDP2:
        wrapping.nested = units.makes_units(wrapping.rule or net.auto_rule, net)
    wrapping.replaces = wrapper is Wrapper.FSDP2 or (flat and (settings.original is False or run.pc.implies(net.meta)))
    mixed = units.mixed_unit(net, wrapping) if flat else None
    for top in tops:
        _record(run, top, wrapping)
    if flat and wrapping.nested:
        net.segments.append((run.pc, wrappers.FSDP1.attribute))
    in_place = wrapper in (None, Wrapper.FSDP2) or wrapping.in_place
    result = models[0] if in_place else plans.shell_for(models[0], wrapping, settings.like)
    if wrapper is None and wrapping.framework in (Framework.ACCELERATE, Framework.FABRIC) and isinstance(result, Obj):
        # The result may be a wrapper, so it must be told from the argument.
        wrapping.given, result = result, replace(result)
    lost = optimizers.unreachable(run) if wrapping.replaces and net.parent is None else ()
    for view in modules.views(run, result)[:1]:
        rule = wrapping.rule
        policy = Policy(rule.form, wrapping.nested if rule.classes else None, rule.site) if rule and flat else None
        event = Wrap(run.at(call.site), view.model, call.name, policy, settings.original, settings.original_site)
        event = replace(event, syncs=settings.syncs, result_dropped=call.arguments.dropped, handle=settings.handle)
        event = replace(event, unreachable=lost)
        if mixed and run.pc.meets(mixed[0]):
            run.emit(replace(event, at=run.at(call.site, run.pc & mixed[0]), mixed_unit=True, frozen_site=mixed[1]))
        run.emit(replace(event, at=run.at(call.site, run.pc & ~mixed[0])) if mixed else event)
        if wrapper and wrapper.sharded:
            units.report_ties(run, tops, wrapping, view.model)
        for layer in wrapping.ignored or ():
            run.emit(Ignored(run.at(call.site), view.model, layer.path, units.trains(layer)))
        # A wrapper that is only assumed is no sign that the job has several ranks.
        shown = not wrapping.by_default or run.pc.by_rank
        if shown and not in_place and (wrapper is Wrapper.DDP or settings.syncs) and settings.like is None:
            run.emit(Collective(run.at(call.site), "wrap", call.name))
    return result


def _record(run: Trace, net: Module, wrapping: Wrapping) -> None:
    wrapping.assumption = wrapping.assumption or next(iter(run.supposed), None)
    net.wraps.insert(0, (run.pc, wrapping))
    for owner in list(net.upwards())[1:]:
        owner.inner.insert(0, (run.pc, wrapping))


def by_plan(run: Trace, call: Invocation, model: Value, plan: Plan, framework: Framework, handle: int) -> Value:
    """Wrap a model as a framework does."""
    modules.promote(run, model)
    launch = plan.launch
    if (plan.single or (plan.by_default and run.world_size == 1)) and not (launch.wrapper and launch.wrapper.sharded):
        return model
    wrapping = Wrapping(launch.wrapper, call.site, framework=framework, config_site=launch.site, rule=plan.rule)
    wrapping.assumption, wrapping.by_default = launch.assumption, plan.by_default
    syncs = None if framework is not Framework.FABRIC else launch.wrapper is Wrapper.DDP or None
    settings = Settings(launch.use_orig_params, launch.use_orig_params_site, syncs, handle)
    return run.each(model, lambda option: apply(run, call, [option], replace(wrapping), settings))


@effect
def wrap(run: Trace, call: Invocation) -> Value:
    wrapper = like = plans.WRAPPERS[call.option("wrapper")]
    strategy = call.get("strategy")
    if isinstance(strategy, External) and strategy.name.endswith("NO_SHARD"):
        wrapper = Wrapper.DDP
    replicates = wrapper is Wrapper.FSDP2 and groups.shards_nothing(call.given("mesh"))
    wrapper = Wrapper.DDP if replicates else wrapper
    syncs = wrapper is like is Wrapper.DDP or predicates.decided(run, call.get("syncs"), False)
    group_given = call.given("group") is not None and call.get("group") is not None
    settings = Settings(
        None, call.site_of("original"), syncs, like=like if wrapper is not like or group_given else None
    )
    ignored = _ignored(run, call.get("ignored") if call.given("ignored") else None)

    in_place = replicates or call.option("in_place", False)

    def one(model: Value, policy: Value) -> Value:
        models = containers.rounds(run, model, 8) if isinstance(model, Seq) else [model]
        for each in models:
            modules.promote(run, each)
        rule = policies.rule_of(run, policy, call.site_of("policy") or call.site)
        wrapping = Wrapping(wrapper, call.site, rule=rule, ignored=ignored, in_place=in_place)

        def with_flag(flag: Value) -> Value:
            original = predicates.decided(run, flag) if wrapper is Wrapper.FSDP1 else None
            chosen = replace(settings, original=original)
            return apply(run, call, [run.narrow(each) for each in models], replace(wrapping), chosen)

        return run.each(call.get("original") or FALSE, with_flag)

    policy = call.get("policy") or NONE
    return run.each(call.need("model"), lambda model: run.each(policy, lambda chosen: one(model, chosen)))


@effect
def wrap_by_name(run: Trace, call: Invocation) -> Value:
    """Ray's `prepare_model`, which is told the wrapper as "ddp", "fsdp" or None."""
    model = call.need("model")
    modules.promote(run, model)

    def one(name: Value) -> Value:
        if isinstance(name, Const) and not name.value:
            return model
        wrapper = {"ddp": Wrapper.DDP, "fsdp": Wrapper.FSDP1}.get(str(name.value)) if isinstance(name, Const) else None
        rule = WrapRule("custom") if call.get("settings") else None
        settings = Settings(None if rule else False, syncs=wrapper is Wrapper.DDP or None)
        return run.each(model, lambda each: apply(run, call, [each], Wrapping(wrapper, call.site, rule=rule), settings))

    return run.each(call.given("strategy") or call.get("strategy") or Const("ddp"), one)


@effect
def parallelize(run: Trace, call: Invocation) -> Value:
    model = call.need("model")
    modules.promote(run, model)

    def one(option: Value) -> Value:
        if net := modules.net_of(option):
            wrapping = Wrapping(Wrapper.FSDP2, call.site, run.number(), True, when=run.pc, tensor_parallel=True)
            _record(run, net, wrapping)
        return option

    return run.each(model, one)


@effect
def pipeline_stage(run: Trace, call: Invocation) -> Value:
    model = call.need("model")
    modules.promote(run, model)
    for view in modules.views(run, model):
        run.emit(Stage(run.at(call.site, view.when), view.model))
    return run.unknown()


@effect
def unshard(run: Trace, call: Invocation) -> Value:
    for view in modules.views(run, call.need("model")):
        if view.wrapping and view.wrapping.is_fsdp2:
            modules.communicate(run, view, "gather parameters", "unshard", call.arguments)
    return run.unknown()


def _ignored(run: Trace, value: Value | None) -> tuple[Module, ...] | None:
    if value is None:
        return ()
    layers = [modules.net_of(weights.model) for weights in modules.weights_in(value)]
    if not layers and isinstance(value, Seq) and not value.open:
        layers = [modules.net_of(run.narrow(slot.value)) for slot in value.slots]
    known = tuple(layer for layer in layers if layer is not None and layer.parent is not None)
    return known if isinstance(value, Seq) and len(known) == len(layers) and (known or not value.open) else None


@effect
def auto_wrap(run: Trace, call: Invocation) -> Value:
    model = call.need("model")
    for view in modules.views(run, model):
        view.net.auto_rule = policies.rule_of(run, call.get("policy"), call.site_of("policy"))
    return model


@effect
def shell(run: Trace, call: Invocation) -> Value:
    """A wrapper that changes names but does not communicate."""
    model, segment = call.given("model"), call.option("segment")
    if model is None:
        return run.unknown()
    if call.row.short.startswith("apply_"):
        for view in modules.views(run, model):
            view.net.segments.append((view.when, segment))
        return NONE

    def around(option: Value) -> Value:
        if not isinstance(option, Obj | Wrapped):
            return option  # a compiled function
        modules.promote(run, option)
        net = modules.net_of(option)
        for owner in list(net.upwards())[1:] if net and not call.option("prefix") else ():
            owner.segments.append((run.pc, segment))
        kind = "torch._dynamo.eval_frame.OptimizedModule" if segment == wrappers.COMPILED.attribute else call.row.name
        return Wrapped(
            option, kind if run.library.rows[kind].bases else modules.MODULE, call.option("prefix", ""), segment
        )

    return run.each(model, around)


@effect
def marker(run: Trace, call: Invocation) -> Value:
    return run.unknown()


@effect
def unwrap(run: Trace, call: Invocation) -> Value:
    def inner(model: Value) -> Value:
        # Accelerate keeps a compiled wrapper unless it is told not to, and then the keys are not known.
        compiled = isinstance(model, Wrapped) and model.segment == wrappers.COMPILED.attribute
        return run.unknown() if compiled else modules.core_of(model)

    model = call.need("model")
    modules.promote(run, model)
    return run.each(model, inner)


def _fsdp_argument(run: Trace, call: Invocation) -> Value:
    """The model that one of FSDP1's static methods is given. One from outside is taken to be wrapped."""
    model = call.need("model")
    for when, option in run.split(model):
        net = modules.net_of(option)
        if isinstance(option, Obj) and call.row.name.startswith(_FSDP) and not (net and (net.wraps or net.inner)):
            assumed.as_wrapper(run, option, run.library.rows[_FSDP], when, None)
    return model


@effect
def gathered(run: Trace, call: Invocation) -> Value:
    given = _fsdp_argument(run, call)
    model = next((weights.model for weights in modules.weights_in(given)), given)

    def enter() -> Callable[[], None]:
        views = modules.views(run, model)
        for view in views:
            if view.model.wrapper and view.model.wrapper.sharded and not view.model.gathered:
                modules.communicate(run, view, "gather parameters", call.name, call.arguments)
        for view in views:
            view.net.gathered += 1

        def leave() -> None:
            for view in views:
                view.net.gathered -= 1

        return leave

    return scoped(enter)


def layout_named(value: Value | None) -> Layout | None:
    """The layout of a `StateDictType`, or of a framework's word for one."""
    if isinstance(value, Const) and isinstance(value.value, bool):
        return Layout.SHARDED if value.value else Layout.FULL
    name = value.name.rpartition(".")[2] if isinstance(value, External) else getattr(value, "value", "")
    word = str(name).upper().removesuffix("_STATE_DICT")
    return {"FULL": Layout.FULL, "SHARDED": Layout.SHARDED, "LOCAL": Layout.SHARDED}.get(word)


@effect
def state_type(run: Trace, call: Invocation) -> Value:
    config = call.get("config")
    flag = config.attrs.get("rank0_only") if isinstance(config, Obj) else None
    first_only = predicates.truth(run, flag) if flag else NEVER
    chosen = run.each(call.need("type"), lambda kind: StateType(layout_named(kind), first_only))
    roots = list({view.net.root: None for view in modules.views(run, _fsdp_argument(run, call))})
    if not call.option("context"):
        if run.pc.by_rank:
            run.emit(Collective(run.at(call.site), "?"))  # the ranks now disagree on what `state_dict` communicates
        for root in roots:
            root.state_type = run.store(root.state_type or StateType(Layout.FULL), chosen, ALWAYS)
        return run.unknown()

    def enter() -> Callable[[], None]:
        before = [root.state_type for root in roots]
        for root in roots:
            root.state_type = chosen

        def leave() -> None:
            for root, old in zip(roots, before, strict=True):
                root.state_type = old

        return leave

    return scoped(enter)
