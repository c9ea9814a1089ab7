from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Layout, Path, Save, Sink, Wrap
from fsdplint_rules.findings import Hit
from fsdplint_rules.races import meetings_around

_SOURCES = {"clock": "its own clock", "random": "its own random source"}
_MADE_HERE = "each rank makes its own name here"


def check(facts: Facts) -> Iterator[Hit]:
    for save in facts.of(Save):
        path = save.path
        if save.series and _differs(root := save.series.root) and _has_several_ranks(facts, save):
            source = _SOURCES.get(root.unstable or "", "its rank")
            yield Hit("root", save.at, {"source": source}, save.series.site, ((root.site, _MADE_HERE),))
        elif path and path.unstable and _each_rank_writes(save) and _has_several_ranks(facts, save):
            values = {"call": save.call or save.sink.value, "source": _SOURCES.get(path.unstable, "values of its own")}
            message = "refused" if save.sink is Sink.GUARD else "scattered"
            yield Hit(message, save.at, values, notes=((path.site, _MADE_HERE),))


def _differs(path: Path) -> bool:
    return bool(path.unstable or path.per_rank or path.per_local_rank)


def _has_several_ranks(facts: Facts, save: Save) -> bool:
    """DCP also works in one process, as in a test that saves to a temporary folder."""
    live = save.at.site is None or save.at.site.span is not None
    others = [event for event in meetings_around(facts, save.at) if event.op not in ("save", "load")]
    sharded = any(wrap.model.wrapper and wrap.model.wrapper.sharded for wrap in facts.of(Wrap))
    maybe_temporary = save.path is not None and save.path.unstable == "random"
    return facts.job.world_size != 1 and bool(live or others or sharded or not maybe_temporary)


def _each_rank_writes(save: Save) -> bool:
    """Lightning and Fabric are left out, because they send rank 0's path to all."""
    if save.sink is Sink.ACCELERATE:
        return save.layout is Layout.SHARDED
    return save.collective and save.sink in (Sink.DCP, Sink.GUARD, Sink.TRANSFORMERS)
