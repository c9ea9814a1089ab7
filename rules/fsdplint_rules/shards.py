"""Whether a saved state is only one rank's part."""

from __future__ import annotations

from fsdplint_rules.facts import Facts, Framework, Layout, Model, Sink, State, Wrap
from fsdplint_rules.payloads import Stored, one_file


def loses_shards(facts: Facts, entry: Stored[State]) -> bool:
    """Whether the other ranks' parts are missing from what is written."""
    layout = entry.value.layout
    if layout is None or layout is Layout.FULL or facts.job.world_size == 1:
        return False
    if any(wrap.result_dropped and _is_inside(entry.value.owner, wrap) for wrap in facts.of(Wrap)):
        return False  # that the wrapper was dropped is the fault
    if entry.save.sink in (Sink.DCP, Sink.GUARD, Sink.FABRIC, Sink.LIGHTNING):
        # These put sharded tensors together, but take flat slices for replicas and keep one.
        return layout is Layout.FLAT
    return one_file(facts, entry.save)


def _is_inside(owner: object, wrap: Wrap) -> bool:
    returns_wrapper = wrap.model.framework in (Framework.FABRIC, Framework.ACCELERATE)
    return isinstance(owner, Model) and owner.bypassed and owner.id == wrap.model.id and returns_wrapper


def hidden_from_fabric(entry: Stored[State]) -> bool:
    """Fabric gathers a sharded model or optimizer only when it is given the object."""
    wrapper = entry.save.wrapper
    return entry.left_to_fabric and wrapper is not None and wrapper.sharded and entry.value.source == "state_dict"
