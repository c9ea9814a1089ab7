"""Phrases that several messages share."""

from __future__ import annotations

from collections.abc import Iterable

from fsdplint_rules.conditions import Condition, Rank
from fsdplint_rules.facts import Model, Optimizer, Scheduler, Stateful
from fsdplint_rules.places import Site

_RANKS = {
    (Rank.MAIN,): "rank 0",
    (Rank.MAIN, Rank.REMOTE): "local rank 0",
    (Rank.MAIN, Rank.PEER): "the first node",
    (Rank.PEER, Rank.REMOTE): "ranks other than 0",
    (Rank.PEER,): "ranks other than local rank 0",
}


def who(when: Condition) -> str:
    """The ranks on which a condition can hold."""
    return _RANKS.get(when.ranks, "some ranks") if when.by_rank else "every rank"


def noun(thing: Model | Optimizer | Scheduler | Stateful | None) -> str:
    if isinstance(thing, Stateful):
        return (thing.class_name or "stateful") + " object" if thing.kind == "object" else thing.kind
    return type(thing).__name__.lower() if thing else "object"


def listing(names: Iterable[str]) -> str:
    """`a`, `b` and `c`."""
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def if_by_default(*models: object) -> tuple[str, ...]:
    """What a finding rests on that holds under DDP, but not under every wrapper."""
    unchosen = any(isinstance(model, Model) and model.by_default for model in models)
    return ("the script is launched on several ranks with the default wrapper, DDP",) if unchosen else ()


def wrap_notes(model: Model | None) -> tuple[tuple[Site | None, str], ...]:
    """Where a model got its wrapper."""
    if model is None or model.wrapper is None:
        return ()
    return (
        (model.wrap_site, f"the model is wrapped with {model.wrapper.value} here"),
        (model.config_site, f"this selects {model.wrapper.value}"),
    )
