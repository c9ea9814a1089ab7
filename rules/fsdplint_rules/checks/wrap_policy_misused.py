from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Policy, Wrap
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace


def check(facts: Facts) -> Iterator[Hit]:
    for wrap in facts.of(Wrap):
        policy = wrap.policy
        if policy is None:
            continue
        takes_classes = wrap.model.framework in (Framework.LIGHTNING, Framework.FABRIC)
        notes = ((wrap.at.site, "the policy is used here"),)
        if policy.form != "valid" and not (policy.form == "collection" and takes_classes):
            yield Hit(policy.form, wrap.at, site=policy.site, notes=notes, fix=_fix(policy))
        elif policy.matches is False:
            yield Hit("no-match", wrap.at, site=policy.site, notes=notes, warning=True)


def _fix(policy: Policy) -> Fix | None:
    site = policy.site
    if site is None:
        return None
    if policy.form == "called":
        parts = (Part(site, ("callee",)), Part(site, ("arguments",)))
        return Fix("Bind the arguments", True, (Replace(Part(site), "{{functools.partial}}({0}, {1})", parts),))
    if policy.form == "class":
        layer = Part(site, (":transformer_layer_cls",))
        return Fix("Pass a tuple of classes", True, (Replace(layer, "({0},)", (layer,)),))
    return None
