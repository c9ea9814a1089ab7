"""Small pieces of intents."""

from __future__ import annotations

from fsdplint_rules.facts import Item
from fsdplint_rules.intents import FirstOf, Intent, Part, Replace
from fsdplint_rules.places import Site

DCP_STATE = "torch.distributed.checkpoint.state_dict"


def qualified(name: str) -> str:
    return "{{" + name + "}}"


def dcp(name: str) -> str:
    return qualified(f"{DCP_STATE}.{name}")


FULL_OPTIONS = f"options={dcp('StateDictOptions')}(full_state_dict=True)"


def keys_to(item: Item) -> Part | None:
    """The subscripts that lead from its payload to an item, spelled as where it is put there."""
    return Part(item.site, (f"keys:{len(item.keys)}",)) if item.site and None not in item.keys else None


def rewrite(site: Site, template: str, *steps: str) -> Replace:
    """Replace an expression by a template, in which `{0}` is that expression or the part that `steps` lead to."""
    return Replace(Part(site), template, (Part(site, steps),))


def first_of(*ways: Intent | tuple[Intent, ...]) -> FirstOf:
    return FirstOf(tuple(way if isinstance(way, tuple) else (way,) for way in ways))


def drop_state_dict(site: Site) -> Replace:
    """`x.state_dict()` becomes `x`."""
    return rewrite(site, "{0}", "call:state_dict", "only:", "receiver")


def model_of(optimizer: Site) -> Part:
    """The `model` of `Adam(model.parameters())`."""
    return Part(optimizer, ("0:params", "call:parameters", "receiver"))
