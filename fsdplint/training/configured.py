"""Objects that Hydra and LightningCLI build from a config."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.configs import hydra
from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, constant
from fsdplint.interpreter import calls, imports
from fsdplint.interpreter.values import (
    NONE,
    Arguments,
    Const,
    Dict,
    Imported,
    Partial,
    Seq,
    Slot,
    Value,
)
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Option
from fsdplint_rules.places import Site

_MAX_DEPTH = 5


def _value(run: Trace, node: Option, site: Site, depth: int) -> Value:
    if depth > _MAX_DEPTH:
        return run.unknown()
    if hydra.target(node):
        return build(run, node, None, Arguments(node.key_site or site), depth)
    if node.children is not None:
        return Dict(
            {option.key: Slot(_value(run, option, site, depth + 1)) for option in node.children}, not node.complete
        )
    if isinstance(node.value, tuple):
        items = (item if isinstance(item, Option) else Option("", item) for item in node.value)
        return Seq([Slot(_value(run, item, site, depth + 1)) for item in items])
    plain = isinstance(node.value, str | int | float | None) and node.known and "${" not in str(node.value)
    return Const(node.value) if plain and isinstance(node.value, str | int | float | None) else run.unknown()


def build(run: Trace, node: Option | None, callee: Value | None, arguments: Arguments, depth: int = 0) -> Value:
    if target := hydra.target(node):
        # The class is found as an import in the script would find it.
        callee = imports.resolve(run, Imported(target, Site(run.file)))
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


def under(run: Trace, launch: Launch, result: Value) -> Value:
    """What a config builds rests on that config being the one in use."""
    for plan in run.split(getattr(getattr(result, "role", None), "plan", NONE)):
        if launch.assumption and hasattr(plan[1], "launch"):
            plan[1].launch = replace(plan[1].launch, assumption=launch.assumption)
    return result
