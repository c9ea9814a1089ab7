"""Settings that are written in Python, as the `Option`s that the evidence and the settings rules read."""

from __future__ import annotations

import re
from collections.abc import Callable

from fsdplint.interpreter.values import MISSING, Arguments, Const, Dict, External, Seq, Slot, Value
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Option

_SHARDING = re.compile(r"fsdp|deepspeed")
_ENUMS = ("ShardingStrategy", "StateDictType", "BackwardPrefetch", "FSDPOption")


def each_variant(run: Trace, arguments: Arguments, action: Callable[[tuple[Option, ...]], Value]) -> Value:
    """Act on the keywords, once for each value of those that choose how to shard."""
    varying = [slot.value for key, slot in arguments.keywords.items() if _SHARDING.match(key)][:3]

    def fix(position: int) -> Value:
        if position < len(varying):
            return run.cases(run.split(varying[position]), lambda _: fix(position + 1))
        given = ((key, slot) for key, slot in arguments.keywords.items() if run.narrow(slot.value) is not MISSING)
        return action(tuple(option_of(run, key, slot) for key, slot in given))

    return fix(0)


def option_of(run: Trace, key: str, slot: Slot, depth: int = 3) -> Option:
    value = run.narrow(slot.value)
    key_site = slot.key_site or slot.site
    if isinstance(value, Dict) and depth:
        children = tuple(
            option_of(run, k, s, depth - 1)
            for k, s in value.slots.items()
            if isinstance(k, str) and run.narrow(s.value) is not MISSING
        )
        return Option(key, None, True, key_site, slot.site, children, not value.open)
    known, data = _data(value)
    return Option(key, data, known, key_site, slot.site)


def _data(value: Value) -> tuple[bool, object]:
    if isinstance(value, Const):
        return True, value.value
    if isinstance(value, External):
        owner, name = ["", *value.name.split(".")][-2:]
        if owner in _ENUMS:
            return True, name.lower() if owner == "FSDPOption" else name
    if isinstance(value, Seq) and not value.open:
        items = [_data(slot.value) for slot in value.slots if not isinstance(slot.value, Seq)]
        if len(items) == len(value.slots) and all(known for known, _ in items):
            return True, tuple(data for _, data in items)
    return False, None
