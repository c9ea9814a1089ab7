"""What a framework will do to a model, from the code and from the files that launch it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fsdplint.analysis.effects.invocation import Invocation
from fsdplint.analysis.roles import Plan, Wrapping, WrapRule
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import Value, Wrapped
from fsdplint.configs.launch import Launch
from fsdplint_rules.facts import At, Framework, Layout, Wrapper

WRAPPERS = {wrapper.name.lower(): wrapper for wrapper in Wrapper}
_SHELLS = {
    Wrapper.DDP: ("torch.nn.parallel.DistributedDataParallel", "module.", "module"),
    Wrapper.FSDP1: ("torch.distributed.fsdp.FullyShardedDataParallel", "", "_fsdp_wrapped_module"),
    Wrapper.FAIRSCALE: ("fairscale.nn.FullyShardedDataParallel", "", "_fsdp_wrapped_module"),
    Wrapper.DEEPSPEED: ("deepspeed.DeepSpeedEngine", "module.", "module"),
    Wrapper.ZERO3: ("deepspeed.DeepSpeedEngine", "module.", "module"),
}


def shell_for(model: Value, wrapping: Wrapping, like: Wrapper | None = None) -> Wrapped:
    return Wrapped(model, *_SHELLS[like or wrapping.wrapper or Wrapper.DDP], wrapping)


def launches(run: Run) -> Value:
    """The ways in which this file is started, as a choice of plans that holds for the whole run."""
    if run.launch is None:
        found = run.program.evidence.launches(run.file) or (Launch(),)
        run.launch = run.choose([(run.tests.new(), Plan(launch)) for launch in found])
    return run.launch


def each_launch(run: Run, action: Callable[[Launch], Value]) -> Value:
    return run.each(launches(run), lambda plan: action(plan.launch if isinstance(plan, Plan) else Launch()))


def of_launch(launch: Launch) -> Plan:
    kind = launch.policy
    rule = None
    if kind not in (None, "none"):
        rule = WrapRule(kind or "", classes=launch.layer_classes or None, minimum=launch.min_num_params)
        rule.site = launch.policy_site
    return Plan(launch, rule, single=launch.world_size == 1)


def from_outside(run: Run, framework: Framework) -> Value:
    """The plan of a framework object whose settings are not in the code."""

    def plan(launch: Launch) -> Value:
        if framework is Framework.TRANSFORMERS:
            return of_launch(run.program.evidence.trainer_launch(launch.arguments, launch))
        mine = "accelerate" if framework is Framework.ACCELERATE else "lightning"
        if launch.via not in (mine, "setting"):
            wrapper = Wrapper.DDP if launch.via == "command" and launch.distributed and mine == "accelerate" else None
            return Plan(Launch(wrapper, distributed=launch.distributed))
        if launch.layout is None and mine == "lightning" and launch.wrapper is not None:
            whole = launch.wrapper is Wrapper.DDP or (launch.wrapper.flat and framework is Framework.LIGHTNING)
            launch = replace(launch, layout=Layout.FULL if whole else Layout.SHARDED)
        return of_launch(launch)

    return each_launch(run, plan)


def adopt(run: Run, plan: Value) -> Plan:
    """What follows rests on this plan, and so on its assumption."""
    found = plan if isinstance(plan, Plan) else Plan(Launch())
    if found.launch.assumption:
        run.assumed.append(found.launch.assumption)
    return found


def without_assumption(at: At, plan: Plan) -> At:
    return replace(at, assumptions=tuple(text for text in at.assumptions if text != plan.launch.assumption))


def each(run: Run, call: Invocation, action: Callable[[Plan], Value]) -> Value:
    """Act under each plan that the call's receiver may have."""

    def under(plan: Value) -> Value:
        outer = list(run.assumed)
        result = action(adopt(run, plan))
        run.assumed = outer
        return result

    return run.each(call.runner.plan if call.runner else Plan(Launch()), under)
