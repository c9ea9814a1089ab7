"""Which layers a program freezes, and on which paths."""

from __future__ import annotations

import re

from fsdplint.interpreter import predicates
from fsdplint.interpreter.values import Obj, Value, atoms
from fsdplint.training.objects import Module, Weights, net_of
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import NEVER, Condition
from fsdplint_rules.places import Site

_ADAPTER = re.compile(r"lora|adapter", re.IGNORECASE)


def names_adapter(name: str) -> bool:
    return heuristics.ADAPTER_BY_NAME(_ADAPTER.search(name))


def add_adapters(net: Module, when: Condition, site: Site) -> None:
    net.adapters = (when | (net.adapters[0] if net.adapters else NEVER), site)
    net.frozen, net.part_frozen = None, (when, site)


def set_all(run: Trace, model: Value, flag: Value, site: Site) -> None:
    """`model.requires_grad_(flag)`."""
    _set_alike(run, Weights(model, 0, when=run.pc), flag, site, run.loops)


def set_one(run: Trace, weights: Weights, flag: Value, site: Site) -> None:
    """`parameter.requires_grad = flag`, for one parameter or in a loop over all."""
    loops = run.loops if weights.name else run.loops[:-1]
    if predicates.decided(run, flag) is not None or weights.name or _is_older(run.narrow(flag), weights):
        _set_alike(run, weights, flag, site, loops)
    else:
        _set(run, weights, None, site, loops)
    chosen_by = (run.pc.tests | predicates.truth(run, flag).tests) - weights.when.tests
    if not weights.name and any(names_adapter(run.tests.names.get(test, "")) for test in chosen_by):
        for net in filter(None, map(net_of, atoms(weights.model))):
            add_adapters(net, weights.when, site)


def _is_older(flag: Value, weights: Weights) -> bool:
    """It was there before the loop over the parameters began, so it is the same for all."""
    while isinstance(flag, Obj) and flag.owner is not None:
        flag = flag.owner
    return isinstance(flag, Obj) and flag.key < weights.order


def _set_alike(run: Trace, weights: Weights, flag: Value, site: Site, loops: tuple[int, ...]) -> None:
    trains = predicates.decided(run, flag)
    if trains is not None:
        _set(run, weights, trains, site, loops)
        return
    off = ~predicates.truth(run, flag)
    with run.under(run.pc & off):
        _set(run, Weights(weights.model, weights.order, weights.name, when=weights.when & off), False, site, loops)


def _set(run: Trace, weights: Weights, trains: bool | None, site: Site, loops: tuple[int, ...]) -> None:
    for _, reference in run.split(weights.model):
        if (net := net_of(reference)) is None:
            continue
        # A layer is frozen whole by its weight if it may have no bias, or by its second parameter.
        last = weights.name == "weight" or (weights.name == "bias" and bool(net.frozen))
        everything = last or (not weights.name and weights.when.implies(run.pc))
        when = run.pc if everything or weights.name else weights.when
        if loops:
            when &= run.tests.new(("has a round", loops[-1]))
        if everything and trains is not None:
            was_frozen = next((owner.frozen for owner in net.upwards() if owner.frozen), None)
            for part in net.downwards():
                part.frozen = part.part_frozen = None
            if not trains:
                net.frozen = (when, site)
            elif was_frozen and net.parent is not None:
                net.root.frozen, net.root.part_frozen = None, (was_frozen[0] & when, was_frozen[1])
        elif not trains or net.frozen:
            net.frozen, net.part_frozen = None, (when, site)
