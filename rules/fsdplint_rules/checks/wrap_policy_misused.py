from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Policy, Wrap
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.preconditions import ONLY_MENDS


def check(facts: Facts) -> Iterator[Hit]:
    for wrap in facts.of(Wrap):
        policy = wrap.policy
        if policy is None:
            continue
        takes_classes = wrap.model.framework in (Framework.LIGHTNING, Framework.FABRIC)
        notes = ((wrap.at.site, "the policy is used here"),)
        if policy.form == "unset" and _has_another_policy(facts, wrap):
            continue  # a caller that leaves the classes out asks for the other one
        if policy.form != "valid" and not (policy.form == "collection" and takes_classes):
            yield Hit(policy.form, wrap.at, site=policy.site, notes=notes, fix=_fix(facts, policy))
        elif policy.matches is False:
            yield Hit("no-match", wrap.at, site=policy.site, notes=notes, warning=True)


def _has_another_policy(facts: Facts, wrap: Wrap) -> bool:
    return any(other.at.site == wrap.at.site and other.policy != wrap.policy for other in facts.of(Wrap))


def _fix(facts: Facts, policy: Policy) -> Fix | None:
    site = policy.site
    forms = {wrap.policy.form for wrap in facts.of(Wrap) if wrap.policy and wrap.policy.site == site}
    if site is None or len(forms) > 1:
        return None
    if policy.form == "called":
        parts = (Part(site, ("callee",)), Part(site, ("arguments",)))
        return Fix(
            "Bind the arguments", (Replace(Part(site), "{{functools.partial}}({0}, {1})", parts),), (ONLY_MENDS,)
        )
    if policy.form == "class":
        layer = Part(site, (":transformer_layer_cls",))
        return Fix("Pass a tuple of classes", (Replace(layer, "({0},)", (layer,)),), (ONLY_MENDS,))
    return None
