"""Effects of LightningCLI."""

from __future__ import annotations

from fsdplint.configs import hydra
from fsdplint.configs.launch import Launch
from fsdplint.interpreter import attributes, calls, imports
from fsdplint.interpreter.values import NONE, Arguments, Const, Dict, Imported, Obj, Value, atoms, positional
from fsdplint.training import configured, modules, plans
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Runner
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Option


@effect
def trainer_cli(run: Trace, call: Invocation) -> Value:
    cli = call.new()
    defaults = call.get("defaults")
    keywords = (
        {k: slot for k, slot in defaults.slots.items() if isinstance(k, str)} if isinstance(defaults, Dict) else {}
    )

    def one(launch: Launch) -> Value:
        package = (
            "pytorch_lightning" if call.callee and call.callee.spelled.startswith("pytorch_") else "lightning.pytorch"
        )
        cls = imports.resolve(run, Imported(f"{package}.Trainer", call.site))
        stated = {option.key for option in hydra.arguments(launch.trainer)}
        arguments = Arguments(call.site, [], {key: slot for key, slot in keywords.items() if key not in stated})
        arguments.more_keywords = launch.trainer is None and "strategy" not in keywords
        trainer = configured.supposing(run, launch.assumption, lambda: _build(run, launch.trainer, cls, arguments))
        for built in atoms(trainer) if arguments.more_keywords else ():
            if isinstance(built, Obj) and isinstance(built.role, Runner):
                built.role.plan = plans.unless_chosen(run, built.role.plan)
        model = _build(run, launch.model, call.get("model"), Arguments(call.site, more_keywords=True))
        # LightningCLI records the config's `class_path` and `init_args`, not the objects.
        if net := modules.net_of(model):
            net.recorded.slots.clear()
        attributes.write(run, cli, "trainer", trainer, call.site)
        attributes.write(run, cli, "model", model, call.site)
        runs = call.get("run")
        if not (isinstance(runs, Const) and not runs.value):
            calls.call(run, attributes.read(run, trainer, "fit", call.site), positional(call.site, model))
        return NONE

    plans.each_launch(run, one)
    return cli


def _build(run: Trace, node: Option | None, default: Value | None, arguments: Arguments) -> Value:
    """A node may leave its class to the code."""
    builder, nodes = configured.Builder(run, ("class_path", "_target_")), (node,) if node else ()
    if hydra.target(node, builder.keys):
        return builder.build(nodes, arguments)
    return builder.call(default, nodes, arguments) if default else run.unknown()
