"""Entries that a dict holds in some runs only."""

from __future__ import annotations

from fsdplint_rules.conditions import any_of
from fsdplint_rules.facts import Facts, Item, Load, Plain

NONE = Plain("NoneType")


def presence_test(facts: Facts, load: Load, item: Item) -> str | None:
    """The header that code needs to read an entry of a load's template: `{0}` is the template and `{2}` the key.

    It is empty if the entry is there for every caller and under every flag, and None if no test tells.
    """
    missing = nullable = False
    for each in (other for other in facts.of(Load) if other.at.site == load.at.site):
        keys = {item.keys, *(other.keys for other in each.items if other.site == item.site and not other.inside)}
        rivals = [other for other in each.items if other.keys in keys and not other.inside]
        own = [other for other in rivals if other.value != NONE]
        if any(other.site != item.site for other in own):
            return None
        missing |= not each.at.when.implies(any_of(other.when for other in own))
        nullable |= len(own) < len(rivals)
    if not missing:
        return ""
    if len(item.keys) != 1:
        return None
    return ("if {0}.get({2}) is not None:" if nullable else "if {2} in {0}:") + "\n    "
