from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Layout, Save, Sink
from fsdplint_rules.findings import Hit

_SOURCES = {"clock": "its own clock", "random": "its own random source"}


def check(facts: Facts) -> Iterator[Hit]:
    for save in facts.of(Save):
        path = save.path
        if path and path.unstable and _each_rank_writes(save) and facts.job.world_size != 1:
            values = {"call": save.call or save.sink.value, "source": _SOURCES.get(path.unstable, "values of its own")}
            message = "refused" if save.sink is Sink.GUARD else "scattered"
            yield Hit(message, save.at, values, notes=((path.site, "each rank makes its own name here"),))


def _each_rank_writes(save: Save) -> bool:
    """Lightning and Fabric are left out, because they send rank 0's path to all."""
    if save.sink is Sink.ACCELERATE:
        return save.layout is Layout.SHARDED
    return save.collective and save.sink in (Sink.DCP, Sink.GUARD)
