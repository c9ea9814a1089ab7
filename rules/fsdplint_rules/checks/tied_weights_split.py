from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Tie, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.wording import listing, wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    for tie in facts.of(Tie):
        wrapper = tie.model.wrapper
        if tie.split and wrapper is not Wrapper.DDP and wrapper is not Wrapper.ZERO3:
            notes = ((tie.tie_site, "they are tied here"), (tie.policy_site, "this parts them"), *wrap_notes(tie.model))
            message = "fsdp2" if wrapper is Wrapper.FSDP2 else "fsdp1"
            cause = ("tie", tie.tie_site or tie.model.id, frozenset(tie.names))
            yield Hit(message, tie.at, {"names": listing(tie.names)}, notes=notes, path=tie.path, cause=cause)
