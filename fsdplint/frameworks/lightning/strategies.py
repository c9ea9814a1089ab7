"""What Lightning's Trainer and Fabric have in common: strategies, callbacks, and the packages they come from."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.configs.launch import Launch
from fsdplint.interpreter import calls, containers, predicates
from fsdplint.interpreter.values import NONE, Arguments, Const, External, Obj, Seq, Slot, Value, atoms
from fsdplint.training import plans, policies, wrapping
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan, Runner, Strategy
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Framework, Handover, Layout, Wrapper

_BY_NAME = {"fsdp": "FSDPStrategy", "ddp": "DDPStrategy", "deepspeed": "DeepSpeedStrategy"}


@effect
def strategy(run: Trace, call: Invocation) -> Value:
    wrapper = plans.WRAPPERS[call.option("wrapper")]
    sharding, stage, chosen = call.get("strategy"), call.get("stage"), call.get("layout")
    if str(getattr(sharding, "name", getattr(sharding, "value", ""))).endswith("NO_SHARD"):
        wrapper = Wrapper.DDP
    if isinstance(stage, Const) and stage.value == 3:
        wrapper = Wrapper.ZERO3
    original = predicates.decided(run, call.get("original"), True)
    launch = Launch(wrapper, call.site, distributed=True, layout_site=call.site_of("layout") or call.site)
    launch = replace(launch, use_orig_params=original, use_orig_params_site=call.site_of("original"))

    def plan(layout: Value) -> Value:
        rule = policies.rule_of(run, call.get("policy"), call.site_of("policy") or call.site, takes_sets=True)
        return Plan(replace(launch, layout=wrapping.layout_named(layout)), rule, call.get("parallelize"))

    obj = call.new()
    obj.role = Strategy(run.each(chosen or Const(call.option("layout")), plan))
    return obj


@effect
def callback(run: Trace, call: Invocation) -> Value:
    obj = call.new()
    if (slot := call.slot("monitor")) is not None:
        obj.attrs["monitor"] = slot.value
    return obj


def package_of(origin: External | None) -> str:
    top = origin.spelled.partition(".")[0] if origin else ""
    return ".".join(origin.name.split(".")[:2]) if origin and top == "lightning" else top


def hand_over(run: Trace, call: Invocation, runner: Runner, role: str, value: Value) -> None:
    for when, option in run.split(value):
        if isinstance(option, Obj) and option.origin and option.origin.name.startswith("lightning.") and runner.package:
            name = option.cls.node.name if option.cls else option.origin.name.rpartition(".")[2]
            at = run.at(call.site, when)
            run.emit(
                Handover(
                    at, runner.framework, runner.package, role, name, package_of(option.origin), option.origin.site
                )
            )


def runner_for(run: Trace, call: Invocation, framework: Framework) -> Obj:
    obj = call.new()
    given = call.keyword("strategy") or Const("auto")
    plan = run.each(given, lambda option: _plan(run, call, option, framework))
    runner = obj.role = Runner(run.number(), plan, framework, call.site, package_of(call.callee))
    hand_over(run, call, runner, "strategy", given)
    listed = call.keyword("callbacks") or Seq([])
    runner.callbacks = containers.members(run, listed)
    for value in runner.callbacks if framework is Framework.LIGHTNING else ():
        hand_over(run, call, runner, "callback", value)
    return obj


def _plan(run: Trace, call: Invocation, given: Value, framework: Framework) -> Value:
    if isinstance(given, Obj) and isinstance(given.role, Strategy):
        return given.role.plan
    word = given.value if isinstance(given, Const) and isinstance(given.value, str) else None
    site = getattr(call.arguments.keywords.get("strategy"), "site", None) or call.site
    for prefix, name in _BY_NAME.items():
        if word and word.startswith(prefix):
            arguments = Arguments(site)
            if word.startswith("deepspeed_stage_3"):
                arguments.keywords["stage"] = Slot(Const(3))
            built = calls.call(run, External(f"{call.option('strategies')}.{name}"), arguments)
            return built.role.plan if isinstance(built, Obj) and isinstance(built.role, Strategy) else NONE
    outside = plans.from_outside(run, framework)
    if word != "auto" and given is not NONE:
        return outside
    devices, kind = call.keyword("devices"), call.keyword("accelerator")
    on_cpu = devices is None and isinstance(kind, Const) and kind.value == "cpu"
    if call.keyword("num_nodes") is None and (on_cpu or (isinstance(devices, Const) and devices.value in (1, "1"))):
        return Plan(Launch(Wrapper.NONE, layout=Layout.FULL), single=True)
    if any(isinstance(plan, Plan) and plan.launch.via == "setting" for plan in atoms(outside)):
        return outside
    many = isinstance(devices, Const) and isinstance(devices.value, int)
    return Plan(Launch(Wrapper.DDP, site, distributed=many, layout=Layout.FULL))
