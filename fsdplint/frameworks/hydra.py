"""Effects of Hydra."""

from __future__ import annotations

from fsdplint.configs import hydra
from fsdplint.configs.launch import Launch
from fsdplint.interpreter import calls
from fsdplint.interpreter.values import Arguments, Obj, Value
from fsdplint.training import configured, plans
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace


@effect
def instantiate(run: Trace, call: Invocation) -> Value:
    config, given = call.need("config"), call.arguments
    rest = Arguments(call.site, given.values[1:], given.keywords, given.more_values, given.more_keywords)

    def one(launch: Launch) -> Value:
        nodes = (node for node in (launch.trainer, launch.model) if node and hydra.target(node))
        node = next((node for node in nodes if isinstance(config, Obj) and node.key == config.name), None)
        if node is None:
            return calls.opaque(run, config.name if isinstance(config, Obj) else "", run.number(), rest)
        return configured.under(run, launch, configured.build(run, node, None, rest))

    return plans.each_launch(run, one)
