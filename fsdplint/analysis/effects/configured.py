"""Objects that Hydra and LightningCLI build from a config."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.analysis import attributes, calls, modules, nets
from fsdplint.analysis.effects import plans
from fsdplint.analysis.effects.invocation import Invocation, effect
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import NONE, Arguments, Const, Dict, Imported, Obj, Partial, Seq, Slot, Value, positional
from fsdplint.configs import hydra
from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, constant
from fsdplint_rules.facts import Option
from fsdplint_rules.places import Site

_MAX_DEPTH = 5


def _value(run: Run, node: Option, site: Site, depth: int) -> Value:
    if depth > _MAX_DEPTH:
        return run.unknown()
    if hydra.target(node):
        return _build(run, node, None, Arguments(node.key_site or site), depth)
    if node.children is not None:
        return Dict(
            {option.key: Slot(_value(run, option, site, depth + 1)) for option in node.children}, not node.complete
        )
    if isinstance(node.value, tuple):
        items = (item if isinstance(item, Option) else Option("", item) for item in node.value)
        return Seq([Slot(_value(run, item, site, depth + 1)) for item in items])
    plain = isinstance(node.value, str | int | float | None) and node.known and "${" not in str(node.value)
    return Const(node.value) if plain and isinstance(node.value, str | int | float | None) else run.unknown()


def _build(run: Run, node: Option | None, callee: Value | None, arguments: Arguments, depth: int = 0) -> Value:
    if target := hydra.target(node):
        # The class is found as an import in the script would find it.
        callee = modules.resolve(run, Imported(target, Site(run.file)))
        if hasattr(callee, "site") and node is not None:
            callee.site = (child(node, "_target_") or child(node, "class_path") or node).value_site
    site = arguments.site
    slots = {o.key: Slot(_value(run, o, site, depth + 1), o.value_site or o.key_site) for o in hydra.arguments(node)}
    arguments = Arguments(site, arguments.values, {**slots, **arguments.keywords}, False, arguments.more_keywords)
    if callee is None:
        return run.unknown()
    return (
        Partial(callee, arguments) if constant(child(node, "_partial_")) is True else calls.call(run, callee, arguments)
    )


def _under(run: Run, launch: Launch, result: Value) -> Value:
    """What a config builds rests on that config being the one in use."""
    for plan in run.split(getattr(getattr(result, "role", None), "plan", NONE)):
        if launch.assumption and hasattr(plan[1], "launch"):
            plan[1].launch = replace(plan[1].launch, assumption=launch.assumption)
    return result


@effect
def instantiate(run: Run, call: Invocation) -> Value:
    config, given = call.need("config"), call.arguments
    rest = Arguments(call.site, given.values[1:], given.keywords, given.more_values, given.more_keywords)

    def one(launch: Launch) -> Value:
        nodes = (node for node in (launch.trainer, launch.model) if node and hydra.target(node))
        node = next((node for node in nodes if isinstance(config, Obj) and node.key == config.name), None)
        if node is None:
            return calls.opaque(run, config.name if isinstance(config, Obj) else "", run.number(), rest)
        return _under(run, launch, _build(run, node, None, rest))

    return plans.each_launch(run, one)


@effect
def trainer_cli(run: Run, call: Invocation) -> Value:
    cli = call.new()
    defaults = call.get("defaults")
    keywords = (
        {k: slot for k, slot in defaults.slots.items() if isinstance(k, str)} if isinstance(defaults, Dict) else {}
    )

    def one(launch: Launch) -> Value:
        package = (
            "pytorch_lightning" if call.callee and call.callee.spelled.startswith("pytorch_") else "lightning.pytorch"
        )
        cls = modules.resolve(run, Imported(f"{package}.Trainer", call.site))
        stated = {option.key for option in hydra.arguments(launch.trainer)}
        arguments = Arguments(call.site, [], {key: slot for key, slot in keywords.items() if key not in stated})
        arguments.more_keywords = launch.trainer is None and "strategy" not in keywords
        trainer = _under(run, launch, _build(run, launch.trainer, cls, arguments))
        model = _build(run, launch.model, call.get("model"), Arguments(call.site, more_keywords=True))
        # LightningCLI records the config's `class_path` and `init_args`, not the objects.
        if net := nets.net_of(model):
            net.recorded.slots.clear()
        attributes.write(run, cli, "trainer", trainer, call.site)
        attributes.write(run, cli, "model", model, call.site)
        runs = call.get("run")
        if not (isinstance(runs, Const) and not runs.value):
            calls.call(run, attributes.read(run, trainer, "fit", call.site), positional(call.site, model))
        return NONE

    plans.each_launch(run, one)
    return cli
