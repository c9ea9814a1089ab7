"""Whether a saved state is only one rank's part."""

from __future__ import annotations

from fsdplint_rules.facts import At, Facts, Framework, How, Layout, Model, Sink, State, Use, Wrap, Wrapper
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.payloads import Stored, one_file
from fsdplint_rules.timeline import before, same, training_steps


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


def root_is_left_gathered(facts: Facts, model: Model, at: At) -> bool:
    """FSDP1 keeps its root whole from a forward to the backward. Only `use_orig_params` hides that from the module."""
    own = (wrap for wrap in facts.of(Wrap) if same(wrap.model, model) and wrap.at.site == model.wrap_site)
    wraps = [wrap for wrap in own if wrap.at.when.meets(at.when)]
    if model.wrapper is not Wrapper.FSDP1 or not wraps or any(wrap.use_orig_params is not False for wrap in wraps):
        return False
    ends = [event.at for event in (*facts.of(Backward), *training_steps(facts, model.id)) if before(event.at, at)]
    return any(
        use.how is How.FORWARD
        and isinstance(use.value, Model)
        and same(use.value, model)
        and use.value.wrapper is Wrapper.FSDP1
        and not (use.value.bypassed or use.value.child)
        and before(use.at, at)
        and not any(before(use.at, end) for end in ends)
        for use in facts.of(Use)
    )
