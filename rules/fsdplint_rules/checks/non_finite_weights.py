from collections.abc import Iterator

from fsdplint_rules.facts import Facts, NonFinite
from fsdplint_rules.findings import Hit


def check(facts: Facts) -> Iterator[Hit]:
    for event in facts.of(NonFinite):
        yield Hit("non-finite", event.at, {"what": "NaN" if event.nan else "infinite values"}, path=event.path)
