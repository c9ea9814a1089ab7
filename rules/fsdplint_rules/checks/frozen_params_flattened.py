from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Optimizer, Snapshot, Wrap, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, SetKeyword
from fsdplint_rules.preconditions import fails_today

_NO_POLICY = "the wrap policy can be None in a run that freezes"


def check(facts: Facts) -> Iterator[Hit]:
    for wrap in facts.of(Wrap):
        if wrap.model.wrapper is not Wrapper.FSDP1 or not wrap.mixed_unit:
            continue
        notes = (
            (wrap.frozen_site, "part of a unit is frozen here"),
            (wrap.setting_site, "this sets `use_orig_params`"),
        )
        if wrap.use_orig_params is False:
            policies = (other.policy for other in facts.of(Wrap) if other.at.site == wrap.at.site)
            assumptions = (_NO_POLICY,) if wrap.policy is None and any(policies) else ()
            yield Hit("flat", wrap.at, notes=notes, fix=_keep_parameters(facts, wrap), assumptions=assumptions)
        elif wrap.use_orig_params:
            yield Hit("old", wrap.at, notes=notes)


def _keep_parameters(facts: Facts, wrap: Wrap) -> Fix | None:
    if wrap.at.site is None or wrap.model.framework is not None:
        return None
    alternatives = [other for other in facts.of(Wrap) if other.at.site == wrap.at.site]
    never_starts = all(other.mixed_unit and other.use_orig_params is False for other in alternatives)
    # A test of parameter names that matches none passes for a freeze, and such a run may have left a checkpoint.
    raw = (each for each in facts.of(Snapshot) if each.state.source == "state_dict")
    needed = fails_today(
        never_starts and not any(isinstance(each.state.owner, Optimizer) for each in raw),
        "raw optimizer state changes its layout",
    )
    return Fix("Set `use_orig_params=True`", (SetKeyword(wrap.at.site, "use_orig_params", "True"),), (needed,))
