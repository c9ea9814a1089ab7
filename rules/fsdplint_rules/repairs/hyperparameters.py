"""Leaves constructor arguments out of Lightning's recorded hyperparameters."""

from __future__ import annotations

from collections.abc import Mapping

from fsdplint_rules.facts import Facts
from fsdplint_rules.intents import Fix, Intent, Part, Require, Resupply, SetKeyword, Unrecord
from fsdplint_rules.payloads import Stored, readers, rebuilds_module
from fsdplint_rules.places import Site
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.wording import listing


def argument_name(entry: Stored[object]) -> str:
    keys = entry.item.keys
    return str(keys[1]) if len(keys) > 1 else entry.item.path


def leave_out(facts: Facts, entry: Stored[object], arguments: Mapping[str, Site | None]) -> Fix | None:
    """`arguments` gives, by name, an expression that makes a value for `load_from_checkpoint` to pass."""
    if entry.item.site is None:
        return None
    intents: list[Intent] = [Unrecord(entry.item.site, tuple(arguments))]
    for found in readers(facts, entry.save):
        if rebuilds_module(found.load) and (call := found.load.at.site):
            for name, made in arguments.items():
                given = Require(Part(call, (f":{name}",)))
                supply = [SetKeyword(call, name, "{0}", (Part(made),))] if made else []
                intents.append(first_of(given, Resupply(call, entry.item.site, name), *supply))
    message = f"Leave {listing(arguments)} out of the hyperparameters; every `load_from_checkpoint` must then pass it"
    return Fix(message, tuple(dict.fromkeys(intents)))
