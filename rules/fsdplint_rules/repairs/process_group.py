"""New code that needs the default process group, in a script that may also run as one plain process."""

from __future__ import annotations

from collections.abc import Iterable

from fsdplint_rules.facts import At, Facts
from fsdplint_rules.intents import Intent
from fsdplint_rules.preconditions import has_always_run, passes, process_group
from fsdplint_rules.repairs.parts import first_of

RANK = "{{torch.distributed.get_rank}}()"
HAS_GROUP = "{{torch.distributed.is_initialized}}()"


def with_group(facts: Facts, places: Iterable[At], plain: tuple[Intent, ...], tested: tuple[Intent, ...]) -> Intent:
    """`plain` where the group is sure to exist at all these places, and otherwise `tested`, which asks first."""
    sure: list[Intent] = []
    for at in (each for place in places for each in passes(facts, place.site)):
        if (start := process_group(facts, at)) is None:
            return first_of(tested)
        sure += has_always_run(start, at)
    return first_of((*dict.fromkeys(sure), *plain), tested)
