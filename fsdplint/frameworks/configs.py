"""Effects of the libraries that read configs and build objects from them: Hydra, OmegaConf, PyYAML and torchtune."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from fsdplint.configs import hydra
from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, mapping, merged
from fsdplint.configs.words import UNKNOWN
from fsdplint.interpreter import calls, strings
from fsdplint.interpreter.values import Arguments, Const, Native, Obj, Value, atoms
from fsdplint.training import configured, plans
from fsdplint.training.configured import Builder, Node, Variants
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Plan, Stream
from fsdplint.training.trace import Trace


def _config(run: Trace, call: Invocation, variants: Variants, fixed: bool = False) -> Obj:
    config = configured.value_of(run, run.number(), call.row.short, variants, call.option("kind"), fixed)
    config.born = run.pc
    return config


@effect
def configured_main(run: Trace, call: Invocation) -> Value:
    """Gives a decorator that hands a function the config that the script was started with."""

    def decorate(arguments: Arguments) -> Value:
        function = next(iter(arguments.all()), None)
        return Native(lambda given: start(function, given)) if function else run.unknown()

    def start(function: Value, given: Arguments) -> Value:
        if given.all():
            return calls.call(run, function, given)  # Hydra passes a caller's own config through
        return calls.call(run, function, Arguments(given.site).after(_config(run, call, _launched(run, call))))

    return Native(decorate)


def _launched(run: Trace, call: Invocation) -> Variants:
    script, launched = call.site.file, run.evidence.launched
    if "name" not in call.row.args:
        return launched.tied(script)
    folder, name = (
        str(value.value) if isinstance(value, Const) else "" for value in (call.get("folder"), call.get("name"))
    )
    return launched.of_hydra(script, os.path.join(os.path.dirname(script), folder), name)


@effect
def read_config(run: Trace, call: Invocation) -> Value:
    source, launched = call.need("path"), run.evidence.launched
    if isinstance(source, Obj) and isinstance(source.role, Stream):
        source = run.narrow(source.role.path)
    path = re.sub(r"\{\d+\}", UNKNOWN, strings.text_of(run, source).text)
    if path.strip(UNKNOWN):
        return _config(run, call, launched.at(path, os.path.dirname(call.site.file)), fixed=True)
    return _config(run, call, launched.tied(run.file, source.name if isinstance(source, Obj) else ""))


@effect
def merge_configs(run: Trace, call: Invocation) -> Value:
    """Also a conversion, which is a merge of one."""
    given = (run.narrow(slot.value) for slot in call.arguments.values)
    nodes = [value.role for value in given if isinstance(value, Obj) and isinstance(value.role, Node)]
    variants = nodes[0].variants if nodes else ()
    for node in nodes[1:]:
        # Alternatives are paired off, not multiplied: each class that a node may name is still there.
        count = max(len(variants), len(node.variants))
        pairs = ((variants[n % len(variants)], node.variants[n % len(node.variants)]) for n in range(count))
        variants = tuple(mapping("", merged(base.children or (), over.children or ())) for base, over in pairs)
    return _config(run, call, variants, all(node.fixed for node in nodes))


@effect
def instantiate(run: Trace, call: Invocation) -> Value:
    given, builder = call.arguments, Builder(run, tuple(call.option("targets", hydra.TARGET_KEYS)))
    keywords = {key: slot for key, slot in given.keywords.items() if slot is not call.slot("config")}
    rest = replace(given, values=given.values[1:], keywords=keywords, dropped=False)
    return run.each(call.need("config"), lambda config: _instantiate(run, builder, config, rest))


def _instantiate(run: Trace, builder: Builder, config: Value, arguments: Arguments) -> Value:
    if not isinstance(config, Obj):
        return calls.opaque(run, "", run.number(), arguments)

    def of_launch(launch: Launch) -> Variants:
        """A launch's strategy goes with the Trainer and the model of that launch."""
        nodes = (node for node in (launch.trainer, launch.model) if node and node.key == config.name)
        return tuple(node for node in nodes if hydra.target(node, builder.keys))[:1]

    def under(launch: Launch) -> Value:
        if nodes := of_launch(launch):
            return configured.supposing(run, launch.assumption, lambda: builder.build(nodes, arguments))
        return _of_node(run, builder, config, arguments)

    fixed = isinstance(config.role, Node) and config.role.fixed
    launches = (plan.launch for plan in atoms(plans.launches(run)) if isinstance(plan, Plan))
    if not fixed and any(map(of_launch, launches)):
        return plans.each_launch(run, under)
    return _of_node(run, builder, config, arguments)


def _of_node(run: Trace, builder: Builder, config: Obj, arguments: Arguments) -> Value:
    variants, assumption = _variants(run, config, builder.keys)
    if not any(hydra.target(node, builder.keys) for node in variants):
        return calls.opaque(run, config.name, run.number(), arguments)
    return configured.supposing(run, assumption, lambda: builder.build(variants, arguments, config))


def _variants(run: Trace, config: Obj, keys: tuple[str, ...]) -> tuple[Variants, str | None]:
    """A config that came from out of sight is looked up by the keys through which it was read."""
    if isinstance(config.role, Node):
        return config.role.variants, None
    path: tuple[str, ...] = ()
    while config.owner is not None:
        path, config = (config.name, *path), config.owner
    launched = run.evidence.launched
    documents = launched.tied(run.file) if path else ()
    # It is not known where in the path the config begins: `self.cfg.model`.
    for tail in (path[start:] for start in range(len(path))):
        if nodes := tuple(
            node for document in documents if hydra.target(node := child(document, *tail), keys) and node
        ):
            return nodes, None
        if not documents and (nodes := launched.nearby(run.file, tail, keys)):
            return nodes, f"`{'.'.join(tail)}` is as in the project's configs"
    return (), None
