from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, How, Model, Use, Wrap, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import AssignBack, Fix
from fsdplint_rules.preconditions import keeps_the_keys, stays_in_view
from fsdplint_rules.timeline import before, same, training_steps

# FSDP2 changes the model in place, and a single process needs no wrapper.
_NEEDS_NO_RESULT = (Wrapper.FSDP2, Wrapper.NONE)


def check(facts: Facts) -> Iterator[Hit]:
    for wrap in facts.of(Wrap):
        model = wrap.model
        if model.framework not in (Framework.FABRIC, Framework.ACCELERATE) or model.wrapper in _NEEDS_NO_RESULT:
            continue
        trains, flat = bool(training_steps(facts, model.id)), bool(model.wrapper and model.wrapper.sharded)
        chosen = model.wrapper is not None and not model.by_default
        if not chosen and not trains:
            continue
        original = _original_in_use(facts, wrap)
        if wrap.result_dropped or original:
            yield Hit(
                "flat" if flat else "replicas",
                wrap.at,
                {"call": wrap.call or "the set-up call"},
                notes=(
                    (original.at.site if original else None, "the original is called here"),
                    (model.config_site, "the strategy"),
                ),
                warning=not (flat or trains),  # a frozen replica needs no wrapper
                fix=_assign_back(facts, wrap),
                assumptions=() if chosen else ("the script is launched on several ranks, and not with FSDP2",),
            )


def _assign_back(facts: Facts, wrap: Wrap) -> Fix | None:
    if wrap.at.site is None or not wrap.result_dropped:
        return None
    needed = (keeps_the_keys(facts, wrap), stays_in_view(facts, wrap))
    return Fix("Assign the results back", (AssignBack(wrap.at.site, hides=not needed[0].holds),), needed)


def _original_in_use(facts: Facts, wrap: Wrap) -> Use | None:
    """A forward of the unwrapped model, when training has no other. Beside the wrapper's, it is for evaluation."""
    uses = [use for use in facts.of(Use) if same(use.value, wrap.model) and before(wrap.at, use.at)]
    roots = [(use, use.value) for use in uses if isinstance(use.value, Model) and not use.value.child]
    if any(use.how in (How.FORWARD, How.ESCAPE) and not model.bypassed for use, model in roots):
        return None
    steps = training_steps(facts, wrap.model.id)
    calls = (use for use, model in roots if use.how is How.FORWARD and not model.gathered)
    return next((use for use in calls if any(before(use.at, step.at) for step in steps)), None)
