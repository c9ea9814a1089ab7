from collections.abc import Iterator

from fsdplint_rules.facts import Facts
from fsdplint_rules.findings import Hit
from fsdplint_rules.settings.review import clause_hits, review


def check(facts: Facts) -> Iterator[Hit]:
    return review(facts, lambda view: clause_hits(view, view.table.conflicts))
