"""What a framework will do to a model, from the code and from the files that launch it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from fsdplint.configs.launch import Launch
from fsdplint.interpreter.values import Obj, Value, atoms
from fsdplint.training import modules
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan, Wrapped, Wrapping, WrapRule
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics, wrappers
from fsdplint_rules.conditions import ALWAYS
from fsdplint_rules.facts import At, Framework, Item, Layout, Load, Model, Restore, State, Wrapper

WRAPPERS = {wrapper.name.lower(): wrapper for wrapper in Wrapper}
SHARDING = ["fsdp1", "fsdp2", "deepspeed", "zero3"]
_SHELLS = {
    Wrapper.DDP: ("torch.nn.parallel.DistributedDataParallel", wrappers.PARALLEL),
    Wrapper.FSDP1: ("torch.distributed.fsdp.FullyShardedDataParallel", wrappers.FSDP1),
    Wrapper.FAIRSCALE: ("fairscale.nn.FullyShardedDataParallel", wrappers.FSDP1),
    Wrapper.DEEPSPEED: ("deepspeed.DeepSpeedEngine", wrappers.PARALLEL),
    Wrapper.ZERO3: ("deepspeed.DeepSpeedEngine", wrappers.PARALLEL),
}


def shell_for(model: Value, wrapping: Wrapping, like: Wrapper | None = None) -> Wrapped:
    kind, shell = _SHELLS[like or wrapping.wrapper or Wrapper.DDP]
    return Wrapped(model, kind, shell.prefix, shell.attribute, wrapping)


def launches(run: Trace) -> Value:
    """The ways in which this file is started, as a choice of plans that holds for the whole run."""
    if run.launch is None:
        found = run.evidence.launches(run.file) or (Launch(),)
        run.launch = run.choose([(run.tests.new(), Plan(launch)) for launch in found])
    return run.launch


def each_launch(run: Trace, action: Callable[[Launch], Value]) -> Value:
    return run.each(launches(run), lambda plan: action(plan.launch if isinstance(plan, Plan) else Launch()))


def of_launch(launch: Launch) -> Plan:
    kind = launch.policy
    rule = None
    if kind not in (None, "none"):
        rule = WrapRule(kind or "", classes=launch.layer_classes or None, minimum=launch.min_num_params)
        rule.site = launch.policy_site
    return Plan(launch, rule, single=launch.world_size == 1)


def from_outside(run: Trace, framework: Framework) -> Value:
    """The plan of a framework object whose settings are not in the code."""

    def plan(launch: Launch) -> Value:
        if framework is Framework.TRANSFORMERS:
            return of_launch(run.evidence.trainer_launch(launch.arguments, launch))
        mine = "accelerate" if framework is Framework.ACCELERATE else "lightning"
        if launch.via not in (mine, "setting"):
            started = launch.via == "command" and launch.distributed and not launch.assumption
            wrapper = Wrapper.DDP if started and mine == "accelerate" else None
            return Plan(Launch(wrapper, distributed=launch.distributed))
        if launch.layout is None and mine == "lightning" and launch.wrapper is not None:
            whole = launch.wrapper is Wrapper.DDP or (launch.wrapper.flat and framework is Framework.LIGHTNING)
            launch = replace(launch, layout=Layout.FULL if whole else Layout.SHARDED)
        return of_launch(launch)

    return each_launch(run, plan)


def unless_chosen(run: Trace, plan: Value, named: Iterable[Plan] = ()) -> Value:
    """Where nothing chooses a wrapper it is DDP, or one of the backends that the script has `named`."""

    named = () if any(isinstance(each, Plan) and each.launch.wrapper for each in atoms(plan)) else named

    def one(option: Value) -> Value:
        if not isinstance(option, Plan) or option.launch.wrapper or option.launch.options or option.single:
            return option
        usual = replace(option, launch=replace(option.launch, wrapper=Wrapper.DDP), by_default=True)
        return run.choose([*((run.tests.new(each.launch), each) for each in named), (ALWAYS, usual)])

    return run.each(plan, one) if heuristics.DDP_BY_DEFAULT() else plan


def adopt(run: Trace, plan: Value) -> Plan:
    """What follows rests on this plan, and so on its assumption."""
    found = plan if isinstance(plan, Plan) else Plan(Launch())
    if found.launch.assumption:
        run.assumed.append(found.launch.assumption)
    return found


def without_assumption(at: At, plan: Plan) -> At:
    return replace(at, assumptions=tuple(text for text in at.assumptions if text != plan.launch.assumption))


def each(run: Trace, call: Invocation, action: Callable[[Plan], Value]) -> Value:
    """Act under each plan that the call's receiver may have."""

    def under(plan: Value) -> Value:
        outer = list(run.assumed)
        result = action(adopt(run, plan))
        run.assumed = outer
        return result

    return run.each(call.runner.plan if call.runner else Plan(Launch()), under)


def held_state(run: Trace, call: Invocation, model: Value | None, plan: Plan, key: str) -> tuple[Item, ...]:
    """The weights that a framework takes from its own model, in a form that is the framework's affair."""
    layout = Layout.FULL if plan.launch.layout is Layout.FULL else None
    return tuple(
        Item(State(run.number(), view.model, layout, "getter"), key, (key,), call.site, view.when)
        for view in (modules.views(run, model) if model else ())
    )


def restored(run: Trace, load: Load) -> None:
    """A framework's own load puts what it reads into the models that it holds."""
    for item in load.items:
        if isinstance(item.value, Model):
            run.emit(
                Restore(run.at(load.at.site, item.when), item.value, load=load.id, keys=item.keys, via="framework")
            )


@effect
def part(run: Trace, call: Invocation) -> Value:
    """An object of a library class, which belongs to the same framework object as the receiver."""
    found = Obj(run.number(), call.row.short, kind=call.option("kind"), role=call.runner, born=run.pc)
    if found.kind == "argparse.Namespace" and isinstance(call.receiver, Obj):
        found.source = call.receiver.source
    if call.row.attribute and isinstance(call.receiver, Obj):
        call.receiver.attrs[call.row.short] = found
    return found
